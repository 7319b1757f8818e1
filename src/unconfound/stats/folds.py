"""Dividing rows into folds, held-out sets and balanced samples.

`y` holds classes (integers or text), a number (floats), or several labels (N x L, 1 where a label
is present). A *cluster* is a set of rows that must stay together, such as one subject's images.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

_MOST_BINS = 10
_ROWS_PER_BIN = 20
_GOLDEN_RATIO_IN_32_BITS = 2654435769


def strata(y: np.ndarray) -> np.ndarray:
    """Each row's stratum, from 0: its class, its number's quantile, or its rarest label."""
    if y.ndim == 2:
        present = y == 1
        rarest = np.where(present, present.sum(0), np.inf).argmin(1)
        y = np.where(present.any(1), rarest, -1)
    elif y.dtype.kind == "f":
        y = quantile_bins(y, int(np.clip(len(y) // _ROWS_PER_BIN, 2, _MOST_BINS)))
    return _from_zero(y)


def quantile_bins(values: np.ndarray, count: int) -> np.ndarray:
    """Each value's bin, from 0, among at most `count` of about equal size. Ties share a bin."""
    _, inverse, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if len(sizes) <= count:
        return inverse
    middles = (sizes.cumsum() - sizes / 2) / len(values)
    return _from_zero((middles * count).astype(np.int64))[inverse]


def fold_numbers(y: np.ndarray, clusters: np.ndarray | None, k: int, seed: int) -> np.ndarray:
    """Each row's fold, from 0 to k - 1, stratified by `y`. A cluster is never divided.

    With fewer than k clusters some folds are empty, and a class that is one cluster lies in one
    fold. scikit-learn's StratifiedGroupKFold refuses such small data.
    """
    labels, rng = strata(y), np.random.default_rng(seed)
    if clusters is None or len(np.unique(clusters)) == len(labels):
        return np.lexsort((rng.permutation(len(labels)), labels)).argsort() % k
    clusters = _from_zero(clusters)
    members = _Members(labels, clusters)
    shuffled = rng.permutation(len(members.sizes))
    filled, totals = np.zeros((k, labels.max() + 1), dtype=np.int64), np.zeros(k, dtype=np.int64)
    folds = np.empty(len(shuffled), dtype=np.int64)
    # Largest first, each to the fold that has least of its classes, and then least in all.
    for cluster in shuffled[np.argsort(-members.sizes[shuffled], kind="stable")]:
        classes, counts = members.of(cluster)
        fold = folds[cluster] = np.lexsort((totals, filled[:, classes] @ counts))[0]
        filled[fold, classes] += counts
        totals[fold] += members.sizes[cluster]
    return folds[clusters]


def fold_rows(folds: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each fold, the rows outside it and the rows in it."""
    for fold in np.unique(folds):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def held_out_rows(
    y: np.ndarray,
    clusters: np.ndarray | None,
    fraction: float,
    seed: int,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """A mask of validation rows, stratified by `y` and by group within each stratum.

    A cluster is held out whole or not at all, and every stratum keeps some rows for training.
    """
    labels = strata(y)
    sizes = np.bincount(labels)
    clusters = _from_zero(np.arange(len(labels)) if clusters is None else clusters)
    members = _Members(labels, clusters)
    wanted = np.minimum((fraction * sizes + 0.5).astype(np.int64), sizes - 1)
    wanted = np.maximum(wanted, wanted.any() & (sizes > 2))  # A rare class is validated too.
    taken, is_held = np.zeros_like(sizes), np.zeros(len(members.sizes), dtype=bool)

    def hold(cluster: int, only_if_nearer: bool) -> None:
        classes, counts = members.of(cluster)
        nearer = counts @ (counts + 2 * (taken - wanted)[classes]) < 0  # in squared distance
        leaves_some = (taken[classes] + counts < sizes[classes]).all()
        if not is_held[cluster] and leaves_some and (nearer or not only_if_nearer):
            is_held[cluster] = True
            taken[classes] += counts

    by_class = _by_value(np.random.default_rng(seed).permutation(len(labels)), labels)
    for label, rows in enumerate(by_class):
        if groups is not None:
            rows = _interleaved(_by_value(rows, groups))
        for cluster in dict.fromkeys(clusters[rows].tolist()):
            if taken[label] >= wanted[label]:
                break
            hold(cluster, only_if_nearer=True)
    # Where every cluster is far larger than the share, the smallest is better than none.
    for label, rows in enumerate(by_class):
        if wanted[label] and not taken[label]:
            hold(clusters[rows[members.sizes[clusters[rows]].argmin()]], only_if_nearer=False)
    return is_held[clusters]


def held_out_by_index(index: Any, fraction: float) -> Any:
    """Whether each row is held out, for a loss that sees only its batch's row numbers.

    Such rows are spread evenly over any run or period of the training set's order.
    """
    return (index + 1) * _GOLDEN_RATIO_IN_32_BITS % 2**32 < int(fraction * 2**32)


def rank_in_class(labels: np.ndarray) -> np.ndarray:
    """For each row, how many earlier rows share its label."""
    order = np.argsort(labels, kind="stable")
    ranks = np.empty(len(labels), dtype=np.int64)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def balanced_rows(labels: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """At most `limit` rows, taken from the classes in turn, so any prefix is balanced too."""
    shuffled = rng.permutation(len(labels))
    return shuffled[np.argsort(rank_in_class(labels[shuffled]), kind="stable")[:limit]]


class _Members:
    """How many rows of each class a cluster has. Classes and clusters are numbered from 0."""

    def __init__(self, labels: np.ndarray, clusters: np.ndarray) -> None:
        self.sizes = np.bincount(clusters)
        width = labels.max() + 1
        pairs, self._counts = np.unique(clusters * width + labels, return_counts=True)
        self._classes = pairs % width
        self._starts = np.searchsorted(pairs // width, np.arange(len(self.sizes) + 1))

    def of(self, cluster: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(self._starts[cluster], self._starts[cluster + 1])
        return self._classes[span], self._counts[span]


def _from_zero(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _by_value(rows: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    """`rows` divided by their value, each part in the order given."""
    ordered = rows[np.argsort(values[rows], kind="stable")]
    _, starts = np.unique(values[ordered], return_index=True)
    return np.split(ordered, starts[1:])


def _interleaved(groups: list[np.ndarray]) -> np.ndarray:
    """An order whose every beginning has the groups in proportion, and empties none needlessly."""
    turns = [(np.arange(len(rows)) + 0.5) / len(rows) for rows in groups]
    for turn in turns:
        turn[-1:] += 1
    return np.concatenate(groups)[np.argsort(np.concatenate(turns), kind="stable")]
