"""How right `check` is, and what a target and a few labels gain, under real shifts."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import ClassVar

import numpy as np

from unconfound.benchmarks.benchmark import (
    Benchmark,
    Metric,
    Profile,
    Row,
    Scores,
    Trials,
    register_benchmark,
)
from unconfound.benchmarks.datasets.sampling import (
    fixed_rng,
    shuffled_part,
    skewed,
    with_absent_classes,
)
from unconfound.benchmarks.datasets.sites import PAIRS, read_site
from unconfound.benchmarks.tasks.domains import STYLES, PacsOneSource
from unconfound.benchmarks.tasks.pacs_confounded import PacsConfounded, PacsConfoundedDev
from unconfound.benchmarks.tasks.pets_on_scenes import PetsOnScenes
from unconfound.benchmarks.tasks.photos import PHOTO_ROWS, Scenes, Waste
from unconfound.benchmarks.tasks.waterbirds import Waterbirds, WaterbirdsDev
from unconfound.commands.evidence import add_reference
from unconfound.data.examples import Examples
from unconfound.inspection.answers import Answers
from unconfound.inspection.check.accuracy import interval_from_labels
from unconfound.inspection.check.reference import Reference, own_embedder
from unconfound.inspection.check.result import Check
from unconfound.inspection.check.run import check_inputs
from unconfound.model import Model
from unconfound.pipeline.adaptation import adapted
from unconfound.pipeline.fit import Fitted
from unconfound.stats.intervals import wilson

_LABELS = 24
_SAMPLE, _DRAWS = 50, 200
_ALARM_SAMPLE = 30
_FEWEST_IN_CLASS = 10  # In a smaller class, one image is more than 10 points.
_TARGETS = {"whole": lambda target: target, "skewed": skewed, "absent": with_absent_classes}


@register_benchmark
class Trust(Benchmark):
    name = "trust"
    summary = "How right check is, and what a target gains, on 15 shifts of real photos."
    notes = (
        "The range is that of check --no-reliance, whether or not check would trust it.",
        f"Alarms are counted on random samples of {_ALARM_SAMPLE} source images, and on them all.",
        f"The {_SAMPLE} labels are drawn {_DRAWS} times, with replacement.",
    )
    profiles: ClassVar[Mapping[str, Profile]] = {
        "default": Profile("up to 1,000 and 400 images", training_images=1000, test_images=400),
        "small": Profile("up to 240 and 120 images", training_images=240, test_images=120),
    }
    metrics: ClassVar = {
        "accuracy": Metric("Accuracy without a target"),
        "covered": Metric("The accuracy is inside check's range"),
        "too_hopeful": Metric("How far the low end is above the accuracy"),
        "width": Metric("Width of the range"),
        "covered_adapted": Metric("After adapt: the accuracy is inside the range"),
        "too_hopeful_adapted": Metric("After adapt: how far the low end is above the accuracy"),
        "false_alarms": Metric("Alarms on held-out images like the training set's"),
        "labels_covered": Metric(f"The 95% interval from {_SAMPLE} labels holds the accuracy"),
        "labels_width": Metric("Its width, as a share of that of the labels' own"),
        "unfamiliar_foreign": Metric("Unfamiliar: another data set"),
        "unfamiliar_held_out": Metric("Unfamiliar: held-out images like the training set's"),
        "unfamiliar_target": Metric("Unfamiliar: known classes in the target"),
        **{f"gain_{kind}": Metric(f"Gain from the target: {kind}") for kind in _TARGETS},
        "worst_class_gain": Metric("Gain of the worst class, over the three targets"),
        "gain_chosen": Metric(f"Gain from {_LABELS} labels chosen by check"),
        "gain_random": Metric(f"Gain from {_LABELS} random labels"),
    }
    variants = tuple(
        replace(row, settings={**row.settings, "calibrate": True})
        for row in (Row("auto", "auto", product_defaults=True), *PHOTO_ROWS[:2])
    )
    rows = tuple(row.name for row in variants)
    allows_oracle = False
    others: ClassVar[tuple[type[Benchmark], ...]] = (PacsConfounded, Waterbirds, Waste)

    def trials(self, row: Row) -> Trials:
        pairs = {a: [f"{a}>{b}" for b in STYLES if b != a] for a in STYLES}
        return pairs | {name: [name] for name in self._others}

    def domain(self, name: str) -> Examples:
        return self._pacs.training(name)

    def training(self, trial: str) -> Examples:
        return self._source(trial)[0]

    def test(self, split: str) -> Examples:
        if task := self._others.get(split):
            target = task.test(getattr(task, "split", "test"))
        else:
            target = self.domain(split.partition(">")[2])
        return shuffled_part(target, 0, self.profile.test_images)

    def score(self, fitted: Fitted, split: str, test: Examples) -> Scores:
        model, trial = fitted.model, split.partition(">")[0]
        scores: Scores = {}
        if not model.reference:  # One model serves several splits, and the first gets these.
            add_reference(fitted)
            scores = _false_alarms(model, self._source(trial)[1])
            foreign = shuffled_part(Scenes(self.data, self.profile).test("test"), 0, _SAMPLE)
            scores["unfamiliar_foreign"] = checked(model, foreign).unfamiliar
        return score_target(model, test) | scores

    def columns(self, by_split: Mapping[str, float]) -> Mapping[str, float]:
        values = by_split.values()
        return {"mean": fmean(values), "lowest": min(values), "highest": max(values)}

    def _source(self, trial: str) -> tuple[Examples, Examples]:
        """The images to train on, and up to a quarter as many more."""
        task = self._others.get(trial)
        source = task.training("train") if task else self.domain(trial)
        count = min(self.profile.training_images or len(source), len(source) * 4 // 5)
        return shuffled_part(source, 0, count), shuffled_part(source, count, count + count // 4)

    @cached_property
    def _pacs(self) -> Benchmark:
        return PacsOneSource(self.data, Benchmark.profiles["default"])

    @cached_property
    def _others(self) -> dict[str, Benchmark]:
        return {kind.name: kind(self.data, Benchmark.profiles["default"]) for kind in self.others}


@register_benchmark
class TrustDev(Trust):
    name = "trust-dev"
    summary = "For tuning: trust on the development tasks, and on pairs of their PACS images."
    others = (PacsConfoundedDev, WaterbirdsDev, PetsOnScenes)

    def domain(self, name: str) -> Examples:
        images = self._others[PacsConfoundedDev.name].test("test")
        return images.subset(np.flatnonzero(images.groups == name))


@register_benchmark
class TrustSites(Trust):
    name = "trust-sites"
    summary = "trust at a new site: four fields of specialised images, in both directions."
    profiles = Benchmark.profiles
    others = ()

    def trials(self, row: Row) -> Trials:
        pairs = [pair for sites in PAIRS.values() for pair in (sites, sites[::-1])]
        return {source: [f"{source}>{target}"] for source, target in pairs}

    def domain(self, name: str) -> Examples:
        (field,) = (field for field, sites in PAIRS.items() if name in sites)
        return read_site(self.data, field, name)


def score_target(model: Model, test: Examples) -> Scores:
    """For a model that has its reference."""
    found = checked(model, test)
    after = range_scores(checked(adapted(model, test.inputs), test), test)
    return {
        **range_scores(found, test),
        **{f"{key}_adapted": value for key, value in after.items()},
        **label_interval_scores(found.answers, test),
        "unfamiliar_target": found.unfamiliar,
        **_adapting(model, test),
        **_labelling(model, test, found.to_label),
    }


def checked(model: Model, images: Examples) -> Check:
    reference, embed = Reference.kept_in(model), own_embedder(model)
    return check_inputs(model, images.inputs, reference, embed, _LABELS, reliance=False)


def range_scores(found: Check, test: Examples) -> Scores:
    accuracy = float(found.answers.are_right(test.labels).mean())
    low, high = found.estimated_accuracy or (0, 1)
    return {
        "accuracy": accuracy,
        "range": [low, high],
        "covered": bool(low <= accuracy <= high),
        "too_hopeful": max(0, low - accuracy),
        "width": high - low,
    }


def _false_alarms(model: Model, held_out: Examples) -> Scores:
    shuffled = fixed_rng("alarms").permutation(len(held_out))
    parts = np.array_split(shuffled, max(1, len(held_out) // _ALARM_SAMPLE))
    whole = checked(model, held_out)
    checks = [whole, *(checked(model, held_out.subset(rows)) for rows in parts if len(parts) > 1)]
    alarms = [found.raises_alarm for found in checks]
    return {"false_alarms": fmean(alarms), "unfamiliar_held_out": whole.unfamiliar}


def label_interval_scores(answers: Answers, test: Examples) -> Scores:
    is_right, confidence = answers.are_right(test.labels), answers.confidence
    draws = fixed_rng("labels").integers(len(test), size=(_DRAWS, _SAMPLE))
    ours = np.array([interval_from_labels(is_right[r], confidence[r], confidence) for r in draws])
    own = np.array([wilson(is_right[rows].mean(), _SAMPLE) for rows in draws])
    is_covered = (ours[:, 0] <= is_right.mean()) & (is_right.mean() <= ours[:, 1])
    return {
        "labels_covered": float(is_covered.mean()),
        "labels_width": float(np.diff(ours).mean() / np.diff(own).mean()),
    }


def _adapting(model: Model, test: Examples) -> Scores:
    scores, by_class = {}, []
    for kind, choose in _TARGETS.items():
        target = choose(test)
        gain = _right(adapted(model, target.inputs), target) - _right(model, target)
        scores[f"gain_{kind}"] = float(gain.mean())
        classes = [gain[target.labels == name] for name in np.unique(target.labels)]
        by_class += [float(own.mean()) for own in classes if len(own) >= _FEWEST_IN_CLASS]
    return scores | {"worst_class_gain": min(by_class, default=None)}


def _labelling(model: Model, test: Examples, chosen: np.ndarray) -> Scores:
    """Both lists are scored on the images that are in neither."""
    drawn = fixed_rng("labels").permutation(len(test))[:_LABELS]
    rest = test.subset(np.setdiff1d(np.arange(len(test)), [*chosen, *drawn]))
    if not len(rest):
        return {}
    before = _right(model, rest).mean()
    return {
        key: float(_right(adapted(model, test.inputs, test.subset(rows)), rest).mean() - before)
        for key, rows in (("gain_chosen", chosen), ("gain_random", drawn))
    }


def _right(model: Model, test: Examples) -> np.ndarray:
    return Answers.of(model, test.inputs).are_right(test.labels).astype(float)
