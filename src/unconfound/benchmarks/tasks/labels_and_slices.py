"""Does the audit find labels that were flipped, and the slices on which a plain model fails?"""

from collections import Counter
from functools import cached_property
from typing import ClassVar

import numpy as np
from sklearn.linear_model import LogisticRegression

from unconfound.audit.label_issues import LabelFeatures, check_labels
from unconfound.audit.predictions import GivenPredictions
from unconfound.audit.slices import SliceFeatures, find_weak_slices
from unconfound.backbones.views.extractor import open_views
from unconfound.benchmarks.benchmark import (
    Benchmark,
    Metric,
    Row,
    Scores,
    Trials,
    register_benchmark,
)
from unconfound.benchmarks.datasets.folders import as_examples
from unconfound.benchmarks.tasks.domains import STYLES, Pacs
from unconfound.benchmarks.tasks.pacs_confounded import PacsConfounded, PacsConfoundedDev
from unconfound.benchmarks.tasks.pets_on_scenes import PetsOnScenes
from unconfound.benchmarks.tasks.photos import Waste
from unconfound.benchmarks.tasks.waterbirds import Waterbirds, WaterbirdsDev
from unconfound.cues.photo_features import PhotoFeatures
from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.errors import UnconfoundError
from unconfound.pipeline.config import Config
from unconfound.training.devices import choose_device

_FLIPPED_SHARE = 0.05
_MINORITY_BELOW = 0.1  # of a class's training images
_MOST_OF_A_STYLE = 1000
_MOST_TESTED = 2000


@register_benchmark
class LabelsAndSlices(Benchmark):
    name = "labels-and-slices"
    summary = "The audit's suspect labels, with 5% flipped, and weak slices of a plain model."
    notes = (
        "Labels are flipped in each training set. The plain model is a logistic head on DINOv2's "
        "whole-image features. A minority image is in a group that holds under a tenth of its "
        "class in training. A column is empty where the task has no groups or no test set.",
    )
    metrics: ClassVar = {
        "accuracy": Metric("Truly flipped, of as many top suspects as there are flips"),
        "minority": Metric("Rightly labelled minority images, of those top suspects"),
        "listed": Metric("Suspects with no label flipped, of all images"),
        "minority_listed": Metric("Suspects with no label flipped, of the minority images"),
        "slices": Metric("Weak slices found", is_fraction=False),
        "errors_covered": Metric("The plain model's errors that lie in a weak slice"),
        "slice_minority": Metric("Minority images, of those in a weak slice"),
        "false_slices": Metric("Weak slices found with shuffled errors", is_fraction=False),
    }
    variants = (Row("audit", None, product_defaults=True),)
    rows = ("audit",)
    allows_oracle = False
    tasks: ClassVar[tuple[type[Benchmark], ...]] = (Waterbirds, PacsConfounded, Waste)
    styles: ClassVar[tuple[str, ...]] = STYLES

    def trials(self, row: Row) -> Trials:
        if row.method is not None:
            raise UnconfoundError(f"{self.name} trains no method. Leave out --methods.")
        return {name: [name] for name in (*self._tasks, *self.styles)}

    def training(self, trial: str) -> Examples:
        if trial in self._tasks:
            return self._tasks[trial].training("train")
        return _sample(as_examples(Pacs(self.data, self.profile).files[trial]), _MOST_OF_A_STYLE)

    def test(self, split: str) -> Examples:
        if split not in self._tasks:
            return self.training(split)
        task = self._tasks[split]
        return _sample(task.test(task.trials(self.variants[0])["train"][0]), _MOST_TESTED)

    def score_untrained(self, config: Config, split: str, test: Examples) -> Scores:
        training = self.training(split)
        seen = _photos(training, config)
        scores = _label_scores(training, seen, config.seed)
        if split not in self._tasks:
            return scores
        tested = _photos(test, config)
        plain = LogisticRegression(C=0.01, max_iter=300).fit(seen.views["whole"], training.labels)
        guesses = plain.predict(tested.views["whole"]).tolist()
        answers = GivenPredictions.of(test, np.arange(len(test)), guesses)
        return scores | _slice_scores(test, tested, answers, training, config.seed)

    @cached_property
    def _tasks(self) -> dict[str, Benchmark]:
        return {task.name: task(self.data, self.profile) for task in self.tasks}


@register_benchmark
class LabelsAndSlicesDev(LabelsAndSlices):
    name = "labels-and-slices-dev"
    summary = "For tuning: labels-and-slices on the development tasks."
    tasks = (WaterbirdsDev, PacsConfoundedDev, PetsOnScenes)
    styles = ()


def _label_scores(examples: Examples, photos: PhotoFeatures, seed: int) -> Scores:
    images, count = examples.inputs, len(examples)
    assert isinstance(images, Images)
    classes, labels = np.unique(examples.labels, return_inverse=True)
    evidence, rng = LabelFeatures.of_objects(photos), np.random.default_rng(seed)

    def suspects(given: np.ndarray) -> list[int]:
        found = check_labels(images, evidence, given, np.arange(count), classes.tolist(), seed)
        return [suspect.index for suspect in found.suspects]

    flips = max(1, round(_FLIPPED_SHARE * count))
    is_flipped = rng.permutation(count) < flips
    top = suspects((labels + is_flipped * rng.integers(1, len(classes), count)) % len(classes))
    top, listed = top[:flips], suspects(labels)
    scores = {"accuracy": float(is_flipped[top].sum() / flips), "listed": len(listed) / count}
    if (minority := _minority(examples, examples)).any():
        scores["minority"] = float((minority & ~is_flipped)[top].sum() / flips)
        scores["minority_listed"] = float(minority[listed].sum() / minority.sum())
    return scores


def _slice_scores(
    test: Examples, photos: PhotoFeatures, answers: GivenPredictions, training: Examples, seed: int
) -> Scores:
    classes, labels = np.unique(test.labels, return_inverse=True)
    looks, setting = SliceFeatures.of_views(photos), (labels, answers.rows, classes.tolist(), seed)
    found = find_weak_slices(looks, answers, *setting).slices
    order = np.random.default_rng(seed).permutation(len(test))
    shuffled = GivenPredictions(
        answers.rows, answers.labels, answers.right[order], answers.doubt[order]
    )
    inside = np.isin(answers.rows, [row for one in found for row in one.indices])
    scores = {
        "slices": len(found),
        "phrases": [one.sentence() for one in found],
        "errors_covered": float((inside & ~answers.right).sum() / max(1, (~answers.right).sum())),
        "false_slices": len(find_weak_slices(looks, shuffled, *setting).slices),
    }
    if found and (minority := _minority(test, training)).any():
        scores["slice_minority"] = float(minority[inside].mean())
    return scores


def _photos(examples: Examples, config: Config) -> PhotoFeatures:
    images, words = examples.inputs, config.settings.get("words", "auto")
    assert isinstance(images, Images)
    device, precision = choose_device(config.device), config.settings.get("precision")
    extractor = open_views(str(config.backbone), words, True, images, device, precision)
    return PhotoFeatures(extractor(images), extractor.text)


def _minority(examples: Examples, training: Examples) -> np.ndarray:
    if examples.groups is None or training.groups is None:
        return np.zeros(len(examples), bool)
    cells = Counter(zip(training.labels, training.groups, strict=True))
    sizes, pairs = Counter(training.labels), zip(examples.labels, examples.groups, strict=True)
    return np.array([cells[pair] < _MINORITY_BELOW * sizes[pair[0]] for pair in pairs])


def _sample(examples: Examples, most: int) -> Examples:
    return examples.subset(np.sort(np.random.default_rng(0).permutation(len(examples))[:most]))
