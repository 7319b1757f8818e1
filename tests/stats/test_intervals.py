import numpy as np
import pytest
from scipy.stats import norm

from unconfound.inspection.metrics import Tally, difference, ranking
from unconfound.stats.intervals import design_effect

SUBJECTS = np.arange(400) // 10


def noise(rng, alike):
    """Standard normal, with this correlation within each subject's 10 images."""
    return alike**0.5 * rng.normal(size=40)[SUBJECTS] + (1 - alike) ** 0.5 * rng.normal(size=400)


def coverage(intervals, truth):
    low, high = np.array(intervals).T
    return np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize("alike", [0, 0.5, 1])
def test_an_accuracy_by_subject_is_covered_as_stated(alike):
    rng = np.random.default_rng(0)
    draws = [noise(rng, alike) < 1 for _ in range(1000)]
    intervals = [Tally.of(right, SUBJECTS).interval for right in draws]
    assert coverage(intervals, norm.cdf(1)) == pytest.approx(0.95, abs=0.03)
    if alike:
        assert coverage([Tally.of(right).interval for right in draws], norm.cdf(1)) < 0.8


def test_an_auc_and_a_difference_by_subject_are_covered_as_stated():
    rng, truth, own, gaps = np.random.default_rng(0), SUBJECTS % 2 == 1, [], []
    for _ in range(200):
        scores = noise(rng, 0.5) + truth
        good, poor = (ranking(truth, s)["roc_auc"] for s in (scores, scores + noise(rng, 0.5)))
        own.append(good.estimate(SUBJECTS).interval)
        gaps.append(difference(good, poor, 400, SUBJECTS).interval)
    assert coverage(own, norm.cdf(2**-0.5)) == pytest.approx(0.95, abs=0.03)
    assert coverage(gaps, norm.cdf(2**-0.5) - norm.cdf(0.5)) == pytest.approx(0.95, abs=0.03)


def test_no_mistake_counts_each_subject_once():
    assert design_effect(np.ones(400), SUBJECTS) == 10
    assert design_effect(np.arange(5.0), np.zeros(5)) == 5
    assert design_effect(np.arange(5.0), np.arange(5)) == 1
