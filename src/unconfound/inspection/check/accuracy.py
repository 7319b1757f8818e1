"""Where the accuracy on new images lies: without their labels, and with a random sample of them."""

import math

import numpy as np

from unconfound.inspection.metrics import Tally
from unconfound.stats.intervals import Interval, design_effect, wilson

_DEVIATIONS = 1.64  # of sampling error, at each end of the range
_MISJUDGED = 0.2  # the share by which the estimated error rate may itself be off


def shift(distances: np.ndarray) -> float:
    """How much further the images lie than usual, beyond luck. The usual distance is 1."""
    excess = np.minimum(distances, 3) - 1
    return float(max(0, np.median(excess) - 3 * excess.std() / len(excess) ** 0.5))


def expected_accuracy(
    known: Tally, drop: float, worst_drop: float, shift: float, flips: float
) -> Interval:
    """The `known` error rate, plus the drop in confidence, times how far that may be off.

    `worst_drop` is the drop by the least hopeful reading of the images, and `flips` the share of
    answers that rest on one cue.
    """
    errors = known.count - known.correct
    least = (1 - _MISJUDGED) * (errors / max(1, known.count) + drop)
    # Laplace's rule, since no error in a sample is not none. More confidence is no good news.
    most = (1 + _MISJUDGED + shift) * ((errors + 1) / (known.count + 2) + max(0, worst_drop))
    return max(0, 1 - most) * (1 - flips), float(np.clip(1 - least, 0, 1))


def with_sampling_error(expected: Interval, known: int, new: int) -> Interval:
    """Both samples add their error: the `known` labelled images, and the `new` ones."""
    low, high = (wilson(end, 1 / (1 / known + 1 / new), _DEVIATIONS) for end in expected)
    # Outwards to whole percentages, as they are printed.
    return math.floor(100 * low[0]) / 100, min(1, math.ceil(100 * high[1]) / 100)


def interval_from_labels(
    is_right: np.ndarray,
    confidence: np.ndarray,
    unlabelled: np.ndarray,
    subjects: np.ndarray | None = None,
) -> Interval:
    """A 95% interval from a random sample, and the confidence of the `unlabelled` answers.

    Prediction-powered inference (Angelopoulos et al., 2023), with Y for right and f for confidence:

        accuracy = mean(Y) + weight * (mean(f on the unlabelled) - mean(f))

    A normal interval is unsafe at a few dozen labels. This is Wilson's, for as many labels as
    would give the same variance.
    """
    y, n = is_right.astype(np.float64), len(is_right)
    share, weight, explained = 1 / (1 + n / len(unlabelled)), 0.0, 0.0
    if n > 2 and y.std() and confidence.std():
        correlation = max(0.0, np.corrcoef(y, confidence)[0, 1])
        weight = min(1.0, share * correlation * y.std() / confidence.std())
        # Only the correlation that the sample shows beyond its own error narrows the interval.
        explained = share * max(0.0, correlation - n**-0.5) ** 2
    estimate = float(np.clip(y.mean() + weight * (unlabelled.mean() - confidence.mean()), 0, 1))
    return wilson(estimate, n / design_effect(y, subjects) / (1 - explained))
