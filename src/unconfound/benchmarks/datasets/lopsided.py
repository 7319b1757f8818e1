"""Targets whose class shares are far from those of training."""

from collections import Counter

import numpy as np

from unconfound.benchmarks.datasets.arrays import fixed_rng
from unconfound.data.examples import Examples
from unconfound.stats.folds import rank_in_class

_SKEW = 10


def skewed(examples: Examples) -> Examples:
    """Every second class has a tenth as many images as the others."""
    shuffled = examples.subset(fixed_rng("skew").permutation(len(examples)))
    counts = Counter(shuffled.labels)
    common = sorted(counts)[::2]
    many = min(counts[label] for label in common)
    limits = np.where(np.isin(shuffled.labels, common), many, max(1, many // _SKEW))
    return shuffled.subset(np.flatnonzero(rank_in_class(shuffled.labels) < limits))


def with_absent_classes(examples: Examples) -> Examples:
    """Only the classes that `skewed` makes rare."""
    return examples.subset(
        np.flatnonzero(np.isin(examples.labels, np.unique(examples.labels)[1::2]))
    )
