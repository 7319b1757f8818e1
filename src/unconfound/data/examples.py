"""Labelled inputs."""

from dataclasses import dataclass

import numpy as np

from unconfound.data.images import Indices, Inputs, take


@dataclass(frozen=True)
class Examples:
    """Labels, groups and splits are arrays of text, with one entry for each input."""

    inputs: Inputs
    labels: np.ndarray
    groups: np.ndarray | None = None
    splits: np.ndarray | None = None  # "train", "val" or "test"

    def __len__(self) -> int:
        return len(self.labels)

    def subset(self, indices: Indices) -> "Examples":
        rows = np.asarray(indices, dtype=np.int64)
        return Examples(
            take(self.inputs, rows),
            self.labels[rows],
            None if self.groups is None else self.groups[rows],
            None if self.splits is None else self.splits[rows],
        )
