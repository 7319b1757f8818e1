import numpy as np
import pytest

from unconfound.inspection.answers import Answers
from unconfound.inspection.check.accuracy import interval_from_labels
from unconfound.inspection.check.active_learning import candidates, worth_labelling
from unconfound.stats.intervals import wilson
from unconfound.targets import Classes


@pytest.mark.parametrize("is_calibrated", [True, False])
def test_the_interval_from_50_labels_covers_and_is_no_wider_than_theirs(is_calibrated):
    rng = np.random.default_rng(0)
    confidence = rng.beta(0.6, 0.4, 1000)
    is_right = rng.random(1000) < (confidence if is_calibrated else 0.3)
    draws = [rng.choice(1000, 50) for _ in range(500)]
    ours = np.array([interval_from_labels(is_right[r], confidence[r], confidence) for r in draws])
    theirs = np.array([wilson(is_right[rows].mean(), 50) for rows in draws])
    assert ((ours[:, 0] <= is_right.mean()) & (is_right.mean() <= ours[:, 1])).mean() > 0.92
    assert np.diff(ours).mean() < np.diff(theirs).mean() * (0.9 if is_calibrated else 1.001)


def test_the_margin_is_between_the_best_two():
    pieces = [np.array([[0.1, 0.6, 0.3]]), np.array([[0.45, 0.15, 0.4]])]
    found = Answers.joined(Classes(("a", "b", "c")), pieces)
    assert found.predicted.tolist() == [1, 0]
    assert found.margin == pytest.approx([0.3, 0.05])


def test_images_to_label_come_one_from_each_clump_and_are_never_copies():
    clumps = np.array([[0.0], [1], [2], [50], [51], [52], [90]])
    margins = np.array([0.7, 0.6, 0.5, 0.3, 0.2, 0.1, 0.9])
    assert worth_labelling(margins, clumps, 3).tolist() == [4, 1, 6]
    copies = np.array([[1.0], [1], [2], [1]])
    assert sorted(copies[worth_labelling(np.array([0.4, 0.3, 0.2, 0.5]), copies, 3), 0]) == [1, 2]


def test_unsure_answers_draw_the_labels_towards_them_and_few_images_are_embedded():
    places = np.linspace(0, 1, 9000)
    rows = candidates(places, 1)
    (chosen,) = worth_labelling(places[rows], places[rows, None], 1)
    assert places[rows[chosen]] == pytest.approx(1 / 3, abs=0.01)
    assert len(rows) <= 2000
