import json

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

from unconfound.errors import UnconfoundError
from unconfound.model.decision import Aims, Decision

CLASSES = ["ill", "well"]


def draw(rng, count, gap=2.0):
    """Scores from N(gap / 2, 1) for the ill and N(-gap / 2, 1) for the well."""
    labels = np.arange(count) % 2
    ill = expit(gap * rng.normal(np.where(labels, -gap / 2, gap / 2)))
    return np.stack([ill, 1 - ill], axis=1), labels


@pytest.mark.parametrize("aim", ["sensitivity", "specificity"])
def test_a_threshold_reaches_its_aim_as_often_as_it_states(aim):
    rng, start, rates = np.random.default_rng(0), Decision(Aims("ill", **{aim: 0.9})), []
    for _ in range(600):
        cut = start.refitted(*draw(rng, 130), CLASSES).thresholds["ill"]
        score = np.log(cut / (1 - cut)) / 2
        rates.append(norm.sf(score, 1) if aim == "sensitivity" else norm.cdf(score, -1))
    assert 0.87 <= np.mean(np.array(rates) >= 0.9) < 0.95


def test_abstention_keeps_the_error_under_the_risk_and_still_answers():
    rng, start = np.random.default_rng(0), Decision(Aims(abstain=0.1))
    new, truth = draw(rng, 20_000)
    errors, shares = [], []
    for _ in range(100):
        chosen, _, answered = start.refitted(*draw(rng, 400), CLASSES).decide(new, CLASSES)
        errors.append((chosen != truth)[answered].sum() / max(1, answered.sum()))
        shares.append(answered.mean())
    assert np.mean(np.array(errors) <= 0.1) >= 0.9 and np.mean(shares) > 0.55


def test_a_model_that_is_sure_and_wrong_answers_nothing():
    probabilities = np.eye(2, dtype=np.float32)[np.arange(100) // 50]
    decision = Decision(Aims(abstain=0.1)).refitted(probabilities, np.arange(100) % 2, CLASSES)
    assert set(decision.labels(probabilities, CLASSES)) == {None}
    assert "every image" in decision.sentences()[0]


def test_too_few_positives_are_counted_by_subject():
    start, answers = Decision(Aims("ill", 0.9)), draw(np.random.default_rng(0), 44)
    assert start.refitted(*answers, CLASSES, np.full(44, "")).thresholds
    with pytest.raises(UnconfoundError, match=r"needs 22 .* there are 11"):
        start.refitted(*answers, CLASSES, (np.arange(44) // 4).astype(str))


def test_below_the_threshold_the_likeliest_other_class_is_the_answer():
    decision = Decision(Aims("b", 0.9), {"b": 0.6}, unsure_up_to=0.2)
    probabilities = np.array([[0.1, 0.6, 0.3], [0.1, 0.5, 0.4], [0.2, 0.59, 0.2]])
    assert decision.labels(probabilities, list("abc")) == ["b", "c", None]
    saved = json.loads(json.dumps(decision.to_json()))
    assert Decision.from_json(saved, list("abc")) == decision
    with pytest.raises(ValueError, match="not valid"):
        Decision.from_json(saved, list("ac"))


@pytest.mark.parametrize(
    ("aims", "cause"),
    [
        ({"positive": "ill", "sensitivity": 90}, "between 0 and 1"),
        ({"positive": "ill", "sensitivity": 0.9, "specificity": 0.9}, "both"),
        ({"sensitivity": 0.9}, "--positive"),
        ({"positive": "sick"}, "not a class"),
        ({"abstain": 0.01}, "needs 230"),
    ],
)
def test_bad_aims_are_refused(aims, cause):
    with pytest.raises(UnconfoundError, match=cause):
        Aims(**aims).check(CLASSES, np.arange(100) % 2)
