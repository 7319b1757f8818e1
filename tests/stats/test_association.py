import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from unconfound.stats.association import (
    comparable_classes,
    cramers_v_squared,
    goes_against,
    permutation_test,
    raking_weights,
    stratified_auc,
)

Y = np.repeat([0, 1], [40, 20])
SITES = np.r_[[0] * 36, [1] * 4, [0] * 2, [1] * 18]


def test_cramers_v_of_two_by_two_is_the_gap_between_the_shares():
    assert cramers_v_squared(Y, SITES) == pytest.approx(0.8**2)


def test_raking_unties_every_grouping():
    sexes = np.arange(60) % 3 == 0
    weights = raking_weights(Y, [SITES, sexes])
    assert np.bincount(2 * Y + SITES, weights) == pytest.approx([0.25] * 4, abs=1e-3)
    assert weights[sexes] @ (2 * Y[sexes] - 1) == pytest.approx(0, abs=1e-3)
    assert np.flatnonzero(goes_against(Y, SITES)).tolist() == list(range(36, 42))


def test_the_auc_within_one_stratum_is_the_usual_one():
    scores = np.random.default_rng(0).normal(SITES, 1)
    auc = stratified_auc(np.c_[-scores, scores], np.zeros(60, int))
    assert auc(SITES) == pytest.approx(roc_auc_score(SITES, scores))
    assert stratified_auc(np.c_[-Y, Y], Y)(SITES) == 0.5


def test_many_images_of_a_few_subjects_are_no_evidence():
    subjects = np.arange(120) // 20
    y, groups = subjects // 3, subjects // 3

    def p_value(units):
        return permutation_test(lambda g: cramers_v_squared(y, g), groups, units, None, 0).p_value

    assert p_value(np.arange(120)) < 0.01
    assert p_value(subjects) == pytest.approx(2 / 20, abs=0.04)


def test_classes_are_comparable_through_a_third():
    found = comparable_classes(np.array([0, 1, 1, 2, 3]), np.array([0, 0, 1, 1, 2]))
    assert found[0].tolist() == [True, True, True, False]
