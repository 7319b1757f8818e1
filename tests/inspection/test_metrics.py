import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score

from unconfound.data.examples import Examples
from unconfound.errors import UnconfoundError
from unconfound.inspection.evaluation import Evaluation
from unconfound.inspection.metrics import Tally, calibration, score


def evaluation(classes, labels, predicted, confidence=None, groups=None):
    examples = Examples(np.zeros((len(labels), 1)), np.array(classes)[labels], groups)
    confidence = np.full(len(labels), 0.9) if confidence is None else np.array(confidence)
    return Evaluation(examples, classes, np.array(predicted), confidence)


@given(st.integers(0, 500), st.integers(0, 500))
def test_interval_is_wilsons(right, wrong):
    count = max(1, right + wrong)
    expected = binomtest(right, count).proportion_ci(method="wilson")
    low, high = Tally(right, count).interval
    assert (low, high) == pytest.approx(tuple(expected))
    assert 0 <= low <= right / count <= high <= 1


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 5)), min_size=1))
def test_balanced_accuracy_averages_the_classes_that_occur(pairs):
    labels, predicted = zip(*pairs, strict=True)
    scores = score(labels, predicted)
    assert scores.balanced_accuracy == pytest.approx(balanced_accuracy_score(labels, predicted))
    assert scores.worst_group_accuracy is None


def test_worst_group_is_a_class_within_a_group():
    scores = score(list("aaaabbbb"), list("aaabbbbb"), ["x", "x", "y", "y"] * 2)
    assert scores.accuracy == 7 / 8
    assert scores.groups == {"x": Tally(4, 4), "y": Tally(3, 4)}
    assert (scores.worst_cell, scores.worst_group_accuracy) == (("a", "y"), 0.5)


@pytest.mark.parametrize("arguments", [([], []), ([1, 2], [1]), ([1], [1], [0, 0]), ([1], [1], [])])
def test_lengths_must_agree(arguments):
    with pytest.raises(UnconfoundError, match="for each"):
        score(*arguments)


def test_calibration_weighs_bins_by_their_counts():
    result = calibration(np.array([1.0, 0.9, 0.95, 0.55]), np.array([True, False, True, True]))
    assert [tally for _, tally in result.bins] == [Tally(1, 1), Tally(2, 3)]
    assert result.expected_error == pytest.approx(0.25 * 0.45 + 0.75 * (0.95 - 2 / 3))
    assert result.mean_confidence == pytest.approx(0.85)


def test_json_names_the_classes_and_allows_one_to_be_absent():
    result = evaluation(["a", "b", "c"], [0, 0, 2], [0, 1, 2], groups=np.array(["x", "y", "y"]))
    figures = json.loads(json.dumps(result.to_json(), allow_nan=False))
    assert (figures["balanced_accuracy"], figures["worst_group_accuracy"]) == (0.75, 0)
    assert [(row["class"], row["count"]) for row in figures["per_class"]] == [("a", 2), ("c", 1)]
    assert [(row["class"], row["group"], row["correct"]) for row in figures["per_cell"]] == [
        ("a", "x", 1),
        ("a", "y", 0),
        ("c", "y", 1),
    ]
    assert figures["absent_classes"] == ["b"]


def test_mistakes_come_most_confident_first():
    result = evaluation(["a", "b"], [0, 0, 0, 1], [1, 0, 1, 0], [0.6, 1.0, 0.9, 0.7])
    assert result.mistakes().tolist() == [2, 3, 0]


def test_text_is_short_aligned_and_inert_with_many_odd_classes():
    odd = ["猫" * 40, "犬", "x" * 300 + "end", "\x1b[31mred\n"]
    classes = [f"class {number}" for number in range(996)] + odd
    text = evaluation(classes, list(range(1000)), [*range(996), 0, 0, 0, 0]).text()
    table = text.split("\n\n")[2].splitlines()
    assert len(text.splitlines()) < 30
    assert len({cell_len(line) for line in table[:-1]}) == 1
    assert "weakest of 1,000" in table[-1]
    assert "犬" in text and "xend" in text and "\x1b" not in text


def test_memory_does_not_grow_with_images_times_classes():
    classes = [str(number) for number in range(1000)]
    examples = Examples(np.zeros((100_000, 1)), np.array(classes * 100))
    pieces = (np.eye(1000, dtype=np.float32) for _ in range(100))
    tracemalloc.start()
    figures = Evaluation.of(classes, examples, pieces).to_json()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (figures["accuracy"], figures["count"]) == (1, 100_000)
    assert peak < 40e6  # All the probabilities would take 400 MB.
