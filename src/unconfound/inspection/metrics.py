"""Scores of answers against labels, each with what its interval needs."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unconfound.errors import UnconfoundError
from unconfound.stats import intervals
from unconfound.stats.intervals import Z_95, Estimate, Interval, design_effect, wilson

_BINS = 10


@dataclass(frozen=True)
class MetricKind:
    title: str
    short: str = ""  # its heading, if it has a column in tables
    form: str = ".1%"
    is_error: bool = False  # less is better

    @property
    def in_sentence(self) -> str:
        return self.title.lower() if self.title[1].islower() else self.title


KINDS = {
    "accuracy": MetricKind("Accuracy", "accuracy"),
    "balanced_accuracy": MetricKind("Balanced accuracy", "balanced"),
    "roc_auc": MetricKind("ROC AUC", "AUC", ".3f"),
    "average_precision": MetricKind("Average precision", "AP", ".3f"),
    "f1": MetricKind("F1", form=".3f"),
    "sensitivity": MetricKind("Sensitivity", "sensitivity"),
    "specificity": MetricKind("Specificity", "specificity"),
    "positive_predictive_value": MetricKind("Positive predictive value"),
    "negative_predictive_value": MetricKind("Negative predictive value"),
    "answered": MetricKind("Answered", "answered"),
    "answered_accuracy": MetricKind("Accuracy when answered"),
    "mean_absolute_error": MetricKind("Mean absolute error", "MAE", "", is_error=True),
    "r_squared": MetricKind("R\N{SUPERSCRIPT TWO}", "R^2", ".3f"),
    "rank_correlation": MetricKind("Rank correlation", "rank", ".3f"),
    "coverage": MetricKind("Within the model's interval", "within"),
}


def shown(key: str, value: float, sign: str = "") -> str:
    """A score as its field writes it. One in the user's own unit has three digits or more."""
    decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    return format(value, sign + (KINDS[key].form or f",.{decimals}f"))


def shown_interval(key: str, interval: Interval, sign: str = "") -> str:
    return " to ".join(shown(key, end, sign) for end in interval)


@dataclass(frozen=True)
class Score:
    """A score of the images in `rows`. It equals scikit-learn's."""

    value: float
    rows: np.ndarray
    influence: np.ndarray  # one for each of `rows`
    most: float = math.inf  # the independent images that it is worth, at most
    kind: Callable[..., Interval] = intervals.share  # by the values that it can take

    def estimate(self, subjects: np.ndarray | None) -> Estimate:
        own = None if subjects is None else subjects[self.rows]
        effect = design_effect(self.influence, own)
        spread = float(self.influence @ self.influence) * effect
        return Estimate(self.value, self.kind(self.value, spread, self.most / effect))


def difference(score: Score, other: Score, count: int, subjects: np.ndarray | None) -> Estimate:
    """A score minus another model's on the same `count` images, with a paired interval."""
    own, others = (np.bincount(one.rows, one.influence, count) for one in (score, other))
    # Even two models that agree on every image might differ on the next.
    spread = np.square(own - others).sum() + score.most**-2
    gap = score.value - other.value
    reach = Z_95 * math.sqrt(spread * design_effect(own - others, subjects))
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
    hits, called = np.bincount(level, truth), np.bincount(level).cumsum()
    # DeLong's placements: the share of the other class that an image is rightly ranked against.
    of_positive, of_negative = (
        1 - _below(level, ~truth) / negatives,
        _below(level, truth) / positives,
    )
    on_auc = np.where(truth, (of_positive - auc) / positives, (of_negative - auc) / negatives)
    # An image changes the precision of every positive that is ranked no higher.
    precision = hits.cumsum() / called
    raised, lowered = ((hits * x / called)[::-1].cumsum()[::-1] for x in (1, precision))
    on_average = (truth * (precision - average + raised)[level] - lowered[level]) / positives

    most = 4 * positives * negatives / len(rows)
    return {
        "roc_auc": Score(auc, rows, on_auc, most),
        "average_precision": Score(average, rows, on_average, most),
    }


def regression(truth: np.ndarray, predicted: np.ndarray) -> dict[str, Score | None]:
    """The mean absolute error, R squared and Spearman's rank correlation."""
    rows, errors = np.arange(len(truth)), np.abs(predicted - truth)
    mae = float(errors.mean())
    scores: dict[str, Score | None] = {
        "mean_absolute_error": Score(mae, rows, (errors - mae) / len(rows), kind=intervals.positive)
    }
    if np.ptp(truth):
        spread = np.square(truth - truth.mean())
        left = float(errors @ errors / spread.sum())
        influence = (left * spread - errors**2) / spread.sum()
        scores["r_squared"] = Score(1 - left, rows, influence, kind=intervals.at_most_one)
    if np.ptp(truth) and np.ptp(predicted):
        scores["rank_correlation"] = _rank_correlation(truth, predicted)
    return scores


def _rank_correlation(x: np.ndarray, y: np.ndarray) -> Score:
    levels = [np.unique(values, return_inverse=True)[1] for values in (x, y)]
    ranks = [_below(level, np.ones(len(x))) for level in levels]
    a, b = ((rank - rank.mean()) / rank.std() for rank in ranks)
    rho = float(a @ b / len(x))
    # An image counts as one pair of ranks, and also raises the ranks of all above it.
    influence = a * b - rho * (a**2 + b**2) / 2
    for level, rank, slope in zip(levels, ranks, (b - rho * a, a - rho * b), strict=True):
        influence -= _below(level, slope) / rank.std()
    return Score(rho, np.arange(len(x)), influence / len(x), len(x), intervals.correlation)


def _below(level: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the weight of all lower levels and half that of its own."""
    sums = np.bincount(level, weights)
    return (sums.cumsum() - sums / 2)[level]


@dataclass(frozen=True)
class Tally:
    correct: int
    count: int
    design_effect: float = 1.0  # how many of the images are worth one independent image

    @classmethod
    def of(
        cls,
        is_right: np.ndarray,
        subjects: np.ndarray | None = None,
        rows: np.ndarray | slice = slice(None),
    ) -> "Tally":
        is_right, subjects = is_right[rows], None if subjects is None else subjects[rows]
        return cls(int(is_right.sum()), len(is_right), design_effect(1.0 * is_right, subjects))

    @property
    def accuracy(self) -> float:
        return self.correct / self.count

    @property
    def interval(self) -> tuple[float, float]:
        return wilson(self.accuracy, self.count / self.design_effect)

    def to_json(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "interval": list(self.interval),
            "correct": self.correct,
            "count": self.count,
        }


@dataclass(frozen=True)
class Scores:
    """Only the classes, groups and cells that occur in the data have a tally."""

    overall: Tally
    classes: dict[Any, Tally]
    groups: dict[Any, Tally]
    cells: dict[tuple[Any, Any], Tally]  # by class and group

    @property
    def accuracy(self) -> float:
        return self.overall.accuracy

    @property
    def balanced_accuracy(self) -> float:
        return fmean(tally.accuracy for tally in self.classes.values())

    @property
    def worst_cell(self) -> tuple[Any, Any] | None:
        """On a tie, the larger cell: it is the surer evidence."""
        cells = self.cells
        return min(cells, key=lambda key: (cells[key].accuracy, -cells[key].count), default=None)

    @property
    def worst_group_accuracy(self) -> float | None:
        return None if self.worst_cell is None else self.cells[self.worst_cell].accuracy


def score(
    labels: ArrayLike,
    predicted: ArrayLike,
    groups: ArrayLike | None = None,
    subjects: ArrayLike | None = None,
) -> Scores:
    """All may be names or numbers. The intervals allow for one subject's images being alike."""
    truth, guesses = np.asarray(labels).tolist(), np.asarray(predicted).tolist()
    members = None if groups is None else np.asarray(groups).tolist()
    people = None if subjects is None else np.asarray(subjects)
    if not truth or any(x is not None and len(x) != len(truth) for x in (guesses, members, people)):
        raise UnconfoundError("Scoring needs labels, and one prediction and group for each.")
    is_right = np.array([label == guess for label, guess in zip(truth, guesses, strict=True)])

    def tallies(keys: Iterable[Any]) -> dict[Any, Tally]:
        return {key: Tally.of(is_right, people, rows) for key, rows in rows_by(keys).items()}

    return Scores(
        overall=Tally.of(is_right, people),
        classes=tallies(truth),
        groups=tallies(members) if members else {},
        cells=tallies(zip(truth, members, strict=True)) if members else {},
    )


def rows_by(keys: Iterable[Any]) -> dict[Any, np.ndarray]:
    """The rows of each key, in the keys' sorted order."""
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return {key: np.array(rows[key]) for key in sorted(rows)}


@dataclass(frozen=True)
class Calibration:
    """The answers in ten equal bins of confidence. Empty bins are left out."""

    bins: list[tuple[float, Tally]]  # mean confidence, and how those answers fared

    @property
    def mean_confidence(self) -> float:
        return self._mean(confidence for confidence, _ in self.bins)

    @property
    def expected_error(self) -> float:
        return self._mean(abs(confidence - tally.accuracy) for confidence, tally in self.bins)

    def _mean(self, values: Iterable[float]) -> float:
        return fmean(values, [tally.count for _, tally in self.bins])

    def to_json(self) -> dict[str, Any]:
        return {
            "expected_error": self.expected_error,
            "mean_confidence": self.mean_confidence,
            "bins": [{"confidence": mean} | tally.to_json() for mean, tally in self.bins],
        }


def calibration(
    confidence: np.ndarray, is_right: np.ndarray, subjects: np.ndarray | None = None
) -> Calibration:
    bins = rows_by(np.minimum((confidence * _BINS).astype(int), _BINS - 1).tolist()).values()
    return Calibration(
        [(float(confidence[rows].mean()), Tally.of(is_right, subjects, rows)) for rows in bins]
    )


def leaned_on(reliance: Mapping[str, float], n_classes: int) -> list[tuple[str, float]]:
    """The cues that flip at least half as many answers as they would if nothing else counted."""
    if_nothing_else_counted = 1 - 1 / n_classes
    ranked = sorted(reliance.items(), key=lambda row: -row[1])
    return [(cue, rate) for cue, rate in ranked if rate >= if_nothing_else_counted / 2]
