"""Testing an attribute: does it predict the label, and do the images show it within each class?

Both are tested against permutations of whole subjects (G-AUDIT, arXiv 2503.09969).
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from unconfound.audit.labelling import Labelling
from unconfound.audit.scoring import STRENGTH_THAT_MATTERS, Guesses, held_out_scores
from unconfound.data.attributes import Groups, names_an_origin, sort_keys
from unconfound.data.examples import Examples
from unconfound.data.names import folded, some_of
from unconfound.stats.association import (
    cramers_v_squared,
    cross_table,
    permutation_test,
    stratified_auc,
)
from unconfound.stats.folds import rank_in_class

HIDDEN_SITE = "hidden_site"
_P_PREDICTS, _P_VISIBLE = 0.01, 0.05
_LEAST_AUC = 0.6
_RESTATED_SHARE = 0.98
_MOST_COSINE = 0.7
_FEWEST_IN_A_CELL = 20  # to measure by
_MOST_TO_COLLECT = 100
_EXAMPLES_SHOWN = 8

Verdict = Literal[
    "flagged", "inseparable", "restates the label", "not visible", "unrelated", "not testable"
]


@dataclass(frozen=True)
class Wanted:
    """Images to collect."""

    label: str
    value: str
    count: int


@dataclass(frozen=True)
class AttributeFinding:
    name: str
    verdict: Verdict
    score: float  # cross-validated balanced accuracy from this attribute alone
    strength: float = 0.0  # Cramér's V of class and value, less what chance gives
    visible: float | None = None  # ROC AUC of the value from the image, within each class
    label: str | None = None  # of several labels, the one that it predicts best
    classes: list[str] = field(default_factory=list)
    values: list[str] = field(default_factory=list)
    counts: list[list[int]] = field(default_factory=list)  # classes x values
    indices: list[list[int]] = field(default_factory=list)  # some rows of each value
    # Each row's group, or -1 for a hidden site's row that was not sampled.
    numbers: np.ndarray = field(default_factory=lambda: np.empty(0), compare=False, repr=False)

    @property
    def flagged(self) -> bool:
        return self.verdict == "flagged"

    @property
    def is_tied(self) -> bool:
        """Whether a model could lean on it in place of the label."""
        return self.verdict in ("flagged", "inseparable")

    @property
    def alone(self) -> dict[str, str]:
        """The classes that have one value alone, with that value."""
        rows = zip(self.classes, self.counts, strict=True) if self.is_tied else ()
        return {k: self.values[np.argmax(row)] for k, row in rows if np.count_nonzero(row) == 1}

    @property
    def collect(self) -> list[Wanted]:
        """What brings each rare pair of class and value nearer to the others, rarest first."""
        if not self.is_tied:
            return []
        counts = np.array(self.counts)
        shares = counts / counts.sum(1, keepdims=True)
        even = shares.mean(0) * counts.sum(1, keepdims=True)
        enough = np.minimum(even, np.clip(even / 2, _FEWEST_IN_A_CELL, _MOST_TO_COLLECT))
        is_rare = (counts < even / 2) & (counts < enough) & (enough >= 1)
        return [
            Wanted(self.classes[k], self.values[g], math.ceil(enough[k, g]) - int(counts[k, g]))
            for k, g in np.argwhere(is_rare)[np.argsort((counts / even)[is_rare], kind="stable")]
        ]

    def largest(self, rows: int, columns: int) -> tuple[list[str], list[str], list[list[int]]]:
        """The classes, values and counts of a table of at most this size."""
        counts = np.array(self.counts)
        ks, gs = (
            np.sort(np.argsort(-counts.sum(axis), kind="stable")[:most])
            for axis, most in ((1, rows), (0, columns))
        )
        return (
            [self.classes[k] for k in ks],
            [self.values[g] for g in gs],
            counts[ks][:, gs].tolist(),
        )

    def to_json(self) -> dict[str, Any]:
        found = {name: value for name, value in vars(self).items() if name != "numbers"}
        collect = [{"class": w.label, "value": w.value, "count": w.count} for w in self.collect]
        return found | {"flagged": self.flagged, "alone": self.alone, "collect": collect}

    def sentence(self, chance: float) -> str:
        label = "the label" if self.label is None else f"the label '{self.label}'"
        predicts = f"predicts {label} {self.score:.0%} of the time (chance is {chance:.0%})"
        if self.verdict == "restates the label":
            return (
                f"'{self.name}' restates {label}, or is what it was made from, so it is left "
                "alone. If it is a site after all, class and site cannot be told apart."
            )
        if self.verdict == "inseparable":
            return (
                f"Each class comes from one '{self.name}' alone, so the two cannot be told apart: "
                f"it {predicts}, and no model of these images can be shown not to use it."
            )
        if self.name == HIDDEN_SITE:
            found = f"The images fall into {len(self.values)} groups that look like sites"
            return f"{found}. That attribute, {self.name}, {predicts}."
        return f"The attribute '{self.name}' {predicts}, and the images show it."

    def remarks(self) -> list[str]:
        """What cannot be told apart, and which images would break the tie."""
        lines = []
        if self.flagged and self.alone:
            pairs = some_of([f"'{name}' ({value})" for name, value in self.alone.items()], 6)
            lines.append(
                f"These come from one '{self.name}' alone, so class and '{self.name}' cannot be "
                f"told apart in them: {pairs}."
            )
        if wanted := self.collect:
            parts = [f"{w.count} more of '{w.label}' with {self.name} = {w.value}" for w in wanted]
            lines.append(f"To break the tie, collect {some_of(parts, 6)}.")
        return lines


def attribute_finding(
    name: str,
    groups: Groups,
    restates: Callable[[Labelling], bool],
    samples: Mapping[Labelling, Labelling],
    features: Callable[[np.ndarray], np.ndarray],
    seed: int,
) -> AttributeFinding:
    """It is tested on a sample of the labelling that it follows most. `features` takes rows."""
    whole, tested = max(
        samples.items(),
        key=lambda pair: cramers_v_squared(pair[1].labels, groups.numbers[pair[1].indices]),
    )
    y, g = (
        np.unique(v, return_inverse=True)[1]
        for v in (tested.labels, groups.numbers[tested.indices])
    )
    if not g.any() or groups.are_identifiers:
        return AttributeFinding(name, "not testable", 1 / (y.max() + 1))

    clusters = tested.clusters
    guesses = held_out_scores(np.eye(g.max() + 1)[g], y, clusters, seed).argmax(1)
    predicts = permutation_test(partial(cramers_v_squared, y), g, clusters, None, seed)
    strength = math.sqrt(
        max(0, predicts.value - predicts.by_chance) / max(1e-9, 1 - predicts.by_chance)
    )
    is_related = strength >= STRENGTH_THAT_MATTERS and predicts.p_value <= _P_PREDICTS
    # Of many values, the images need show only which class each speaks for.
    table, x, visible = cross_table(y, g), features(tested.indices), None
    favoured = np.unique((table / table.sum(1, keepdims=True)).argmax(0), return_inverse=True)[1]
    shown = favoured[g] if is_related else g
    if (np.count_nonzero(cross_table(y, shown), axis=1) > 1).any():
        auc = stratified_auc(held_out_scores(x, shown, clusters, seed), y)
        visible = auc(shown)

    may_be_label = name != HIDDEN_SITE and not names_an_origin(name)
    verdict: Verdict = "flagged"
    if may_be_label and restates(whole) and predicts.p_value <= _P_PREDICTS:
        verdict = "restates the label"
    elif not is_related:
        verdict = "unrelated"
    elif visible is None:
        verdict = "inseparable"
    elif (
        visible < _LEAST_AUC or permutation_test(auc, shown, clusters, y, seed).p_value > _P_VISIBLE
    ):
        verdict = "not visible"
    elif may_be_label and _cosine(x, y, shown) > _MOST_COSINE:
        verdict = "restates the label"
    score = Guesses(y, guesses, np.zeros(len(y))).score
    found = AttributeFinding(
        name, verdict, score, strength, visible, whole.name, numbers=groups.numbers
    )
    return found if verdict == "unrelated" else _with_table(found, groups, whole)


def _with_table(found: AttributeFinding, groups: Groups, labelling: Labelling) -> AttributeFinding:
    labelling = labelling[groups.numbers[labelling.indices] >= 0]
    rows = labelling.indices
    classes, y = np.unique(labelling.labels, return_inverse=True)
    values, g = np.unique(groups.numbers[rows], return_inverse=True)
    # From the classes in turn, so that the pictures show what they have in common.
    shown = [
        rows[g == at][np.argsort(rank_in_class(y[g == at]), kind="stable")]
        for at in range(len(values))
    ]
    return replace(
        found,
        classes=[labelling.classes[k] for k in classes],
        values=[groups.names[at] for at in values],
        counts=cross_table(y, g).tolist(),
        indices=[some[:_EXAMPLES_SHOWN].tolist() for some in shown],
    )


def restates_label(examples: Examples, name: str, groups: Groups, labelling: Labelling) -> bool:
    """Whether the attribute names classes, gives the label, or is cut from it or into it."""
    values, y = examples.attributes[name][labelling.indices], labelling.labels
    known, named = values != "", groups.is_named[labelling.indices]
    g, keys = groups.numbers[labelling.indices], sort_keys(values)
    if not named.any():
        return False
    if keys is None and {folded(v) for v in values[named]} <= set(map(folded, labelling.classes)):
        return True
    table = cross_table(y[named], g[named])
    if examples.task == "number":
        pure = _cut_share(examples.labels[labelling.indices][named], g[named])
    elif keys is not None:
        pure = _cut_share(keys[known], y[known])
    else:
        pure = 0
    return max(pure, _purity(table)) >= _RESTATED_SHARE


def _purity(table: np.ndarray) -> float:
    """Balanced accuracy of the best rule from value to class."""
    shares = table / table.sum(1, keepdims=True).clip(1)
    return float(shares.max(0).sum() / shares.sum())


def _cut_share(numbers: np.ndarray, groups: np.ndarray) -> float:
    """Balanced accuracy of cutting the numbers into one range for each group."""
    count = len(np.unique(groups))
    tree = DecisionTreeClassifier(max_leaf_nodes=max(2, count), class_weight="balanced")
    ranks = np.unique(numbers, return_inverse=True)[1][:, None]
    return Guesses(groups, tree.fit(ranks, groups).predict(ranks), numbers).score


def _cosine(x: np.ndarray, y: np.ndarray, g: np.ndarray) -> float:
    """How far a value changes an image as its usual class would. Another rater's label does."""
    classes, table = y.max() + 1, cross_table(y, g)
    design = np.concatenate([np.eye(classes)[y], np.eye(g.max() + 1)[g]], axis=1)
    of_class, of_value = np.split(np.linalg.lstsq(design, x, rcond=None)[0], [classes])
    own, implied = of_value[g], ((table / table.sum(0)).T @ of_class)[g]
    own, implied = own - own.mean(0), implied - implied.mean(0)
    return float((own * implied).sum() / (np.linalg.norm(own) * np.linalg.norm(implied) + 1e-12))
