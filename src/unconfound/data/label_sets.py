"""An image's several labels as the one text that `Examples.labels` holds for it.

`["a", "b"]` has those two and no other. `{"a": 1, "b": 0}` says nothing of any other label.
"""

import json
from collections.abc import Iterable, Mapping, Sequence

import numpy as np


def write_label_set(labels: Iterable[str] | Mapping[str, bool]) -> str:
    """From the names that are present, or from each known label to whether it is."""
    if isinstance(labels, Mapping):
        return json.dumps({name: int(labels[name]) for name in sorted(labels)}, ensure_ascii=False)
    return json.dumps(sorted(set(labels)), ensure_ascii=False)


def names_in_sets(texts: Iterable[str]) -> set[str]:
    return {name for text in set(texts) for name in json.loads(text)}


def label_matrix(texts: Sequence[str] | np.ndarray, names: Sequence[str]) -> np.ndarray:
    """N x names, of 1, 0 and NaN for unknown."""

    def row(labels: list[str] | dict[str, int]) -> list[float]:
        if isinstance(labels, dict):
            return [labels.get(name, np.nan) for name in names]
        return [name in labels for name in names]

    distinct, inverse = np.unique(texts, return_inverse=True)
    rows = np.array([row(json.loads(text)) for text in distinct], np.float32)
    return rows.reshape(len(distinct), len(names))[inverse]
