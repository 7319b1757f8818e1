"""Does `auto` find and remove each planted cue, and do no harm where there is none?"""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from unconfound.audit import audit_examples
from unconfound.benchmarks.benchmark import (
    ERM_CLEAN,
    Benchmark,
    Metric,
    Profile,
    Row,
    Scores,
    Trials,
    register_benchmark,
    with_mean,
)
from unconfound.benchmarks.datasets.folders import as_examples, class_folders
from unconfound.benchmarks.datasets.planted_cues import PLANTED_CUES, correlated_values, plant
from unconfound.benchmarks.datasets.sampling import fixed_rng, skewed
from unconfound.benchmarks.datasets.small_images import Parts, Pictures, read_small_images
from unconfound.benchmarks.tasks.domains import PACS
from unconfound.data.examples import Examples
from unconfound.pipeline.fit import Fitted
from unconfound.training.devices import derive_seed

_CLASSES = 4
_WRONG_SHARE = 0.2
_RANDOM = "random"
_TASKS = [f"{kind}-{cue}" for kind in ("mnist", "cifar") for cue in PLANTED_CUES]


@register_benchmark
class Planted(Benchmark):
    """Splits are named `<images>-<cue>-<correlation in training>`."""

    name = "planted"
    summary = "Each of seven cues gives the class away in training, and is random in the test."
    notes = ("erm-clean is trained with random values of the cue.",)
    profiles: ClassVar[Mapping[str, Profile]] = {
        "default": Profile(
            "the default settings and backbone, on 1,200 training images of four classes",
            training_images=1200,
            test_images=800,
        )
    }
    metrics: ClassVar = {
        "accuracy": Metric("Accuracy"),
        "ranked_first": Metric("Runs in which the audit flags the planted cue and ranks it first"),
        "silent_when_shuffled": Metric("Runs in which it flags nothing once labels are shuffled"),
        "recipe": Metric("What was chosen, and in how many runs"),
    }
    variants = (ERM_CLEAN,)
    rows = ("erm", "auto", "erm-clean")
    correlations: ClassVar[tuple[str, ...]] = ("100", "95")  # per cent

    def trials(self, row: Row) -> Trials:
        splits = {task: [f"{task}-{percent}" for percent in self.correlations] for task in _TASKS}
        if row == ERM_CLEAN:
            return {f"{task}-{_RANDOM}": splits[task] for task in _TASKS}
        return {split: [split] for task in _TASKS for split in splits[task]}

    def training(self, trial: str) -> Examples:
        kind, cue, correlation = trial.split("-")
        part = read_small_images(kind, self.data)[0].of_classes(range(_CLASSES))
        return _planted(part.at_most(self.profile.training_images), kind, cue, correlation)

    def test(self, split: str) -> Examples:
        kind, cue, _ = split.split("-")
        part = read_small_images(kind, self.data)[1].of_classes(range(_CLASSES))
        return _planted(part.at_most(self.profile.test_images), kind, cue, _RANDOM)

    def score(self, fitted: Fitted, split: str, test: Examples) -> Scores:
        scores, record = super().score(fitted, split, test), fitted.model.record
        if fitted.audit is None:
            return scores
        first, seed = fitted.audit.cues[0], record.request.seed
        labels = fixed_rng("shuffling", split, seed).permutation(fitted.examples.labels)
        shuffled = audit_examples(replace(fitted.examples, labels=labels), seed=seed)
        return scores | {
            "ranked_first": bool(first.flagged and first.name == split.split("-")[1]),
            "silent_when_shuffled": not any(cue.flagged for cue in shuffled.cues),
            "recipe": str(record.recipe),
        }

    def columns(self, by_split: Mapping[str, float]) -> Mapping[str, float]:
        return with_mean(by_split, len(_TASKS) * len(self.correlations))


@register_benchmark
class PlantedFew(Planted):
    name = "planted-few"
    summary = "planted with 12 training images a class, and a perfect cue."
    profiles: ClassVar = {
        "default": Profile("the default settings and backbone", training_images=48, test_images=800)
    }
    correlations = ("100",)


@register_benchmark
class PlantedNoisy(Planted):
    name = "planted-noisy"
    summary = "planted with a perfect cue, and a fifth of the training labels wrong."
    correlations = ("100",)

    def training(self, trial: str) -> Examples:
        examples = super().training(trial)
        rng = fixed_rng("noise", len(examples))
        labels = correlated_values(examples.labels.astype(int), _CLASSES, 1 - _WRONG_SHARE, rng)
        return replace(examples, labels=labels.astype(str))


def _planted(part: Pictures, kind: str, cue: str, correlation: str) -> Examples:
    share = 1 / _CLASSES if correlation == _RANDOM else int(correlation) / 100
    rng = fixed_rng(kind, cue, correlation, len(part))
    values = correlated_values(part.labels, _CLASSES, share, rng)
    return part.examples(plant(cue, part.in_colour(), values, _CLASSES, derive_seed(kind, cue)))


_HARMLESS_IMAGES = {
    "mnist": 5000,
    "cifar": 10_000,
    "colour-is-signal": 2000,
    "colour-and-shape": 2400,
}
_TEST_IMAGES = 2000
_INKS = 3
_SHAPES = 4
_SOURCE, _TARGET = "art_painting", "cartoon"
_TARGET_SPLITS = ("skewed-target", "absent-class")


@register_benchmark
class Harmless(Benchmark):
    name = "harmless"
    summary = "No shortcut, colour as the true signal, or a lopsided target: auto beside ERM."
    metrics: ClassVar = {
        "accuracy": Metric("Accuracy"),
        "recipe": Metric("What was chosen, and in how many runs"),
    }
    rows = ("erm", "auto", "auto+target")

    def trials(self, row: Row) -> Trials:
        small = {} if row.takes_target else {task: [task] for task in _HARMLESS_IMAGES}
        return {**small, _SOURCE: _TARGET_SPLITS}

    def training(self, trial: str) -> Examples:
        if trial == _SOURCE:
            return self._style(_SOURCE)
        return _harmless(trial, self._parts(trial)[0], _HARMLESS_IMAGES[trial])

    def test(self, split: str) -> Examples:
        if split not in _TARGET_SPLITS:
            return _harmless(split, self._parts(split)[1], _TEST_IMAGES)
        target = skewed(self._style(_TARGET))
        if split == "absent-class":
            return target.subset(np.flatnonzero(target.labels != min(target.labels)))
        return target

    def score(self, fitted: Fitted, split: str, test: Examples) -> Scores:
        record = fitted.model.record
        chosen = {"recipe": str(record.recipe)} if record.auto else {}
        return super().score(fitted, split, test) | chosen

    def _style(self, style: str) -> Examples:
        return as_examples(class_folders(PACS.locate(self.data) / style))

    def _parts(self, task: str) -> Parts:
        return read_small_images("cifar" if task == "cifar" else "mnist", self.data)


def _harmless(task: str, part: Pictures, count: int) -> Examples:
    if task in ("mnist", "cifar"):
        return part.at_most(count).examples()
    needs_shape = task == "colour-and-shape"
    part = (part.of_classes(range(_SHAPES)) if needs_shape else part).at_most(count)
    inks = fixed_rng(task, count).integers(0, _INKS, len(part))
    labels = part.labels * _INKS + inks if needs_shape else inks
    return Pictures(plant("colour", part.in_colour(), inks, _INKS, seed=0), labels).examples()
