"""ImageCLEF-DA (2014). Liu et al., Learning Causal Semantic Representation (2021), 6.2 and E.2."""

from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import ClassVar

from unconfound.benchmarks.benchmark import Profile, register_benchmark
from unconfound.benchmarks.datasets.folders import (
    Labelled,
    Source,
    class_folders,
    holds,
    read_lines,
)
from unconfound.benchmarks.protocols import FROZEN, PAPERS_CNBB, RESNET_50
from unconfound.benchmarks.tasks.domains import OneSource, published_by_liu
from unconfound.data.walk import find_images
from unconfound.errors import UnconfoundError

CLASSES = (
    *("aeroplane", "bike", "bird", "boat", "bottle", "bus"),
    *("car", "dog", "horse", "monitor", "motorbike", "people"),
)
_DOMAINS = ("c", "i", "p")  # Caltech-256, ImageNet and Pascal VOC; published tables leave out Bing
_LISTS = ("{}_list.txt", "list/{}List.txt", "{}List.txt")

_GENERATIVE = {
    "hidden": 1024,
    "s_dim": 1024,
    "v_dim": 256,
    "decoder": "dcgan",
    "x_deviation": 0.1**0.5,
    "z_deviation": 3**0.5,
    "learn_deviation": False,
    "pi_weight": 1,
    "elbo_weight": 1e-9,
    "adaptation_weight": 1e-9,
}
_PAPER = Profile(
    "the paper's networks and weights on a fine-tuned ResNet-50, with our own schedule and epochs",
    RESNET_50,
    finetune=True,
    settings={
        "image_size": 224,
        "augment": "crop-flip",
        "optimiser": "sgd",
        "lr": 0.01,
        "weight_decay": 5e-4,
        "epochs": 30,
        "selection": "last",
    },
    by_method={
        **dict.fromkeys(("csg", "csg-ind", "csg-da"), _GENERATIVE),
        **dict.fromkeys(("svae", "svae-da"), _GENERATIVE | {"elbo_weight": 1e-7}),
        "cnbb": {**PAPERS_CNBB, "weight_penalty": 1e-6, "balancing_lr": 1e-4},
    },
)


@register_benchmark
class ImageClef(OneSource):
    name = "imageclef"
    summary = "Train on Caltech-256 (c), ImageNet (i) or Pascal VOC (p), and test on the others."
    reference = "Liu et al., NeurIPS 2021, with a fine-tuned ResNet-50"
    profiles: ClassVar = {"frozen": FROZEN, "paper": _PAPER}
    metrics = published_by_liu("c>p", 65.5, 73.3, 74.0, 75.1)
    domains = _DOMAINS
    source = Source(
        "ImageCLEF-DA",
        ("imageclef", "image_CLEF", "image-clef"),
        holds(*_DOMAINS),
        "Get https://wjdcloud.blob.core.windows.net/dataset/image_CLEF.zip, and lay it out as "
        "<domain>/<class>/<image>, with the domains c, i and p. Flat domain folders work too, "
        "beside lists called c_list.txt or list/cList.txt.",
    )

    def read_domain(self, domain: str) -> Labelled:
        lists = [path for name in _LISTS if (path := self.root / name.format(domain)).is_file()]
        if not lists:
            return class_folders(self.root / domain)
        # The lists' folders are those of their authors' machines, so only file names are matched.
        present = {path.name: path for path in find_images(self.root / domain)}
        entries = read_entries(lists[0])
        return [(present.get(name, self.root / domain / name), label) for name, label in entries]

    def columns(self, by_split: Mapping[str, float]) -> Mapping[str, float]:
        mean = super().columns(by_split).get("mean")
        return by_split if mean is None else {**by_split, "mean": mean}


def read_entries(path: Path) -> list[tuple[str, str]]:
    """Each line's file name and class."""
    classes = {str(number): name for number, name in enumerate(CLASSES)}
    entries = []
    for number, line in enumerate(read_lines(path), start=1):
        file, _, label = line.strip().rpartition(" ")
        if file and label in classes:
            entries.append((PureWindowsPath(file.strip()).name, classes[label]))
        elif label:
            raise UnconfoundError(
                f"Line {number} of {path} is not a path, a space and a label from 0 to 11. "
                "Use the original list."
            )
    if not entries:
        raise UnconfoundError(f"{path} is empty. Use the original list.")
    return entries
