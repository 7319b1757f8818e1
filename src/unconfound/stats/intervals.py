"""95% intervals in which the subject, not the image, is the unit that was sampled.

An image's *influence* on a score is how fast the score moves with that image's weight. Summed
within subjects, the squares of the influences give the variance that resampling whole subjects
would give, with no random draws: the infinitesimal jackknife.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

Z_95 = NormalDist().inv_cdf(0.975)
# A few mistakes cannot show that a subject's images err independently. So this much of one more
# subject is imagined, whose images all agree.
_IMAGINED_SUBJECT = 0.03

Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Interval


def wilson(p: float, n: float, z: float = Z_95) -> Interval:
    """Wilson's interval for a share, which stays honest for few images and near 0 or 1."""
    centre = (p + z**2 / (2 * n)) / (1 + z**2 / n)
    reach = z * math.sqrt(p * (1 - p) / n + (z / (2 * n)) ** 2) / (1 + z**2 / n)
    return 0.0 if p == 0 else centre - reach, 1.0 if p == 1 else centre + reach


def design_effect(influence: np.ndarray, subjects: np.ndarray | None) -> float:
    """How many times a score's variance exceeds what as many independent images would give.

    Any multiple of the influences will do, and for a mean so will the values themselves. With few
    subjects the result is raised, so that a normal interval becomes Student's.
    """
    if subjects is None:
        return 1.0
    _, numbers, sizes = np.unique(subjects, return_inverse=True, return_counts=True)
    count, centred = len(sizes), influence - influence.mean()
    if count in (1, len(subjects)):
        return len(subjects) / count
    from scipy.special import stdtrit

    size = float(sizes @ sizes / sizes.sum())  # of a random image's subject
    imagined = _IMAGINED_SUBJECT * size * (float(np.ptp(centred)) ** 2 or 1)
    between = np.square(np.bincount(numbers, centred)).sum() * count / (count - 1)
    effect = (between + imagined * size) / (centred @ centred + imagined)
    widened = effect * (stdtrit(count - 1, 0.975) / Z_95) ** 2
    return float(np.clip(widened, 1, size))


def variance(influence: np.ndarray, subjects: np.ndarray | None) -> float:
    return float(influence @ influence) * design_effect(influence, subjects)


def bounded(
    value: float, influence: np.ndarray, subjects: np.ndarray | None, most: float
) -> Estimate:
    """For a score from 0 to 1: Wilson's interval for a share with the same variance.

    That share is of `most` images at most, so that a perfect score still has a width.
    """
    spread = float(influence @ influence)
    count = min(most, value * (1 - value) / spread) if spread and 0 < value < 1 else most
    return Estimate(value, wilson(value, count / design_effect(influence, subjects)))


def positive(value: float, influence: np.ndarray, subjects: np.ndarray | None) -> Estimate:
    """For a score from 0 up, such as an error: a normal interval for its logarithm."""
    reach = Z_95 * math.sqrt(variance(influence, subjects)) / value if value else 0.0
    return Estimate(value, (value * math.exp(-reach), value * math.exp(reach)))
