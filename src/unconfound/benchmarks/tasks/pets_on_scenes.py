"""Oxford-IIIT pets (Parkhi, Vedaldi, Zisserman and Jawahar), cut out and pasted on scenes.

A background shortcut with true masks, for development.
"""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
from PIL import Image, ImageFilter

from unconfound.backbones.views.objectness import object_masks
from unconfound.benchmarks.benchmark import Metric, Row, Scores, Trials, register_benchmark
from unconfound.benchmarks.datasets.folders import Labelled, Source, class_folders, holds
from unconfound.benchmarks.datasets.sampling import fixed_rng
from unconfound.benchmarks.tasks.photos import BY_GROUP, PHOTO_ROWS, SCENES, Photos
from unconfound.data.decoding import decode
from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.data.masks.render import small_mask
from unconfound.data.sources import ArrayImages
from unconfound.pipeline.fit import Fitted

SIDE = 256
PETS = Source(
    "Oxford-IIIT Pet",
    ("pets",),
    holds("images", "trimaps"),
    "Get it from https://www.robots.ox.ac.uk/~vgg/data/pets/ and lay some breeds out as "
    "images/<breed>/<name>.jpg and trimaps/<breed>/<name>.png.",
)
_PET = 1  # in a trimap; 2 is the background and 3 the edge
_WITH_MASKS = Row("auto-true-masks", "auto", product_defaults=True)
_TRAINING_SHARE = 0.65
_COUNTER_EXAMPLE_EVERY = 20


@register_benchmark
class PetsOnScenes(Photos):
    name = "pets-on-scenes"
    summary = "For tuning: in training, 95% of each breed stand before one kind of scene."
    metrics: ClassVar = BY_GROUP | {
        "overlap": Metric("Overlap (IoU) of its masks with the true ones")
    }
    variants = (*Photos.variants, _WITH_MASKS)
    rows = ("auto", _WITH_MASKS.name, *(row.name for row in PHOTO_ROWS))
    has_groups = True

    def trials(self, row: Row) -> Trials:
        return {"masked" if row == _WITH_MASKS else "train": self.splits}

    def training(self, trial: str) -> Examples:
        examples, masks = self._parts["train"]
        if trial == "masked":
            return replace(examples, masks=np.stack([small_mask(mask) for mask in masks]))
        return examples

    def test(self, split: str) -> Examples:
        return self._parts["test"][0]

    def score(self, fitted: Fitted, split: str, test: Examples) -> Scores:
        model, scores = fitted.model, super().score(fitted, split, test)
        if "object" not in model.frontend.preprocessing.blocks:
            return scores
        assert isinstance(test.inputs, Images)
        masks = object_masks(model.frontend.extractor(test.inputs)["objectness"], (SIDE, SIDE))
        return scores | {"overlap": overlap(masks, self._parts["test"][1])}

    @cached_property
    def _parts(self) -> dict[str, tuple[Examples, np.ndarray]]:
        """With their masks. Each test pet stands before every breed's kind of scene."""
        pets = _by_class(class_folders(PETS.locate(self.data) / "images"))
        scenes = _by_class(class_folders(SCENES.locate(self.data) / "train"))
        kinds = list(scenes)[1::2][: len(pets)]
        rows: dict[str, list[tuple[Path, str, str]]] = {"train": [], "test": []}
        for turn, (breed, files) in enumerate(pets.items()):
            count = int(_TRAINING_SHARE * len(files))
            for number, file in enumerate(files[:count], 1):
                strays, rest = divmod(number, _COUNTER_EXAMPLE_EVERY)
                step = 0 if rest else 1 + strays % max(1, len(kinds) - 1)
                rows["train"].append((file, breed, kinds[(turn + step) % len(kinds)]))
            rows["test"] += [(file, breed, kind) for file in files[count:] for kind in kinds]
        parts = {}
        for half, (split, listed) in enumerate(rows.items()):
            rng = fixed_rng(self.name, split)
            pasted = [
                paste(pet, rng.choice(np.array(scenes[kind][half::2])), rng)
                for pet, _, kind in listed
            ]
            pictures, masks = map(np.stack, zip(*pasted, strict=True))
            _, breeds, groups = map(np.array, zip(*listed, strict=True))
            parts[split] = Examples(ArrayImages(pictures), breeds, groups), masks
        return parts


def _by_class(files: Labelled) -> dict[str, list[Path]]:
    return {name: [p for p, n in files if n == name] for name in sorted({n for _, n in files})}


def paste(pet: Path, scene: Path, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The picture, and the true mask of its pet, which has a random size and place."""
    side = int(SIDE * rng.uniform(0.45, 0.8))
    corner = tuple(rng.integers(0, SIDE - side + 1, 2).tolist())
    trimap = pet.parents[2] / "trimaps" / pet.parent.name / f"{pet.stem}.png"
    with Image.open(trimap) as marks:
        outline = Image.fromarray(np.asarray(marks) == _PET).convert("L").resize((side, side))
    picture, mask = Image.fromarray(decode(scene, (SIDE, SIDE))), Image.new("L", (SIDE, SIDE))
    soft = outline.filter(ImageFilter.GaussianBlur(1))
    picture.paste(Image.fromarray(decode(pet, (side, side))), corner, soft)
    mask.paste(outline, corner)
    return np.asarray(picture), np.asarray(mask) > 127


def overlap(masks: np.ndarray, others: np.ndarray) -> float:
    """Mean intersection over union."""
    pairs = zip(masks, others, strict=True)
    return float(np.mean([(a & b).sum() / max(1, (a | b).sum()) for a, b in pairs]))
