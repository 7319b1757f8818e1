"""Which images are unlike those that a model was trained on. This module needs only NumPy.

An image is *unfamiliar* if its mean distance to the three nearest training images is more than
that of 99% of the images from the training data's own source (Sun et al., 2022).
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from unconfound.stats.neighbours import nearest

NEIGHBOURS = 3
FALSE_ALARMS = 0.01
_MOST_VECTORS = 2000
_MOST_VALUES = 1_000_000


@dataclass(frozen=True, eq=False)
class Familiarity:
    """The vectors are those of `Model.familiarity_vectors`."""

    known: np.ndarray  # float16, one row for each of some training images
    threshold: float

    @classmethod
    def fit(
        cls,
        training: np.ndarray,
        held_out: np.ndarray | None = None,
        false_alarms: float = FALSE_ALARMS,
    ) -> "Familiarity | None":
        """Keep the first rows of `training`. None unless they are finite, and two differ."""
        room = min(_MOST_VECTORS, max(2, _MOST_VALUES // training.shape[1]))
        # Copies of one image would vouch for each other.
        known = np.unique(training[:room].astype(np.float16), axis=0)
        if len(known) < 2 or not np.isfinite(known).all():
            return None
        usual = [_distances(known, known, skip=1), _distances(training[room:], known)]
        if held_out is not None:
            usual.append(_distances(held_out, known))
        threshold = np.quantile(np.concatenate(usual), 1 - false_alarms, method="higher")
        return cls(known, float(threshold))

    def distances(self, vectors: np.ndarray) -> np.ndarray:
        return _distances(vectors, self.known)

    def unfamiliar(self, vectors: np.ndarray) -> np.ndarray:
        """One flag for each row."""
        return ~(self.distances(vectors) <= self.threshold)  # NaN is unfamiliar too.

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"known": self.known, "threshold": np.array([self.threshold])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Familiarity | None":
        """None if `to_arrays` wrote nothing there, as in a model of format 1."""
        if "known" not in arrays:
            return None
        return cls(arrays["known"], float(arrays["threshold"][0]))


def _distances(vectors: np.ndarray, known: np.ndarray, skip: int = 0) -> np.ndarray:
    """The mean distance to the nearest rows of `known`, after the `skip` nearest."""
    count = skip + min(NEIGHBOURS, len(known) - 1)
    return nearest(vectors, known.astype(np.float64), count)[1][:, skip:].mean(1)
