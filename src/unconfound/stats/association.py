"""How far two groupings of the same rows go together, and weights under which they do not."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata

_PERMUTATIONS = 499
_RAKING_ROUNDS = 20
_MOST_WEIGHT = 50  # times an equal share of the class


@dataclass(frozen=True)
class PermutationTest:
    value: float
    by_chance: float  # its mean over the permutations
    p_value: float


def permutation_test(
    statistic: Callable[[np.ndarray], float],
    groups: np.ndarray,
    subjects: np.ndarray,
    strata: np.ndarray | None,
    seed: int,
) -> PermutationTest:
    """Whether `statistic(groups)` is larger than when subjects of a stratum swap their groups."""
    strata = np.zeros_like(groups) if strata is None else strata
    value = statistic(groups)
    null = np.array([statistic(groups[rows]) for rows in _permutations(subjects, strata, seed)])
    return PermutationTest(
        value, float(null.mean()), float(1 + (null >= value).sum()) / (1 + len(null))
    )


def _permutations(subjects: np.ndarray, strata: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """For each row, one of the subject that takes its own subject's place.

    A subject's stratum is that of its first row. Its rows take the other's in random order.
    """
    rng = np.random.default_rng(seed)
    _, first, own, sizes = np.unique(
        subjects, return_index=True, return_inverse=True, return_counts=True
    )
    strata, starts = strata[first], sizes.cumsum() - sizes
    by_subject, by_stratum = np.argsort(own, kind="stable"), np.argsort(strata, kind="stable")
    ranks = by_subject.argsort() - starts[own]
    donors = np.empty_like(first)
    for _ in range(_PERMUTATIONS):
        donors[by_stratum] = np.argsort(strata + rng.random(len(strata)))
        shuffled = np.argsort(own + rng.random(len(own)))
        yield shuffled[starts[donors[own]] + ranks % sizes[donors[own]]]


def cross_table(y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Classes x groups: the number of rows. Both are numbered from 0."""
    shape = y.max() + 1, groups.max() + 1
    return np.bincount(y * shape[1] + groups, minlength=shape[0] * shape[1]).reshape(shape)


def comparable_classes(y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Classes x classes: whether the two meet in a group, directly or through other classes."""
    occurs = (cross_table(y, groups) > 0).astype(np.float32)
    parts = connected_components(occurs @ occurs.T, directed=False)[1]
    return parts[:, None] == parts


def cramers_v_squared(y: np.ndarray, groups: np.ndarray) -> float:
    """From 0 for independence to 1, with the classes weighted equally."""
    table = cross_table(y, groups)
    table = table[table.any(1)][:, table.any(0)]
    shares = table / table.sum(1, keepdims=True)
    return float((shares**2 / shares.sum(0)).sum() - 1) / max(1, min(table.shape) - 1)


def stratified_auc(scores: np.ndarray, strata: np.ndarray) -> Callable[[np.ndarray], float]:
    """The ROC AUC of N x G `scores` for any groups, one against the rest, within the strata."""
    lead = np.zeros(scores.shape)
    for stratum in np.unique(strata):
        rows = strata == stratum
        lead[rows] = rankdata(scores[rows], axis=0) - (rows.sum() + 1) / 2

    def auc(groups: np.ndarray) -> float:
        table = cross_table(strata, groups)
        pairs = (table * (table.sum(1, keepdims=True) - table)).sum()
        return 0.5 + float(lead[np.arange(len(groups)), groups].sum() / max(1, pairs))

    return auc


def raking_weights(y: np.ndarray, groupings: Sequence[np.ndarray]) -> np.ndarray:
    """Weights that sum to 1, under which the classes are equal and have the same mix of groups.

    That is the classes' mean mix. A class cannot be given a group of which it has no row.
    """
    weights = equal = 1 / np.bincount(y)[y]
    numbered = [np.unique(groups, return_inverse=True)[1] for groups in groupings]
    for groups in numbered * _RAKING_ROUNDS:
        cells = y * (groups.max() + 1) + groups
        weights = weights * np.bincount(groups, equal)[groups] / np.bincount(cells, weights)[cells]
        weights = np.minimum(weights / np.bincount(y, weights)[y], _MOST_WEIGHT * equal)
    weights = weights / np.bincount(y, weights)[y]
    return weights / weights.sum()


def goes_against(y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A mask of the rows whose group is rarer in their class than in the classes' mean mix."""
    y, groups = (np.unique(column, return_inverse=True)[1] for column in (y, groups))
    table = cross_table(y, groups)
    shares = table / table.sum(1, keepdims=True)
    return (shares < shares.mean(0))[y, groups]
