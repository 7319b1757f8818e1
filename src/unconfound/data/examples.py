"""Labelled inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from unconfound.data.images import Indices, Inputs, take
from unconfound.data.names import NO_GROUP
from unconfound.data.sources import join


@dataclass(frozen=True)
class Examples:
    """Labels, groups, splits and subjects are arrays of text, with one entry for each input."""

    inputs: Inputs
    labels: np.ndarray
    groups: np.ndarray | None = None
    splits: np.ndarray | None = None  # "train", "val" or "test"
    subjects: np.ndarray | None = None  # such as a patient; empty where it is not known
    copies: np.ndarray | None = None  # a number that copies share, once they have been looked for
    # What else is recorded about each input, as text by name; empty where it is not known.
    attributes: Mapping[str, np.ndarray] = field(default_factory=dict)
    # With "number" the labels are floats, and with "labels" N x L of 1, 0 and NaN for unknown.
    task: str = "classes"
    label_names: tuple[str, ...] = ()  # the L names, or the number's heading

    def __len__(self) -> int:
        return len(self.labels)

    def with_label_names(self, names: Sequence[str]) -> "Examples":
        """Several labels, in these columns. One that is never named is absent."""
        own = dict(zip(self.label_names, self.labels.T, strict=True))
        columns = [own.get(name, np.zeros(len(self), np.float32)) for name in names]
        return replace(self, labels=np.stack(columns, axis=1), label_names=tuple(names))

    def subset(self, indices: Indices) -> "Examples":
        rows = np.asarray(indices, dtype=np.int64)
        optional = (self.groups, self.splits, self.subjects, self.copies)
        groups, splits, subjects, copies = (
            None if column is None else column[rows] for column in optional
        )
        attributes = {name: column[rows] for name, column in self.attributes.items()}
        inputs, labels = take(self.inputs, rows), self.labels[rows]
        part = Examples(inputs, labels, groups, splits, subjects, copies, attributes)
        return replace(part, task=self.task, label_names=self.label_names)


def join_examples(parts: Sequence[Examples]) -> Examples:
    """The parts' rows in order, with the groups, subjects and attributes that the first has."""

    def joined(columns: list[np.ndarray | None], unknown: str = "") -> np.ndarray:
        pairs = zip(parts, columns, strict=True)
        return np.concatenate(
            [np.full(len(part), unknown) if column is None else column for part, column in pairs]
        )

    first = parts[0]
    return Examples(
        join([part.inputs for part in parts]),
        np.concatenate([part.labels for part in parts]),
        groups=None if first.groups is None else joined([p.groups for p in parts], NO_GROUP),
        subjects=None if first.subjects is None else joined([part.subjects for part in parts]),
        attributes={
            name: joined([part.attributes.get(name) for part in parts]) for name in first.attributes
        },
        task=first.task,
        label_names=first.label_names,
    )
