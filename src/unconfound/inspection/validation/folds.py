"""The outer folds: one for each value of an attribute, or stratified at random."""

from dataclasses import dataclass

import numpy as np

from unconfound.data.attributes import UNKNOWN, rows_by_value
from unconfound.data.examples import Examples
from unconfound.errors import UnconfoundError
from unconfound.stats.folds import fold_numbers, fold_rows

MOST_FOLDS = 50
_MOST_VALUES_REPORTED = 12


@dataclass(frozen=True, eq=False)
class OuterFold:
    """No cluster has rows on both sides."""

    held_out: str | int  # the attribute's value, or the fold's number
    train: np.ndarray
    test: np.ndarray


def random_folds(
    rows: np.ndarray, y: np.ndarray, clusters: np.ndarray, count: int, seed: int
) -> list[OuterFold]:
    """Folds of these `rows` of `y` and `clusters`."""
    if not 2 <= count <= MOST_FOLDS:
        raise UnconfoundError(f"--folds must be from 2 to {MOST_FOLDS}, not {count}.")
    if (independent := len(np.unique(clusters[rows]))) < count:
        raise UnconfoundError(
            f"{count} folds need as many subjects or unrelated images, and the data has "
            f"{independent}. Add images of other subjects, or give fewer --folds."
        )
    parts = fold_rows(fold_numbers(y[rows], clusters[rows], count, seed))
    return [
        OuterFold(number, rows[train], rows[test]) for number, (train, test) in enumerate(parts, 1)
    ]


def attribute_folds(examples: Examples, name: str, clusters: np.ndarray) -> list[OuterFold]:
    """An image with no value is in no fold, since it may come from the site that is held out."""
    parts = rows_by_value(examples.attributes[name])
    parts.pop(UNKNOWN, None)
    if not 2 <= len(parts) <= MOST_FOLDS:
        values = (
            f"only the value '{next(iter(parts))}'" if len(parts) == 1 else f"{len(parts)} values"
        )
        raise UnconfoundError(
            f"'{name}' has {values}, and holding out each in turn takes from 2 to {MOST_FOLDS}. "
            "Name another attribute with --hold-out, or give --folds."
        )
    known = np.sort(np.concatenate(list(parts.values())))
    return [
        OuterFold(value, known[~np.isin(clusters[known], clusters[test])], test)
        for value, test in parts.items()
    ]


def reportable_attributes(examples: Examples, clusters: np.ndarray) -> list[str]:
    """Those that make a short table. Values that few subjects share may identify them."""
    most = len(np.unique(clusters)) / 3
    return [
        name
        for name, values in examples.attributes.items()
        if len(np.unique(values)) <= most
        and 2 <= len(rows_by_value(values)) <= _MOST_VALUES_REPORTED
    ]
