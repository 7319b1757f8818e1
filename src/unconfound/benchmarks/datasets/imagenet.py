"""What the benchmarks that train on ImageNet share. Mao et al. (2022), 3.4 to 3.6."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from unconfound.benchmarks.benchmark import Benchmark, Profile, Row, Scores
from unconfound.benchmarks.datasets.folders import as_examples, class_folders
from unconfound.benchmarks.datasets.heads import Head, pretrained_head, trained_head
from unconfound.benchmarks.datasets.protocols import PLAIN_ADAM, RESNET_50
from unconfound.benchmarks.datasets.source import Source
from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.pipeline.config import Config
from unconfound.pipeline.fit import Fitted
from unconfound.stats.folds import rank_in_class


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
    profile: ImageNetProfile

    def training(self, trial: str) -> Examples:
        examples = as_examples(class_folders(_TRAINING.locate(self.data)))
        in_turn = np.argsort(rank_in_class(examples.labels), kind="stable")
        return examples.subset(np.sort(in_turn[: self.profile.training_images]))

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
