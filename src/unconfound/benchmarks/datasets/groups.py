"""Scores over class x group cells."""

import numpy as np

from unconfound.data.examples import Examples


def cell_accuracies(right: np.ndarray, test: Examples) -> dict[tuple[str, str], float]:
    assert test.groups is not None
    cells = sorted(set(zip(test.labels.tolist(), test.groups.tolist(), strict=True)))
    return {
        (label, group): float(right[(test.labels == label) & (test.groups == group)].mean())
        for label, group in cells
    }
