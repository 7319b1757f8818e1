"""One Gaussian for each class, with a shared covariance: a summary of rows that holds none of them.

    x | class k  ~  N(means[k], factors' factors + diag(variances))

Using one needs only NumPy.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

FEWEST_ROWS = 3  # The mean of one row is that row, and the mean of two gives either from the other.
_ROWS_FOR_A_CLUSTER, _FEWEST_IN_A_CLUSTER, _MOST_CLUSTERS = 16, 8, 64
_MOST_FACTORS = 128
_LEAST_VARIANCE = 0.01  # on the diagonal, as a share of the column's variance


@dataclass(frozen=True, eq=False)
class ClassGaussians:
    counts: np.ndarray  # classes: the distinct rows that it was fitted to
    means: np.ndarray  # classes x d; a class of under FEWEST_ROWS has the mean of all rows
    factors: np.ndarray  # rank x d
    variances: np.ndarray  # d

    def __post_init__(self) -> None:
        shapes = self.means.shape, self.factors.shape[1:]
        if shapes != (self.counts.shape + self.variances.shape, self.variances.shape):
            raise ValueError("the shapes of its statistics do not fit")

    @classmethod
    def fit(
        cls, x: np.ndarray, labels: np.ndarray | None = None, n_classes: int = 1
    ) -> "ClassGaussians | None":
        """`labels` are class numbers. None unless FEWEST_ROWS rows differ and all are finite."""
        from sklearn.utils.extmath import randomized_svd

        distinct = distinct_rows(x)
        if len(distinct) < FEWEST_ROWS or not np.isfinite(x).all():
            return None
        x = x[distinct].astype(np.float32)
        labels = np.zeros(len(x), int) if labels is None else labels[distinct]
        counts = np.bincount(labels, minlength=n_classes)
        means = np.tile(x.mean(0, np.float64), (len(counts), 1)).astype(np.float32)
        for label in np.flatnonzero(counts >= FEWEST_ROWS):
            means[label] = x[labels == label].mean(0, np.float64)

        residuals = x - means[labels]
        freedom = len(x) - max(1, int((counts >= FEWEST_ROWS).sum()))
        scale = np.linalg.norm(residuals, axis=0) / freedom**0.5
        varies = scale > 1e-6 * np.abs(means).max(0)
        scale[~varies] = np.median(scale[varies]) if varies.any() else 1
        rank = min(most_factors(len(x)), _MOST_FACTORS, x.shape[1])
        factors = np.empty((0, x.shape[1]), np.float32)
        if rank:
            _, lengths, axes = randomized_svd(
                _clipped(residuals / scale), rank, n_iter=2, random_state=0
            )
            factors = lengths[:, None] * axes / freedom**0.5
        variances = np.maximum(varies - np.square(factors).sum(0), _LEAST_VARIANCE)
        return cls(counts, means, factors * scale, variances * scale**2)

    def covariance(self) -> np.ndarray:
        """d x d, within a class."""
        factors = self.factors.astype(np.float64)
        return factors.T @ factors + np.diag(self.variances)

    def total_variances(self) -> np.ndarray:
        """d: of each column, with the classes in even shares."""
        return self.variances + np.square(self.factors).sum(0) + self.means.var(0)

    def sample(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One new row for each class number."""
        shared = rng.standard_normal((len(labels), len(self.factors))) @ self.factors
        own = rng.standard_normal((len(labels), len(self.variances))) * np.sqrt(self.variances)
        return (self.means[labels] + shared + own).astype(np.float32)

    @cached_property
    def whitening(self) -> tuple[np.ndarray, np.ndarray]:
        """`scale` and `axes`. With z = x * scale, z - z @ axes.T @ axes has covariance I."""
        scale = self.variances**-0.5
        _, lengths, axes = np.linalg.svd(self.factors * scale, full_matrices=False)
        return scale, np.sqrt(1 - (1 + lengths[:, None] ** 2) ** -0.5) * axes

    def whiten(self, x: np.ndarray) -> np.ndarray:
        scale, axes = self.whitening
        z = x * scale
        return z - z @ axes.T @ axes

    def distances(self, x: np.ndarray) -> np.ndarray:
        """N x classes: the Mahalanobis distance from each mean."""
        centre = self.means.mean(0)
        z, means = self.whiten(x - centre), self.whiten(self.means - centre)
        squares = np.square(z).sum(1, keepdims=True) - 2 * z @ means.T + np.square(means).sum(1)
        return np.sqrt(squares.clip(0))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ClassGaussians":
        return cls(*(arrays[field.name] for field in fields(cls)))


def most_factors(rows: int) -> int:
    """How many principal axes may be kept. With one for each row, they would span the rows."""
    return rows // 4


def distinct_rows(x: np.ndarray) -> list[int]:
    return list({row.tobytes(): number for number, row in enumerate(x)}.values())


def clusters(x: np.ndarray) -> np.ndarray:
    """A number for each row, by k-means, where no class says how to divide them.

    A cluster so small that its mean would be near one row joins the others.
    """
    from sklearn.cluster import KMeans

    distinct = x[distinct_rows(x)]
    count = min(len(distinct) // _ROWS_FOR_A_CLUSTER, _MOST_CLUSTERS)
    if count < 2 or not np.isfinite(x).all():
        return np.zeros(len(x), int)
    with warnings.catch_warnings(action="ignore"):  # Near copies can leave a cluster empty.
        found = KMeans(count, n_init=1, max_iter=20, random_state=0).fit(distinct)
    is_large = np.bincount(found.labels_, minlength=count) >= _FEWEST_IN_A_CLUSTER
    return found.transform(x)[:, is_large].argmin(1)


def synthetic(x: np.ndarray) -> np.ndarray:
    """As many rows, drawn from a mixture of Gaussians that is fitted to them."""
    labels = clusters(x)
    if (mixture := ClassGaussians.fit(x, labels)) is None:  # Any summary would be the rows.
        return np.zeros_like(x)
    return mixture.sample(labels, np.random.default_rng(0))


def _clipped(rows: np.ndarray) -> np.ndarray:
    """No row longer than the median, at the same total size. An outlier would be a factor."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
    clipped = np.minimum(lengths, np.median(lengths))
    return rows * (clipped / lengths) * (np.linalg.norm(lengths) / np.linalg.norm(clipped))
