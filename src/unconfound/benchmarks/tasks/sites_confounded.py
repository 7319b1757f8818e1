"""Each class comes mostly from one of two sites in training, and from both alike in the test."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import ClassVar

import numpy as np

from unconfound.audit import audit_examples
from unconfound.audit.attributes import HIDDEN_SITE
from unconfound.benchmarks.benchmark import (
    Benchmark,
    Metric,
    Profile,
    Row,
    Scores,
    Trials,
    register_benchmark,
    right_answers,
    with_mean,
)
from unconfound.benchmarks.datasets.sampling import fixed_rng
from unconfound.benchmarks.datasets.sites import read_field
from unconfound.benchmarks.tasks.photos import cell_accuracies
from unconfound.data.examples import Examples
from unconfound.data.sources import FileImages
from unconfound.pipeline.fit import Fitted
from unconfound.stats.folds import fold_numbers

_FIELDS = ("blood", "corn", "skin", "solar", "chest")
_RARE_SHARE, _FEWEST_RARE, _RAISED_RARE = 1 / 20, 2, 10
_SHUFFLES = 20
_NO_SITE = Row("auto-no-site", "auto", product_defaults=True)
_PLAIN = Row("erm-both", "erm", {"blocks": "whole,words"}, product_defaults=True)
_UNCONFOUNDED = replace(_PLAIN, name="erm-all")
_COLUMNS = {_NO_SITE.name: "none", _PLAIN.name: "none", _UNCONFOUNDED.name: "all"}
_RAISED = Profile(f"the rare cells hold {_RAISED_RARE} images each, enough for fit's own figure")


@register_benchmark
class SitesConfounded(Benchmark):
    """Trials are `<field>-<columns>-<seed>`, where the columns are `site`, `none` or `all`."""

    name = "sites-confounded"
    summary = "Five fields of specialised images, in which the site predicts the class."
    notes = (
        "A third of each cell of class and site is the test. Class k trains on the rest from site "
        "(k + seed) mod 2, and on a few images from the other. The product was developed on these "
        "sites.",
        "auto has the column site. auto-no-site has only the paths, labels and patients.",
        "erm-both is plain training on auto's two frozen backbones. erm-all is the same on the "
        "two thirds of every cell.",
    )
    profiles: ClassVar = {
        "default": Profile(f"a rare cell has a twentieth as many images, at least {_FEWEST_RARE}"),
        "raised": _RAISED,
    }
    metrics: ClassVar = {
        "accuracy": Metric("Mean accuracy of the cells"),
        "worst": Metric("The worst cell"),
        "first": Metric("fit's first figure, where it gave one"),
        "gap": Metric("That figure less the test's"),
        "plain": Metric("fit's plain figure"),
        "flagged": Metric("Runs in which the audit flags the site, recorded or hidden"),
        "shuffled": Metric(f"Flags in {_SHUFFLES} shuffles of the site", is_fraction=False),
    }
    variants = (_NO_SITE, _PLAIN, _UNCONFOUNDED)
    rows = ("auto", _NO_SITE.name, _PLAIN.name, _UNCONFOUNDED.name)
    allows_oracle = False

    def trials(self, row: Row) -> Trials:
        columns = _COLUMNS.get(row.name, "site")
        return {f"{field}-{columns}": [field] for field in _FIELDS}

    def draw(self, trial: str, seed: int) -> str:
        return f"{trial}-{seed}"

    def training(self, trial: str) -> Examples:
        field, columns, seed = trial.split("-")
        examples = self._part(field, is_test=False)
        if columns != "all":
            examples = examples.subset(self._confounded(examples, int(seed)))
        return examples if columns == "site" else replace(examples, attributes={})

    def test(self, split: str) -> Examples:
        return self._part(split, is_test=True)

    def score(self, fitted: Fitted, split: str, test: Examples) -> Scores:
        cells, record = cell_accuracies(right_answers(fitted, test), test), fitted.model.record
        scores: Scores = {"accuracy": fmean(cells.values()), "worst": min(cells.values())}
        scores["recipe"] = str(record.recipe)
        if record.validation:
            scores["plain"] = record.validation.accuracy
        if record.balanced and (first := record.balanced.accuracy) is not None:
            scores |= {"first": first, "gap": first - scores["accuracy"]}
        if record.auto and fitted.audit:
            flagged = {one.name for one in fitted.audit.attributes if one.flagged}
            scores["flagged"] = float(bool(flagged & {"site", HIDDEN_SITE}))
            if "site" in fitted.examples.attributes and not record.request.seed:
                scores["shuffled"] = _flags_of_shuffles(fitted)
        return scores

    def columns(self, by_split: Mapping[str, float]) -> Mapping[str, float]:
        return with_mean(by_split, len(_FIELDS))

    def _part(self, field: str, is_test: bool) -> Examples:
        rows = read_field(self.data, field)
        labels, sites, patients = (
            np.array([row.get(name, "") for row in rows])
            for name in ("label", "site", "patient_id")
        )
        subjects = patients if (patients != "").any() else None
        images = FileImages([Path(row["path"]) for row in rows])
        examples = Examples(images, labels, sites, subjects=subjects, attributes={"site": sites})
        thirds = fold_numbers(np.char.add(labels, sites), subjects, 3, seed=0)
        return examples.subset(np.flatnonzero((thirds == 0) == is_test))

    def _confounded(self, examples: Examples, seed: int) -> np.ndarray:
        columns = examples.labels, examples.attributes["site"]
        y, sites = (np.unique(column, return_inverse=True)[1] for column in columns)
        is_own, rng, rows = sites == (y + seed) % 2, fixed_rng("confounded", seed), []
        for k in np.unique(y):
            own, other = (np.flatnonzero((y == k) & mask) for mask in (is_own, ~is_own))
            usual = max(_FEWEST_RARE, int(len(own) * _RARE_SHARE))
            count = _RAISED_RARE if self.profile == _RAISED else usual
            rows += [own, rng.permutation(other)[:count]]
        return np.sort(np.concatenate(rows))


def _flags_of_shuffles(fitted: Fitted) -> int:
    sites, rng = fitted.examples.attributes["site"], fixed_rng("shuffles")
    shuffled = {f"site {number}": rng.permutation(sites) for number in range(_SHUFFLES)}
    examples = replace(fitted.examples, attributes=shuffled)
    audit = audit_examples(examples, extractor=fitted.model.frontend.views)
    return sum(one.flagged for one in audit.attributes if one.name in shuffled)
