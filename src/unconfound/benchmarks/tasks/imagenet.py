"""Training on ImageNet, as Mao et al. (2022) do in 3.4 to 3.6: ImageNet-R and ImageNet-Sketch."""

import re
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import ClassVar

import numpy as np

from unconfound.benchmarks.benchmark import Benchmark, Profile, Row, Scores, register_benchmark
from unconfound.benchmarks.datasets.folders import Source, as_examples, class_folders
from unconfound.benchmarks.datasets.heads import Head, pretrained_head, trained_head
from unconfound.benchmarks.datasets.sampling import first_rows
from unconfound.benchmarks.protocols import PLAIN_ADAM, RESNET_50
from unconfound.data.downloads import Download, downloads_folder, fetch_unpacked
from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.pipeline.config import Config
from unconfound.pipeline.fit import Fitted


def class_ids(folder: Path) -> set[str]:
    """The names of the subfolders that are WordNet ids."""
    return {path.name for path in folder.glob("n*") if re.fullmatch(r"n\d{8}", path.name)}


_TRAINING = Source(
    "ImageNet's training set",
    ("imagenet/train", "ImageNet/train", "ILSVRC/Data/CLS-LOC/train", "train"),
    # Test sets have the same layout, so only the name shows that this is not one.
    lambda folder: folder.name == "train" and bool(class_ids(folder)),
    "Get it from https://image-net.org, and lay it out as imagenet/train/<WordNet id>/<image> in "
    "the folder that also holds the test set. Or train nothing, with --methods pretrained.",
)
_FRONT_DOOR = {"frontdoor": {"mediator": "noise", "noise_deviation": 0.1, "branch": "conv3"}}


@dataclass(frozen=True)
class ImageNetProfile(Profile):
    backgrounds: int | None = None  # that ImageNet-9 tries behind each object; None for all


_SMALL = ImageNetProfile(
    "smaller than the paper's protocol, with 50,000 training images and the default settings",
    RESNET_50,
    by_method=_FRONT_DOOR,
    training_images=50_000,
    backgrounds=45,
)
_PAPER = ImageNetProfile(
    "the paper's optimiser and 10 epochs, on a frozen ResNet-50 and all the images",
    RESNET_50,
    settings={**PLAIN_ADAM, "lr": 1e-3, "epochs": 10},
    by_method=_FRONT_DOOR,
)


class TrainedOnImageNet(Benchmark):
    notes: ClassVar[tuple[str, ...]] = ("pretrained is the backbone with its own head.",)
    profiles: ClassVar = {"small": _SMALL, "paper": _PAPER}
    variants = (Row("pretrained", None),)
    rows = ("pretrained", "erm", "frontdoor", "frontdoor-z-only")
    crop: ClassVar[float] = 224 / 256
    source: ClassVar[Source]  # of the test images
    profile: ImageNetProfile

    def training(self, trial: str) -> Examples:
        examples = as_examples(class_folders(_TRAINING.locate(self.data)))
        return examples.subset(first_rows(examples.labels, self.profile.training_images))

    def test(self, split: str) -> Examples:
        return as_examples(class_folders(self.source.locate(self.data)))

    def score(self, fitted: Fitted, split: str, test: Examples) -> Scores:
        return {"accuracy": self.accuracy(trained_head(fitted.model), split, test)}

    def score_untrained(self, config: Config, split: str, test: Examples) -> Scores:
        head = pretrained_head(str(config.backbone), config.device, self.crop)
        return {"accuracy": self.accuracy(head, split, test)}

    def accuracy(self, head: Head, split: str, test: Examples) -> float:
        assert isinstance(test.inputs, Images)
        answers = [self.answers(scores, head.classes) for scores in head.scores(test.inputs)]
        return float((np.concatenate(answers) == test.labels).mean())

    def answers(self, scores: np.ndarray, classes: list[str]) -> np.ndarray:
        """The test set's label for each row of scores over `classes`."""
        return np.array(classes)[scores.argmax(1)]


_ARCHIVE = Download(
    "https://people.eecs.berkeley.edu/~hendrycks/imagenet-r.tar",
    "md5:a61312130a589d0ca1a8fca1f2bd3337",
)


def rendered_classes() -> list[str]:
    return (files("timm.data") / "_info" / "imagenet_r_synsets.txt").read_text().split()


def _is_imagenet_r(folder: Path) -> bool:
    return bool(found := class_ids(folder)) and found <= set(rendered_classes())


_RENDITIONS = Source(
    "ImageNet-R",
    ("imagenet-r",),
    _is_imagenet_r,
    f"Get {_ARCHIVE.url} and unpack it to imagenet-r/<WordNet id>/<image>.",
    lambda: fetch_unpacked(_ARCHIVE, downloads_folder("imagenet-r")),
)


@register_benchmark
class ImageNetR(TrainedOnImageNet):
    """By Hendrycks et al. (2021)."""

    name = "imagenet-r"
    summary = "Train on ImageNet, and test on art, toys and other renditions of 200 classes."
    source, splits = _RENDITIONS, ("renditions",)

    def answers(self, scores: np.ndarray, classes: list[str]) -> np.ndarray:
        """Mask first, then take the top class."""
        masked = np.where(np.isin(classes, rendered_classes()), scores, -np.inf)
        return super().answers(masked, classes)


_SKETCHES = Source(
    "ImageNet-Sketch",
    ("imagenet-sketch", "imagenet-sketch/sketch", "ImageNet-Sketch/sketch", "sketch"),
    lambda folder: folder.name != "train" and bool(class_ids(folder)),
    "Get ImageNet-Sketch.zip by way of https://github.com/HaohanWang/ImageNet-Sketch, and unpack "
    "it to sketch/<WordNet id>/<image>.",
)


@register_benchmark
class ImageNetSketch(TrainedOnImageNet):
    """By Wang, Ge, Xing and Lipton (2019)."""

    name = "imagenet-sketch"
    summary = "Train on ImageNet, and test on black-and-white drawings of its classes."
    source, splits = _SKETCHES, ("sketches",)
