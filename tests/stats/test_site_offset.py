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


@pytest.fixture(scope="module")
def training():
    return ClassGaussians.fit(*draw((100, 100, 100), 1), 3)


@pytest.mark.parametrize("counts", SHARES)
def test_other_class_shares_are_not_taken_for_a_site(training, counts):
    assert np.abs(site_offset(training, draw(counts, 2)[0])).max() < 0.05


@pytest.mark.parametrize("counts", SHARES)
def test_a_shift_is_found_whatever_the_shares(training, counts):
    shift = np.random.default_rng(3).normal(size=WIDTH)
    found = site_offset(training, draw(counts, 2)[0] + shift)
    assert np.linalg.norm(found - shift) < 0.55 * np.linalg.norm(shift)


def test_a_small_shift_of_one_class_is_found_better_than_by_centring(training):
    shift = 0.3 * np.random.default_rng(3).normal(size=WIDTH)
    x = draw((200, 0, 0), 2)[0] + shift
    centring = x.mean(0) - training.means.mean(0)
    assert np.linalg.norm(site_offset(training, x) - shift) < 0.6 * np.linalg.norm(centring - shift)


def test_nothing_moves_where_class_shares_could_explain_any_gap():
    x, y = draw((50, 50, 50), 1)
    assert not site_offset(ClassGaussians.fit(x[:, :2], y, 3), x[:, :2] + 5).any()
