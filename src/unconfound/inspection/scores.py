"""scikit-learn's scores, each with the influences from which its interval follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from unconfound.stats.intervals import Z_95, Estimate, Interval, bounded, design_effect, variance


@dataclass(frozen=True)
class Kind:
    title: str
    short: str = ""  # its heading, if it has a column in tables
    form: str = ".1%"
    is_error: bool = False  # less is better


KINDS = {
    "accuracy": Kind("Accuracy", "accuracy"),
    "balanced_accuracy": Kind("Balanced accuracy", "balanced"),
    "roc_auc": Kind("ROC AUC", "AUC", ".3f"),
    "average_precision": Kind("Average precision", "AP", ".3f"),
    "f1": Kind("F1", form=".3f"),
    "sensitivity": Kind("Sensitivity", "sensitivity"),
    "specificity": Kind("Specificity", "specificity"),
    "positive_predictive_value": Kind("Positive predictive value"),
    "negative_predictive_value": Kind("Negative predictive value"),
    "answered": Kind("Answered", "answered"),
    "answered_accuracy": Kind("Accuracy when answered"),
}


def shown(key: str, value: float, sign: str = "") -> str:
    """A score as its field writes it."""
    return format(value, sign + KINDS[key].form)


def shown_interval(key: str, interval: Interval, sign: str = "") -> str:
    return " to ".join(shown(key, end, sign) for end in interval)


@dataclass(frozen=True)
class Score:
    """A score from 0 to 1, of the images in `rows`."""

    value: float
    rows: np.ndarray
    influence: np.ndarray  # one for each of `rows`
    most: float  # the independent images that it is worth, at most

    def estimate(self, subjects: np.ndarray | None) -> Estimate:
        own = None if subjects is None else subjects[self.rows]
        return bounded(self.value, self.influence, own, self.most)


def difference(score: Score, other: Score, count: int, subjects: np.ndarray | None) -> Estimate:
    """A score minus another model's on the same `count` images, with a paired interval."""
    own, others = (np.bincount(one.rows, one.influence, count) for one in (score, other))
    # Even two models that agree on every image might differ on the next.
    unseen = design_effect(own - others, subjects) / score.most**2
    gap, reach = (
        score.value - other.value,
        Z_95 * (variance(own - others, subjects) + unseen) ** 0.5,
    )
    return Estimate(gap, (gap - reach, gap + reach))


def mean(scores: Sequence[Score | None]) -> Score | None:
    """Of those that are defined."""
    if not (parts := [score for score in scores if score]):
        return None
    rows, places = np.unique(np.concatenate([part.rows for part in parts]), return_inverse=True)
    influence = np.bincount(places, np.concatenate([part.influence for part in parts])) / len(parts)
    most = min(len(rows), len(parts) ** 2 / sum(1 / part.most for part in parts))
    return Score(fmean(part.value for part in parts), rows, influence, most)


def share(hits: np.ndarray, among: np.ndarray | None = None) -> Score | None:
    """The share of true `hits` among the rows of a mask. None if there are none."""
    rows = np.arange(len(hits)) if among is None else np.flatnonzero(among)
    if not len(rows):
        return None
    value = float(hits[rows].mean())
    return Score(value, rows, (hits[rows] - value) / len(rows), len(rows))


def detection(
    truth: np.ndarray, said: np.ndarray, known: np.ndarray | bool = True
) -> dict[str, Score | None]:
    """The scores of the answers yes and no. The arguments are masks."""
    return {
        "f1": f1(truth & known, said & known),
        "sensitivity": share(said, truth & known),
        "specificity": share(~said, ~truth & known),
        "positive_predictive_value": share(truth, said & known),
        "negative_predictive_value": share(~truth, ~said & known),
    }


def f1(truth: np.ndarray, said: np.ndarray) -> Score | None:
    """2 TP / (2 TP + FP + FN). None without positives."""
    if not truth.any():
        return None
    rows = np.flatnonzero(truth | said)
    hits, counted = 2.0 * (truth & said)[rows], 1.0 * truth[rows] + said[rows]
    value = float(hits.sum() / counted.sum())
    return Score(value, rows, (hits - value * counted) / counted.sum(), len(rows))


def ranking(
    truth: np.ndarray, scores: np.ndarray, known: np.ndarray | None = None
) -> dict[str, Score | None]:
    """ROC AUC and average precision. They are None unless there are positives and negatives."""
    rows = np.arange(len(truth)) if known is None else np.flatnonzero(known)
    truth, scores = truth[rows], scores[rows]
    positives, negatives = int(truth.sum()), int((~truth).sum())
    if not positives or not negatives:
        return {"roc_auc": None, "average_precision": None}
    from sklearn import metrics  # Every page names the scores, and few compute them.

    auc = float(metrics.roc_auc_score(truth, scores))
    average = float(metrics.average_precision_score(truth, scores))

    # Counts for each distinct score, from the highest down.
    level = np.unique(-scores, return_inverse=True)[1]
    hits, misses = np.bincount(level, truth), np.bincount(level, ~truth)
    # DeLong's placements: the share of the other class that an image is rightly ranked against.
    negatives_below = 1 - (misses.cumsum() - misses / 2) / negatives
    positives_above = (hits.cumsum() - hits / 2) / positives
    on_auc = np.where(
        truth,
        (negatives_below[level] - auc) / positives,
        (positives_above[level] - auc) / negatives,
    )
    # An image changes the precision of every positive that is ranked no higher.
    called = (hits + misses).cumsum()
    precision = hits.cumsum() / called
    raised, lowered = ((hits * x / called)[::-1].cumsum()[::-1] for x in (1, precision))
    on_average = (truth * (precision - average + raised)[level] - lowered[level]) / positives

    most = 4 * positives * negatives / len(rows)
    return {
        "roc_auc": Score(auc, rows, on_auc, most),
        "average_precision": Score(average, rows, on_average, most),
    }
