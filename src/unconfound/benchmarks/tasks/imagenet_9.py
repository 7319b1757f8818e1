"""ImageNet-9, by Xiao, Engstrom, Ilyas and Madry (2021): objects and backgrounds, recombined."""

from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unconfound.benchmarks.benchmark import register_benchmark
from unconfound.benchmarks.datasets.folders import Source, as_examples, class_folders, holds
from unconfound.benchmarks.datasets.heads import Head, wordnet_ids
from unconfound.benchmarks.datasets.sampling import fixed_rng
from unconfound.benchmarks.tasks.imagenet import TrainedOnImageNet
from unconfound.data.downloads import Download, downloads_folder, fetch_unpacked
from unconfound.data.examples import Examples
from unconfound.data.images import Images, Size
from unconfound.errors import UnconfoundError
from unconfound.stats.folds import balanced_rows

VARIANTS = (
    *("original", "mixed_same", "mixed_rand", "mixed_next"),
    *("only_fg", "no_fg", "only_bg_b", "only_bg_t"),
)
_ADVERSARIAL = "adversarial"
_COMPOSITES_AT_ONCE = 32

_INDICES = {
    "00_dog": "151-170 173-268",
    "01_bird": "7-24 87-100 127-146",
    "02_wheeled vehicle": "407 408 428 436 444 468 511 547 555 561 565 569 573 586 603 609 612 627 "
    "656 661 665 670 671 675 690 705 717 734 751 757 791 802 803 817 820 829 847 864 866 867 870 "
    "880",
    "03_reptile": "33-68",
    "04_carnivore": "269-280 286-299 356-362 387 388",
    "05_insect": "300-326",
    "06_musical instrument": "401 402 420 432 486 494 513 541 546 558 566 577 579 593 594 641 642 "
    "683 684 687 699 776 822 875 881 889",
    "07_primate": "365-384",
    "08_fish": "0-6 389-397",
}
_ARCHIVE = Download(
    "https://github.com/MadryLab/backgrounds_challenge/releases/download/data/"
    "backgrounds_challenge_data.tar.gz",
    "sha256:2d66f571b0492986b347e37d2ee498ed34b58012af425d772dacda4422896fe7",
)
_SOURCE = Source(
    "ImageNet-9",
    ("bg_challenge", "imagenet-9", "imagenet-9/bg_challenge"),
    holds("original/val"),
    f"Get {_ARCHIVE.url} and unpack it to bg_challenge/<variant>/val/<class>/<image>.",
    lambda: fetch_unpacked(_ARCHIVE, downloads_folder("imagenet-9")),
)


@cache
def coarse_classes() -> dict[str, str]:
    """For 370 of ImageNet's WordNet ids, the one of the nine that it belongs to."""
    return {
        wordnet_id: name
        for name, spans in _INDICES.items()
        for ends in (span.split("-") for span in spans.split())
        for wordnet_id in wordnet_ids()[int(ends[0]) : int(ends[-1]) + 1]
    }


@register_benchmark
class ImageNet9(TrainedOnImageNet):
    name = "imagenet-9"
    summary = "Train on ImageNet, and test nine coarse classes on changed backgrounds."
    notes = (
        *TrainedOnImageNet.notes,
        "The background gap is mixed_same minus mixed_rand; lower is better.",
        "Profile small tries 45 adversarial backgrounds, so its figure is an upper bound.",
    )
    allows_oracle = False  # The test labels are not the classes that are trained on.
    crop, splits = 1.0, (*VARIANTS, _ADVERSARIAL)

    def test(self, split: str) -> Examples:
        variant = "original" if split == _ADVERSARIAL else split
        examples = as_examples(class_folders(self._root / variant / "val"))
        if strays := sorted(set(examples.labels) - set(_INDICES)):
            raise UnconfoundError(
                f"'{strays[0]}' in {self._root / variant} is not one of the nine classes. "
                f"Name the folders {', '.join(_INDICES)}."
            )
        return examples

    def answers(self, scores: np.ndarray, classes: list[str]) -> np.ndarray:
        """Take the top class first, then map it. One outside the nine is wrong."""
        return np.array([coarse_classes().get(classes[top], "") for top in scores.argmax(1)])

    def accuracy(self, head: Head, split: str, test: Examples) -> float:
        if split != _ADVERSARIAL:
            return super().accuracy(head, split, test)
        assert isinstance(test.inputs, Images)
        objects, backgrounds = test.inputs, self._backgrounds(head.size)

        def survives(row: int) -> bool:
            label, pixels = test.labels[row], objects.pixels([row], head.size)
            mask = self._mask(label, Path(objects.name(row)).stem, head.size)
            for behind in backgrounds.split(_COMPOSITES_AT_ONCE):
                scores = head.logits(torch.where(mask, pixels, behind)).cpu().numpy()
                if (self.answers(scores, head.classes) != label).any():
                    return False
            return True

        return sum(map(survives, range(len(test)))) / len(test)

    def columns(self, by_split: Mapping[str, float]) -> Mapping[str, float]:
        if not {"mixed_same", "mixed_rand"} <= set(by_split):
            return by_split
        return {**by_split, "background gap": by_split["mixed_same"] - by_split["mixed_rand"]}

    @cached_property
    def _root(self) -> Path:
        return _SOURCE.locate(self.data)

    def _backgrounds(self, size: Size) -> Tensor:
        """From the classes in turn, so that a weak object meets its worst ones early."""
        tiled = self.test("only_bg_t")
        assert isinstance(tiled.inputs, Images)
        count = self.profile.backgrounds or len(tiled)
        return tiled.inputs.pixels(balanced_rows(tiled.labels, count, fixed_rng(self.name)), size)

    def _mask(self, label: str, stem: str, size: Size) -> Tensor:
        path = self._root / "fg_mask" / "val" / label / f"{stem}.npy"
        try:
            mask = torch.from_numpy(np.load(path, allow_pickle=False).astype(np.float32))
            return functional.interpolate(mask[None, None], size, mode="nearest-exact") > 0.5
        except (OSError, ValueError, EOFError) as error:
            raise UnconfoundError(
                f"Cannot read {path} as a two-dimensional mask. {_SOURCE.advice}"
            ) from error
