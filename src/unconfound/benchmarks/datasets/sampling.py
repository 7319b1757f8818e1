"""Fixed choices of images, such as targets with other class shares than in training."""

from collections import Counter
from dataclasses import replace

import numpy as np

from unconfound.data.examples import Examples
from unconfound.stats.folds import rank_in_class
from unconfound.training.devices import derive_seed

_SKEW = 10


def fixed_rng(*purpose: object) -> np.random.Generator:
    """The same draws in every process and for every seed."""
    return np.random.default_rng(derive_seed(*purpose))


def first_rows(labels: np.ndarray, count: int | None) -> np.ndarray:
    """The first rows of each class in turn, up to `count` in all."""
    return np.sort(np.argsort(rank_in_class(labels), kind="stable")[:count])


def shuffled_part(examples: Examples, start: int, stop: int | None) -> Examples:
    """Those at these places of one fixed shuffle, without their groups."""
    rows = fixed_rng("trust").permutation(len(examples))[start:stop]
    return replace(examples.subset(np.sort(rows)), groups=None)


def of_each_cell(examples: Examples, most: int | None) -> Examples:
    """At most so many images of each pair of a class and a group."""
    if examples.groups is None:
        return examples
    cells, rng = np.char.add(examples.labels, examples.groups), np.random.default_rng(0)
    rows = [rng.permutation(np.flatnonzero(cells == cell))[:most] for cell in np.unique(cells)]
    return examples.subset(np.sort(np.concatenate(rows)))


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
