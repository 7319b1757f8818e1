"""Labelled inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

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
    masks: np.ndarray | None = None  # N x H x W bytes, white on the object; black if there is none

    def __len__(self) -> int:
        return len(self.labels)

    def with_label_names(self, names: Sequence[str]) -> "Examples":
        """Several labels, in these columns. One that is never named is absent."""
        own = dict(zip(self.label_names, self.labels.T, strict=True))
        columns = [own.get(name, np.zeros(len(self), np.float32)) for name in names]
        return replace(self, labels=np.stack(columns, axis=1), label_names=tuple(names))

    def subset(self, indices: Indices) -> "Examples":
        rows = np.asarray(indices, dtype=np.int64)
        arrays: dict[str, Any] = {
            name: own[rows] for name, own in vars(self).items() if isinstance(own, np.ndarray)
        }
        arrays["inputs"] = take(self.inputs, rows)
        arrays["attributes"] = {name: column[rows] for name, column in self.attributes.items()}
        return replace(self, **arrays)


def join_examples(parts: Sequence[Examples]) -> Examples:
    """The parts' rows in order, with those optional columns that the first part has."""

    def joined(columns: list[np.ndarray | None], unknown: Any = "") -> Any:
        if columns[0] is None:
            return None
        blanks = (np.full((len(part), *columns[0].shape[1:]), unknown) for part in parts)
        pairs = zip(columns, blanks, strict=True)
        return np.concatenate([blank if column is None else column for column, blank in pairs])

    first = parts[0]
    return Examples(
        join([part.inputs for part in parts]),
        np.concatenate([part.labels for part in parts]),
        groups=joined([part.groups for part in parts], NO_GROUP),
        subjects=joined([part.subjects for part in parts]),
        attributes={
            name: joined([part.attributes.get(name) for part in parts]) for name in first.attributes
        },
        task=first.task,
        label_names=first.label_names,
        masks=joined([part.masks for part in parts], np.uint8(0)),
    )
