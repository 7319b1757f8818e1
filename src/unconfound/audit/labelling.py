"""Any task's labels as classes, which is how the audit scores them."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from unconfound.data.attributes import span
from unconfound.data.examples import Examples
from unconfound.data.splits import class_names, encode
from unconfound.errors import UnconfoundError
from unconfound.stats.folds import balanced_rows, quantile_bins

MOST_LABELS = 30  # the commonest
_BANDS = 3
_FEWEST_PER_CLASS = 4
_MOST_SCORED = 5000
_SCORED_PER_CLASS = 12  # with many classes, the sample grows to give each this many
_LEAST_CORRELATION = 0.8


@dataclass(frozen=True, eq=False)
class Labelling:
    """Some rows of the examples, in classes: their own, a number's bands, or one label's two."""

    indices: np.ndarray
    labels: np.ndarray
    clusters: np.ndarray
    classes: list[str]
    name: str | None = None  # of the one label among several

    def __getitem__(self, places: np.ndarray) -> "Labelling":
        columns = (column[places] for column in (self.indices, self.labels, self.clusters))
        return Labelling(next(columns), next(columns), next(columns), self.classes, self.name)

    @property
    def can_be_scored(self) -> bool:
        return min(len(np.unique(self.labels)), len(np.unique(self.clusters))) > 1

    def class_of(self, row: int) -> str:
        return self.classes[self.labels[self.indices == row][0]]

    def sample(self, copies: np.ndarray, seed: int, subjects_once: bool) -> "Labelling":
        """A balanced sample in which copies count once, and perhaps a subject with one label."""
        rows, labels = np.sort(np.unique(copies[self.indices], return_index=True)[1]), self.labels
        if subjects_once:
            _, first, own = np.unique(self.clusters[rows], return_index=True, return_inverse=True)
            is_mixed = np.bincount(own, labels[rows] != labels[rows][first][own]) > 0
            rows = np.union1d(rows[first], rows[is_mixed[own]])
        sizes = np.bincount(labels[rows], minlength=len(self.classes))
        rows = rows[sizes[labels[rows]] >= _FEWEST_PER_CLASS]
        limit = max(_MOST_SCORED, _SCORED_PER_CLASS * len(sizes))
        return self[rows[balanced_rows(labels[rows], limit, np.random.default_rng(seed))]]


def labellings(examples: Examples, clusters: np.ndarray) -> list[Labelling]:
    """One for classes or a number, and one for each of several labels. Each has all known rows."""
    y, rows, found = examples.labels, np.arange(len(examples)), []
    if examples.task == "labels":
        for column in np.sort(np.argsort(-(y == 1).sum(0), kind="stable")[:MOST_LABELS]):
            name, known = examples.label_names[column], rows[~np.isnan(y[:, column])]
            labels = y[known, column].astype(np.int64)
            found.append(Labelling(known, labels, clusters[known], [f"no {name}", name], name))
    elif examples.task == "number":
        bands, texts = quantile_bins(y, _BANDS), np.char.mod("%.4g", y)
        names = [span(texts[bands == band], y[bands == band]) for band in np.unique(bands)]
        found.append(Labelling(rows, bands, clusters, names))
    elif len(y):
        names = list(class_names(y))
        found.append(Labelling(rows, encode(y, names), clusters, names))
    if not (found := [one for one in found if len(np.unique(one.labels)) > 1]):
        raise UnconfoundError("An audit needs images of at least two classes. Check the labels.")
    return found


@dataclass(frozen=True)
class LabelPair:
    """Two labels that nearly always come together, so a model may take one for the other."""

    labels: list[str]
    together: int  # images
    apart: int


def label_pairs(labellings: list[Labelling]) -> list[LabelPair]:
    found = []
    for first, second in combinations(labellings, 2):
        _, *places = np.intersect1d(first.indices, second.indices, return_indices=True)
        a, b = first.labels[places[0]], second.labels[places[1]]
        together, apart = int((a & b).sum()), int((a ^ b).sum())
        is_enough = min(together, len(a) - together - apart) >= _FEWEST_PER_CLASS
        if is_enough and np.corrcoef(a, b)[0, 1] >= _LEAST_CORRELATION:
            found.append(LabelPair([str(first.name), str(second.name)], together, apart))
    return found
