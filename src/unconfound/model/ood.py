"""Which images are unlike those that a model was trained on. Using the rule needs only NumPy.

The training images are summed up as a mixture of Gaussians with one covariance. An image is
*unfamiliar* if its Mahalanobis distance to the nearest of them is more than that of 99% of the
images from the training data's own source (after Lee et al., 2018).
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from unconfound.stats.gaussian import ClassGaussians, clusters, distinct_rows
from unconfound.stats.neighbours import nearest

FALSE_ALARMS = 0.01
_FOLDS = 5
_RIDGE = 1.0  # on the covariance's diagonal, as a share of the mean variance
_NEIGHBOURS_IN_FORMAT_2 = 3


@dataclass(frozen=True, eq=False)
class Familiarity:
    """The vectors are those of `Model.familiarity_vectors`.

    Format 2 has no `scale` and `axes`. Its `known` are training images' own vectors, and its
    distance is the mean Euclidean one to the three nearest.
    """

    known: np.ndarray  # the means of the Gaussians
    threshold: float
    usual: float  # the median distance of images from the training data's source
    scale: np.ndarray | None = None  # with `axes`, the Gaussians' `whitening`
    axes: np.ndarray | None = None

    @classmethod
    def fit(cls, training: np.ndarray, held_out: np.ndarray | None = None) -> "Familiarity | None":
        """None if the rows are too few, or not finite."""
        training = training[distinct_rows(training)]  # Copies would vouch for each other.
        if (mixture := _mixture(training)) is None:
            return None
        # Rows lie nearer to a mixture that was fitted to them than new ones will.
        usual = [np.empty(0) if held_out is None else mixture.distances(held_out).min(1)]
        folds = np.arange(len(training)) % _FOLDS
        for fold in range(_FOLDS):
            if others := _mixture(training[folds != fold]):
                usual.append(others.distances(training[folds == fold]).min(1))
        if not len(distances := np.concatenate(usual)):
            return None
        threshold = np.quantile(distances, 1 - FALSE_ALARMS, method="higher")
        return cls(mixture.means, float(threshold), float(np.median(distances)), *mixture.whitening)

    @property
    def holds_rows(self) -> bool:
        return self.scale is None

    @property
    def neighbours(self) -> int:
        return min(_NEIGHBOURS_IN_FORMAT_2, len(self.known) - 1) if self.holds_rows else 1

    def distances(self, vectors: np.ndarray) -> np.ndarray:
        known = self.known.astype(np.float64)
        rows, known = vectors - known.mean(0), known - known.mean(0)
        if self.scale is not None and self.axes is not None:
            scaled = rows * self.scale, known * self.scale
            rows, known = (z - z @ self.axes.T @ self.axes for z in scaled)
        squares = np.square(rows).sum(1)[:, None] - 2 * rows @ known.T + np.square(known).sum(1)
        return np.sqrt(np.sort(squares)[:, : self.neighbours].clip(0)).mean(1)

    def unfamiliar(self, vectors: np.ndarray) -> np.ndarray:
        """One flag for each row."""
        return ~(self.distances(vectors) <= self.threshold)  # NaN is unfamiliar too.

    def to_arrays(self) -> dict[str, np.ndarray]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: np.atleast_1d(value) for name, value in values.items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Familiarity | None":
        """None if `to_arrays` wrote nothing there, as in a model of format 1."""
        if "known" not in arrays:
            return None
        known, threshold = arrays["known"], arrays["threshold"].item()
        if "scale" not in arrays:
            usual = np.median(nearest(None, known, _NEIGHBOURS_IN_FORMAT_2)[1].mean(1))
            return cls(known, threshold, float(usual))
        return cls(known, threshold, arrays["usual"].item(), arrays["scale"], arrays["axes"])


def _mixture(vectors: np.ndarray) -> ClassGaussians | None:
    """Without the ridge, a unit that is hardly ever active would decide the distance."""
    if (mixture := ClassGaussians.fit(vectors, clusters(vectors))) is None:
        return None
    return replace(mixture, variances=mixture.variances + _RIDGE * vectors.var(0).mean())
