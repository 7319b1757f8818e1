import numpy as np
import pytest

from unconfound.stats.gaussian import ClassGaussians
from unconfound.stats.site_offset import site_offset

WIDTH = 200
_FIXED = np.random.default_rng(0)
MEANS, MIXING = _FIXED.normal(size=(3, WIDTH)) / 2, _FIXED.normal(size=(10, WIDTH)) / 3
SHARES = [(60, 60, 60), (150, 15, 15), (90, 90, 0), (100, 0, 0), (10, 10, 10)]


def draw(counts, seed):
    rng, y = np.random.default_rng(seed), np.repeat(np.arange(3), counts)
    shared = rng.normal(size=(len(y), len(MIXING))) @ MIXING
    return MEANS[y] + shared + rng.normal(size=(len(y), WIDTH)), y


def nearest_mean(training):
    means = training.means - training.means.mean(0)
    return lambda x: x @ means.T - np.square(training.means).sum(1) / 2


def offset(training, x):
    return site_offset(training, x, nearest_mean(training)).vector


@pytest.fixture(scope="module")
def training():
    return ClassGaussians.fit(*draw((100, 100, 100), 1), 3)


@pytest.mark.parametrize("counts", SHARES)
def test_other_class_shares_are_not_taken_for_a_site(training, counts):
    assert np.abs(offset(training, draw(counts, 2)[0])).max() < 0.05


@pytest.mark.parametrize("counts", SHARES)
def test_a_shift_is_found_whatever_the_shares(training, counts):
    shift = np.random.default_rng(3).normal(size=WIDTH)
    found = offset(training, draw(counts, 2)[0] + shift)
    assert np.linalg.norm(found - shift) < 0.55 * np.linalg.norm(shift)


def test_a_small_shift_of_one_class_is_found_better_than_by_centring(training):
    shift = 0.3 * np.random.default_rng(3).normal(size=WIDTH)
    x = draw((200, 0, 0), 2)[0] + shift
    centring = x.mean(0) - training.means.mean(0)
    assert np.linalg.norm(offset(training, x) - shift) < 0.6 * np.linalg.norm(centring - shift)


def test_nothing_moves_where_class_shares_could_explain_any_gap():
    x, y = draw((50, 50, 50), 1)
    assert not offset(ClassGaussians.fit(x[:, :2], y, 3), x[:, :2] + 5).any()


@pytest.mark.parametrize("counts", [(60, 60, 60), (90, 0, 90), (0, 100, 0)])
def test_the_classes_at_a_shifted_site_are_found_and_keep_their_answers(training, counts):
    x, y = draw(counts, 2)
    x = 0.7 * x + np.random.default_rng(3).normal(size=WIDTH) / 2
    head = nearest_mean(training)
    found = site_offset(training, x, head)
    assert (found.shares > 0).tolist() == [count > 0 for count in counts]
    assert (head(x - found.vector).argmax(1) == y).mean() > 0.95


def test_labels_give_the_shares_unless_they_could_be_even(training):
    x, y = draw((150, 15, 15), 2)
    x, head = x + np.random.default_rng(3).normal(size=WIDTH), nearest_mean(training)
    assert site_offset(training, x, head, y[::5]).shares == pytest.approx([10 / 12, 1 / 12, 1 / 12])
    even = draw((60, 60, 60), 2)[0] + 1
    labels = np.repeat([0, 1, 2], [10, 8, 6])
    assert site_offset(training, even, head, labels).shares == pytest.approx([1 / 3] * 3)
