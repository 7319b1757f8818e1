"""How far to trust a target, and `check`'s range, unfamiliar images and choice of labels."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import ClassVar

import numpy as np

from unconfound.backbones.views.lens import OBJECT_BACKBONE
from unconfound.benchmarks.benchmark import (
    Benchmark,
    Metric,
    Row,
    Scores,
    Trials,
    register_benchmark,
)
from unconfound.benchmarks.datasets.sampling import fixed_rng, skewed, with_absent_classes
from unconfound.benchmarks.datasets.source_model import SourceModel
from unconfound.benchmarks.tasks.domains import STYLES, PacsOneSource
from unconfound.benchmarks.tasks.pacs_confounded import PacsConfounded, PacsConfoundedDev
from unconfound.benchmarks.tasks.pets_on_scenes import PetsOnScenes
from unconfound.benchmarks.tasks.photos import Scenes, Waste
from unconfound.benchmarks.tasks.waterbirds import Waterbirds, WaterbirdsDev
from unconfound.data.examples import Examples
from unconfound.pipeline.config import Config

_SOURCE_IMAGES, _TARGET_IMAGES, _HELD_OUT_IMAGES = 1000, 400, 200
_LABELS = 24
_FEWEST_IN_CLASS = 10  # In a smaller class, one image is more than 10 points.
_ONE_CHECK = {"checks": 1}  # probe keeps its last check, so this only saves time
_TARGETS = {"whole": lambda target: target, "skewed": skewed, "absent": with_absent_classes}


@register_benchmark
class Trust(Benchmark):
    name = "trust"
    summary = "What --target gains or loses, and how right check is, on 15 shifts of real photos."
    notes = (
        f"Up to {_SOURCE_IMAGES:,} training and {_TARGET_IMAGES} target images a task.",
        "The auto rows train the recipe that auto starts from, without its audit, search or refit.",
        "The range is that of check --no-reliance.",
        "Only the auto rows adapt, and only auto-light, which has more to learn, is given labels.",
    )
    metrics: ClassVar = {
        "accuracy": Metric("Accuracy without a target"),
        **{f"gain_{kind}": Metric(f"Gain from the target: {kind}") for kind in _TARGETS},
        "worst_class_gain": Metric("Gain of the worst class, over the three targets"),
        "covered": Metric("The accuracy is inside check's range"),
        "width": Metric("Width of the range"),
        "unfamiliar_foreign": Metric("Unfamiliar: another data set"),
        "unfamiliar_held_out": Metric("Unfamiliar: held-out images like the training set's"),
        "unfamiliar_target": Metric("Unfamiliar: known classes in the target"),
        "gain_chosen": Metric(f"Gain from {_LABELS} labels chosen by check"),
        "gain_random": Metric(f"Gain from {_LABELS} random labels"),
    }
    # The runner fits nothing, since one model of a source serves all of its targets.
    variants = (
        Row("auto", None, _ONE_CHECK),
        Row("auto-light", None, _ONE_CHECK, backbone=OBJECT_BACKBONE),
        Row("erm-dinov2", None, {"blocks": "whole"}),
    )
    rows = tuple(row.name for row in variants)
    allows_oracle = False
    others: ClassVar[tuple[type[Benchmark], ...]] = (PacsConfounded, Waterbirds, Waste)
    _latest: tuple[str, Config, SourceModel] | None = None

    def trials(self, row: Row) -> Trials:
        pairs = {a: [f"{a}>{b}" for b in STYLES if b != a] for a in STYLES}
        return pairs | {name: [name] for name in self._others}

    def style(self, name: str) -> Examples:
        return self._pacs.training(name)

    def training(self, trial: str) -> Examples:
        return _part(self._source(trial), 0, _SOURCE_IMAGES)

    def test(self, split: str) -> Examples:
        if task := self._others.get(split):
            return _part(task.test(getattr(task, "split", "test")), 0, _TARGET_IMAGES)
        return _part(self.style(split.partition(">")[2]), 0, _TARGET_IMAGES)

    def score_untrained(self, config: Config, split: str, test: Examples) -> Scores:
        trial, is_plain = split.partition(">")[0], "blocks" in config.settings
        config = config if is_plain else replace(config, method="auto")
        if self._latest is None or self._latest[:2] != (trial, config):
            self._latest = trial, config, SourceModel(self.training(trial), config)
        model = self._latest[2]
        accuracy, found = float(model.right(test).mean()), model.check(test)
        low, high = found.estimated_accuracy or (0, 1)
        held_out = _part(self._source(trial), _SOURCE_IMAGES, _HELD_OUT_IMAGES)
        foreign = Scenes(self.data, self.profile).test("test")
        scores: Scores = {
            "accuracy": accuracy,
            "range": [low, high],
            "covered": low <= accuracy <= high,
            "width": high - low,
            "unfamiliar_foreign": model.check(foreign).unfamiliar,
            "unfamiliar_held_out": model.check(held_out).unfamiliar if len(held_out) else None,
            "unfamiliar_target": found.unfamiliar,
        }
        scores |= {} if is_plain else _adapting(model, test)
        return scores | (_labelling(model, test) if config.backbone == OBJECT_BACKBONE else {})

    def columns(self, by_split: Mapping[str, float]) -> Mapping[str, float]:
        pairs = [value for split, value in by_split.items() if ">" in split]
        others = {split: value for split, value in by_split.items() if ">" not in split}
        overall = {"mean": fmean(by_split.values()), "lowest": min(by_split.values())}
        return others | ({"PACS pairs": fmean(pairs)} if pairs else {}) | overall

    def _source(self, trial: str) -> Examples:
        return self._others[trial].training("train") if trial in self._others else self.style(trial)

    @cached_property
    def _pacs(self) -> Benchmark:
        return PacsOneSource(self.data, self.profile)

    @cached_property
    def _others(self) -> dict[str, Benchmark]:
        return {kind.name: kind(self.data, self.profile) for kind in self.others}


@register_benchmark
class TrustDev(Trust):
    name = "trust-dev"
    summary = "For tuning: trust on the development tasks, and on pairs of their PACS images."
    others = (PacsConfoundedDev, WaterbirdsDev, PetsOnScenes)

    def style(self, name: str) -> Examples:
        images = self._others[PacsConfoundedDev.name].test("test")
        return images.subset(np.flatnonzero(images.groups == name))


def _adapting(model: SourceModel, test: Examples) -> Scores:
    scores, by_class = {}, []
    for kind, choose in _TARGETS.items():
        target = choose(test)
        gain = model.right(target, target=target).astype(float) - model.right(target)
        scores[f"gain_{kind}"] = float(gain.mean())
        classes = [gain[target.labels == name] for name in np.unique(target.labels)]
        by_class += [float(own.mean()) for own in classes if len(own) >= _FEWEST_IN_CLASS]
    return scores | {"worst_class_gain": min(by_class, default=None)}


def _labelling(model: SourceModel, test: Examples) -> Scores:
    """Both are scored on the images that neither was given."""
    lists = {
        "gain_chosen": model.check(test, _LABELS).to_label,
        "gain_random": fixed_rng("labels").permutation(len(test))[:_LABELS],
    }
    rest = test.subset(np.setdiff1d(np.arange(len(test)), np.concatenate(list(lists.values()))))
    if not len(rest):
        return {}
    before = model.right(rest).mean()
    return {
        key: float(model.right(rest, labels=test.subset(rows)).mean() - before)
        for key, rows in lists.items()
    }


def _part(examples: Examples, start: int, count: int) -> Examples:
    rows = fixed_rng("trust").permutation(len(examples))[start : start + count]
    return replace(examples.subset(np.sort(rows)), groups=None)
