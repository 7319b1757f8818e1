"""The sets of exact and near copies, and what is wrong with each."""

from dataclasses import dataclass

import numpy as np

from unconfound.data.images import Images


@dataclass(frozen=True)
class Duplicates:
    """Images that are copies of each other."""

    names: list[str]
    exact: bool
    across_splits: bool
    in_target: bool
    conflicting_labels: bool


def find_duplicates(
    sets: list[Images], owners: np.ndarray, labels: np.ndarray, splits: np.ndarray | None
) -> list[Duplicates]:
    """The sets of copies that include a labelled image.

    `sets` holds the labelled images and perhaps a target, and `owners` their `copy_numbers`.
    """
    images = sets[0]
    order = np.argsort(owners, kind="stable")
    starts = np.flatnonzero(np.diff(owners[order], prepend=-1))
    ends = np.append(starts[1:], len(order))

    found = []
    for start, end in zip(starts[ends - starts > 1], ends[ends - starts > 1], strict=True):
        rows = order[start:end]
        own = rows[rows < len(images)]
        if not len(own):
            continue
        members = [
            (sets[row >= len(images)], row - len(images) * (row >= len(images)))
            for row in rows.tolist()
        ]
        found.append(
            Duplicates(
                names=[source.name(row) for source, row in members],
                exact=len({source.digest(row) for source, row in members}) == 1,
                across_splits=splits is not None and len(set(splits[own])) > 1,
                in_target=len(own) < len(rows),
                conflicting_labels=len({labels[row].tobytes() for row in own}) > 1,
            )
        )
    return found
