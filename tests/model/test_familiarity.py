import numpy as np
import pytest

from unconfound.model.ood import Familiarity


def test_distance_is_the_mean_to_the_three_nearest_and_no_image_vouches_for_itself():
    rule = Familiarity.fit(np.array([[0.0], [0], [1], [2], [3], [9]]))
    assert rule.threshold == pytest.approx((6 + 7 + 8) / 3)
    assert rule.distances(np.array([[4.0]])) == pytest.approx([2])
    assert rule.unfamiliar(np.array([[-5.9], [-6.1]])).tolist() == [False, True]


def test_few_like_the_training_set_are_flagged_and_the_rule_stays_small():
    rng = np.random.default_rng(0)
    training, new = rng.normal(size=(2, 2500, 8))
    rule = Familiarity.from_arrays(Familiarity.fit(training).to_arrays())
    assert 0.003 < rule.unfamiliar(new).mean() < 0.02
    assert rule.unfamiliar(new + 3).mean() > 0.99
    assert len(rule.known) == 2000
    assert Familiarity.fit(rng.normal(size=(30, 100_000))).known.nbytes <= 2e6


def test_held_out_images_widen_what_is_usual():
    training = np.arange(5.0)[:, None]
    assert Familiarity.fit(training, np.array([[13.0]])).threshold == pytest.approx(10)


def test_one_distinct_image_gives_no_rule():
    assert Familiarity.fit(np.ones((5, 3))) is None
    assert Familiarity.from_arrays({}) is None
