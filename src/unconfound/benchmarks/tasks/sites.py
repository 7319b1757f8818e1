"""Train at one site and test at another, before and after `adapt`."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean
from typing import ClassVar

import numpy as np

from unconfound.benchmarks.benchmark import (
    Benchmark,
    Metric,
    Row,
    Scores,
    Trials,
    register_benchmark,
    with_mean,
)
from unconfound.benchmarks.datasets.sampling import fixed_rng
from unconfound.benchmarks.datasets.sites import PAIRS, read_site
from unconfound.benchmarks.tasks.trust import Trust, checked, label_interval_scores, range_scores
from unconfound.commands.evidence import add_reference
from unconfound.data.examples import Examples
from unconfound.model import Model
from unconfound.pipeline.adaptation import adapted
from unconfound.pipeline.config import Config
from unconfound.pipeline.fit import Fitted, fit_model
from unconfound.pipeline.inputs import read_data
from unconfound.stats.folds import fold_numbers, fold_rows
from unconfound.stats.probe import balanced_weights

_LABELS, _DRAWS, _FOLDS, _SKEW = 24, 10, 3, 10
_OF_CHECK = ("covered", "too_hopeful", "width", "labels_covered", "labels_width")
_FROZEN = Row("auto-frozen", "auto", {"tune": False}, product_defaults=True)
_PLAIN = Row("erm-both", "erm", {"blocks": "whole,words"}, product_defaults=True)
_AT_TARGET = Row("at-target", None, _PLAIN.settings, product_defaults=True)


@register_benchmark
class Sites(Benchmark):
    name = "sites"
    summary = "Four fields of specialised images: train at one site, and test at the other."
    notes: ClassVar[tuple[str, ...]] = (
        "The figures are balanced accuracies. The product was developed on these sites.",
        f"The {_LABELS} labels are drawn at random {_DRAWS} times, and the other images scored.",
        "erm-both is plain training on auto's two frozen backbones, and auto-frozen does not tune.",
        f"at-target is erm-both trained at the target site itself, in {_FOLDS} folds.",
    )
    metrics: ClassVar = {
        "accuracy": Metric("With no target"),
        "adapted": Metric("After adapt, on the unlabelled target"),
        "labelled": Metric(f"After adapt, with {_LABELS} labels"),
        **{key: Trust.metrics[key] for key in _OF_CHECK},
    }
    variants = (_FROZEN, _PLAIN, _AT_TARGET)
    rows: ClassVar[tuple[str, ...]] = ("auto", _FROZEN.name, _PLAIN.name, _AT_TARGET.name)
    allows_oracle = False
    source, target = 0, 1  # of each pair

    def trials(self, row: Row) -> Trials:
        return {field: [field] for field in PAIRS}

    def training(self, trial: str) -> Examples:
        return self._site(trial, self.source)

    def test(self, split: str) -> Examples:
        return self._site(split, self.target)

    def score(self, fitted: Fitted, split: str, test: Examples) -> Scores:
        model, rng = fitted.model, fixed_rng(split)
        with_labels = []
        for _ in range(_DRAWS):
            few, rest = map(test.subset, np.split(rng.permutation(len(test)), [_LABELS]))
            with_labels.append(_balanced_accuracy(adapted(model, test.inputs, few), rest))
        add_reference(fitted)
        found = checked(model, test)
        return {
            **range_scores(found, test),
            **label_interval_scores(found.answers, test),
            "accuracy": _balanced_accuracy(model, test),
            "adapted": _balanced_accuracy(adapted(model, test.inputs), test),
            "labelled": fmean(with_labels),
            "recipe": str(model.record.recipe),
        }

    def score_untrained(self, config: Config, split: str, test: Examples) -> Scores:
        config, scores = replace(config, method="erm"), []
        for rest, held in fold_rows(fold_numbers(test.labels, None, _FOLDS, config.seed)):
            model = fit_model(read_data(test.subset(rest), None, config), config).model
            scores.append(_balanced_accuracy(model, test.subset(held)))
        return {"accuracy": fmean(scores)}

    def columns(self, by_split: Mapping[str, float]) -> Mapping[str, float]:
        return with_mean(by_split, len(PAIRS))

    def _site(self, field: str, which: int) -> Examples:
        return read_site(self.data, field, PAIRS[field][which])


@register_benchmark
class SitesReversed(Sites):
    name = "sites-reversed"
    summary = "sites, with each pair's source and target swapped."
    source, target = 1, 0


@register_benchmark
class SameSite(Sites):
    name = "same-site"
    summary = "What adapt costs where there is no new site: on the other half of the training site."
    notes = ("Each figure is the accuracy after adapt less that before, over each class in turn.",)
    metrics: ClassVar = {
        "even": Metric("Even shares"),
        "skewed": Metric(f"Shares of {_SKEW} to 1"),
        "single": Metric("A single class"),
    }
    rows = ("auto", _FROZEN.name)

    def training(self, trial: str) -> Examples:
        return self._half(trial, 0)

    def test(self, split: str) -> Examples:
        return self._half(split, 1)

    def score(self, fitted: Fitted, split: str, test: Examples) -> Scores:
        def change(is_kept: np.ndarray) -> float:
            part = test.subset(np.flatnonzero(is_kept))
            after = _right(adapted(fitted.model, part.inputs), part)
            return float(after.mean() - _right(fitted.model, part).mean())

        classes = [test.labels == name for name in np.unique(test.labels)]
        is_drawn = fixed_rng(split).random(len(test)) < 1 / _SKEW
        return {
            "even": change(np.ones(len(test), bool)),
            "skewed": fmean(change(is_of_class | is_drawn) for is_of_class in classes),
            "single": fmean(map(change, classes)),
        }

    def _half(self, field: str, which: int) -> Examples:
        site = self._site(field, self.source)
        return site.subset(np.flatnonzero(fold_numbers(site.labels, None, 2, seed=0) == which))


def _right(model: Model, test: Examples) -> np.ndarray:
    return model.probabilities(test.inputs).argmax(1) == model.task.encode(test.labels)


def _balanced_accuracy(model: Model, test: Examples) -> float:
    return float(_right(model, test) @ balanced_weights(model.task.encode(test.labels)))
