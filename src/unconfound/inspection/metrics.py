"""Accuracy with its uncertainty, by class and by group, and calibration."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unconfound.errors import UnconfoundError
from unconfound.stats.intervals import design_effect, wilson

_BINS = 10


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
