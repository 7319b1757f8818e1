import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import spearmanr
from sklearn import metrics

from unconfound.data.attributes import rows_by_value
from unconfound.data.examples import Examples
from unconfound.inspection.evaluation import Evaluation, evaluation_of
from unconfound.inspection.metrics import f1, ranking
from unconfound.model.decision import Aims, Decision
from unconfound.targets import Labels, Number


def scored(classes, decision=None, **columns):
    rng = np.random.default_rng(0)
    labels = rng.integers(len(classes), size=120)
    logits = rng.normal(size=(120, len(classes))) + np.eye(len(classes))[labels]
    probabilities = softmax(logits.round(), axis=1)  # with ties
    examples = Examples(np.zeros((120, 1)), np.array(classes)[labels], **columns)
    return Evaluation.of(classes, examples, np.split(probabilities, 2), decision)


def test_the_scores_of_a_positive_class_are_scikit_learns():
    result = scored(["ill", "well"], Decision(Aims("ill", 0.9), {"ill": 0.2}))
    truth, scores = result.labels == 0, result.probabilities[:, 0]
    said = scores >= 0.2
    expected = {
        "accuracy": metrics.accuracy_score(truth, said),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, said),
        "roc_auc": metrics.roc_auc_score(truth, scores),
        "average_precision": metrics.average_precision_score(truth, scores),
        "f1": metrics.f1_score(truth, said),
        "sensitivity": metrics.recall_score(truth, said),
        "specificity": metrics.recall_score(~truth, ~said),
        "positive_predictive_value": metrics.precision_score(truth, said),
        "negative_predictive_value": metrics.precision_score(~truth, ~said),
    }
    figures = json.loads(json.dumps(result.to_json(), allow_nan=False))
    assert {key: figures[key] for key in expected} == pytest.approx(expected)
    assert all(low < expected[key] < high for key, (low, high) in figures["intervals"].items())
    assert figures["intervals"]["accuracy"] == pytest.approx(figures["interval"])


def test_the_means_over_classes_are_scikit_learns():
    result = scored(list("abc"))
    labels, each, figures = result.labels, result.probabilities, result.to_json()
    assert figures["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(labels, each, multi_class="ovr")
    )
    assert figures["average_precision"] == pytest.approx(
        metrics.average_precision_score(labels, each)
    )
    assert figures["f1"] == pytest.approx(metrics.f1_score(labels, each.argmax(1), average="macro"))
    assert figures["sensitivity"] is None and figures["answered"] == 1


def test_an_influence_is_how_the_score_moves_with_an_images_weight():
    result = scored(["a", "b"])
    truth, scores = result.labels == 1, result.probabilities[:, 1]
    cases = [
        (ranking(truth, scores)["roc_auc"], metrics.roc_auc_score, scores),
        (ranking(truth, scores)["average_precision"], metrics.average_precision_score, scores),
        (f1(truth, scores > 0.5), metrics.f1_score, scores > 0.5),
    ]
    for score, function, answers in cases:
        for row, influence in zip(score.rows[:8], score.influence, strict=False):
            moved = function(truth, answers, sample_weight=1 + 1e-5 * (np.arange(120) == row))
            assert (moved - score.value) / 1e-5 == pytest.approx(influence, abs=1e-6)


def test_abstention_gives_the_share_answered_and_still_scores_every_image():
    result = scored(["a", "b"], Decision(Aims(abstain=0.2), unsure_up_to=0.8))
    sure, right = result.probabilities.max(1) > 0.8, result.labels == result.predicted
    figures = result.to_json()
    assert (figures["answered"], figures["answered_accuracy"]) == (sure.mean(), right[sure].mean())
    assert figures["count"] == 120 and "Answered" in result.text()


def test_each_value_of_an_attribute_is_scored_on_the_classes_that_it_has():
    result = scored(["a", "b"])
    site = np.where((result.labels == 0) & (np.arange(120) < 40), "only a", "both")
    examples = replace(result.examples, attributes={"site": site})
    both, only = replace(result, examples=examples, by=["site"]).to_json()["by"]["site"]
    rows = site == "both"
    auc = metrics.roc_auc_score(result.labels[rows], result.probabilities[rows, 1])
    assert (both["value"], both["count"]) == ("both", rows.sum())
    assert both["roc_auc"] == pytest.approx(auc)
    assert (only["roc_auc"], only["absent_classes"]) == (None, ["b"])


def test_many_numbers_are_banded_and_a_few_are_not():
    bands = rows_by_value(np.array([*map(str, range(20, 70)), ""]))
    assert list(bands) == [*(f"{age} to {age + 9}" for age in range(20, 70, 10)), "(unknown)"]
    assert list(rows_by_value(np.array(["10", "9", "10"]))) == ["9", "10"]


def test_a_subject_gets_the_answer_of_most_of_its_images():
    subjects, labels = np.array(list("pppqqqrr")), np.array(list("aaabbbab"))
    b = np.array([0.9, 0.2, 0.3, 0.9, 0.1, 0.2, 0.5, 0.5])
    examples = Examples(np.zeros((8, 1)), labels, subjects=subjects)
    result = Evaluation.of(["a", "b"], examples, [np.stack([1 - b, b], axis=1)])
    pooled = result.to_json()["by_subject"]
    assert (pooled["count"], pooled["correct"], pooled["roc_auc"]) == (2, 1, 0)
    assert "leaves out 1 subject" in result.text() and "rest on 3 subjects" in result.text()


def test_the_scores_of_a_number_are_scikit_learns_and_scipys():
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=300) / 3
    predicted = (truth + rng.normal(0, 0.3, 300)).round(1)
    answers = predicted[:, None] + [0, -0.45, 0.45]
    examples = Examples(np.zeros((300, 1)), truth, task="number")
    result = evaluation_of(Number(("grade",)), examples, [answers], Decision())
    functions = {
        "mean_absolute_error": metrics.mean_absolute_error,
        "r_squared": metrics.r2_score,
        "rank_correlation": lambda a, b: spearmanr(a, b).statistic,
        "coverage": lambda a, b: np.mean(abs(a - b) <= 0.45),
    }
    figures = json.loads(json.dumps(result.to_json(), allow_nan=False))
    for key, function in functions.items():
        low, high = figures["intervals"][key]
        assert (
            low < figures[key] == pytest.approx(function(truth, predicted)) and figures[key] < high
        )
        twice = [function(*(np.append(x, x[row]) for x in (truth, predicted))) for row in range(8)]
        influences = result.measured[key].influence[:8]
        assert np.array(twice) - figures[key] == pytest.approx(influences, rel=0.05, abs=2e-5)


def test_unknown_cells_of_several_labels_count_in_no_score():
    rng = np.random.default_rng(0)
    truth = (rng.random((90, 3)) < [0.3, 0.6, 0]).astype(np.float32)
    probabilities = (truth + 2 * rng.random((90, 3))) / 3
    truth[:30, 0] = np.nan
    examples = Examples(np.zeros((90, 1)), truth, task="labels", label_names=tuple("abc"))
    result = evaluation_of(Labels(tuple("abc")), examples, [probabilities], Decision(Aims("a")))
    figures = json.loads(json.dumps(result.to_json(), allow_nan=False))
    known = [(truth[30:, 0], probabilities[30:, 0]), (truth[:, 1], probabilities[:, 1])]
    functions = {
        "roc_auc": metrics.roc_auc_score,
        "average_precision": metrics.average_precision_score,
        "f1": lambda y, p: metrics.f1_score(y, p >= 0.5),
    }
    for key, function in functions.items():
        each = [function(*column) for column in known]
        assert [row[key] for row in figures["per_label"]] == pytest.approx([*each, None])
        assert figures[key] == pytest.approx(np.mean(each))
    y, p = known[0]
    assert figures["specificity"] == pytest.approx(metrics.recall_score(y == 0, p < 0.5))
    assert "30 cells" in result.text()
