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


# Each of these takes a score, its variance, and the independent images that it is worth at most.


def share(value: float, variance: float, most: float) -> Interval:
    """From 0 to 1: Wilson's for a share with the same variance. A perfect score has a width."""
    count = value * (1 - value) / variance if variance and 0 < value < 1 else most
    return wilson(value, min(count, most))


def positive(value: float, variance: float, most: float) -> Interval:
    """From 0 up, as an error is: a normal interval for its logarithm."""
    factor = math.exp(min(Z_95 * math.sqrt(variance) / value, 20)) if value else 1.0
    return value / factor, value * factor


def at_most_one(value: float, variance: float, most: float) -> Interval:
    low, high = positive(1 - value, variance, most)
    return 1 - high, 1 - low


def correlation(value: float, variance: float, most: float) -> Interval:
    """From -1 to 1: by Fisher's transformation, and never surer than for normal data."""
    value = float(np.clip(value, -1 + 1e-9, 1 - 1e-9))
    if most <= 3:
        return -1.0, 1.0
    reach = Z_95 * math.sqrt(max(variance / (1 - value**2) ** 2, 1 / (most - 3)))
    return math.tanh(math.atanh(value) - reach), math.tanh(math.atanh(value) + reach)
