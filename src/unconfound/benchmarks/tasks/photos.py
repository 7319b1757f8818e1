"""Benchmarks of real photos: their shared baselines and scores by group, waste and scenes."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np

from unconfound.backbones.views.extractor import OBJECT_BACKBONE, open_views
from unconfound.benchmarks.benchmark import (
    Benchmark,
    Metric,
    Row,
    Scores,
    register_benchmark,
    right_answers,
)
from unconfound.benchmarks.datasets.folders import Source, as_examples, class_folders, holds
from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.data.sources import ArrayImages
from unconfound.pipeline.config import Config
from unconfound.pipeline.fit import Fitted
from unconfound.pipeline.steps.zero_shot_prior import as_words
from unconfound.training.devices import choose_device

# Beside auto: its light form, plain training on its own backbones, and the class names alone.
PHOTO_ROWS = (
    Row("auto-light", "auto", product_defaults=True, backbone=OBJECT_BACKBONE),
    Row("erm-dinov2", "erm", {"blocks": "whole"}, product_defaults=True),
    Row("erm-siglip", "erm", {"blocks": "words"}, product_defaults=True),
    Row("erm-both", "erm", {"blocks": "whole,words"}, product_defaults=True),
    Row("names", None, product_defaults=True),
)
BY_GROUP = {"accuracy": Metric("Accuracy"), "worst_group_accuracy": Metric("Worst-group accuracy")}


class Photos(Benchmark):
    variants: ClassVar[tuple[Row, ...]] = PHOTO_ROWS
    source: ClassVar[Source]

    @cached_property
    def root(self) -> Path:
        return self.source.locate(self.data)

    def scores(self, right: np.ndarray, test: Examples) -> Scores:
        """From which of the test's images were answered rightly."""
        scores = {"accuracy": float(right.mean())}
        if "worst_group_accuracy" in self.metrics:
            scores["worst_group_accuracy"] = min(cell_accuracies(right, test).values())
        return scores

    def score(self, fitted: Fitted, split: str, test: Examples) -> Scores:
        return self.scores(right_answers(fitted, test), test)

    def score_untrained(self, config: Config, split: str, test: Examples) -> Scores:
        """SigLIP's zero-shot answers."""
        images, classes = test.inputs, np.unique(test.labels)
        assert isinstance(images, Images)
        words = config.settings.get("words", "auto")
        extractor = open_views(
            str(config.backbone), words, True, images, choose_device(config.device)
        )
        assert extractor.text is not None
        texts = extractor.text.things(as_words(classes.tolist()))
        guesses = (extractor(images)["words"] @ texts.T).argmax(1)
        return self.scores(classes[guesses] == test.labels, test)


def cell_accuracies(right: np.ndarray, test: Examples) -> dict[tuple[str, str], float]:
    assert test.groups is not None
    cells = sorted(set(zip(test.labels.tolist(), test.groups.tolist(), strict=True)))
    return {
        (label, group): float(right[(test.labels == label) & (test.groups == group)].mean())
        for label, group in cells
    }


SCENES = Source(
    "set of scenes",
    ("scenes",),
    holds("train", "test"),
    "Get Intel's image classification set, and lay it out as train/<class>/ and test/<class>/.",
)
_WASTE = Source(
    "set of waste photos",
    ("waste",),
    holds("train", "test"),
    "Lay out TrashNet's studio photos as train/<material>/, and web photos of the same materials "
    "as test/<material>/.",
)


class TrainAndTest(Photos):
    rows: ClassVar[tuple[str, ...]] = (
        "auto",
        "auto-light",
        "erm",
        "erm-siglip",
        "erm-both",
        "names",
    )

    def training(self, trial: str) -> Examples:
        return as_examples(class_folders(self.root / "train"))

    def test(self, split: str) -> Examples:
        return as_examples(class_folders(self.root / "test"))


@register_benchmark
class Waste(TrainAndTest):
    name = "waste"
    summary = "Materials: train on studio photos, and test on photos from the web."
    source = _WASTE


@register_benchmark
class Scenes(TrainAndTest):
    name = "scenes"
    summary = "Kinds of scene. The background is the label, so removing it must not cost accuracy."
    source = SCENES


_ON_DINOV2 = Row("erm-dinov2", "erm", product_defaults=True, backbone=OBJECT_BACKBONE)


@register_benchmark
class Scenes64(Scenes):
    name = "scenes-64"
    summary = "scenes at 64 pixels, where auto must choose between cnn and a pretrained backbone."
    variants = (_ON_DINOV2,)
    rows = ("auto", "erm-default", _ON_DINOV2.name)

    def training(self, trial: str) -> Examples:
        return _at_64_pixels(super().training(trial))

    def test(self, split: str) -> Examples:
        return _at_64_pixels(super().test(split))


def _at_64_pixels(examples: Examples) -> Examples:
    assert isinstance(examples.inputs, Images)
    pixels = examples.inputs.pixels(np.arange(len(examples)), (64, 64))
    return replace(examples, inputs=ArrayImages(pixels.permute(0, 2, 3, 1).numpy()))
