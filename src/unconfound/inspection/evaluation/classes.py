"""The evaluation of a model that gives each image one class."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from unconfound.data.examples import Examples
from unconfound.data.names import natural_key
from unconfound.data.splits import encode
from unconfound.inspection.evaluation.base import BaseEvaluation, estimates_json, estimates_table
from unconfound.inspection.evaluation.comparison import Comparison
from unconfound.inspection.metrics import (
    Calibration,
    Score,
    Scores,
    Tally,
    calibration,
    detection,
    f1,
    mean,
    ranking,
    score,
    share,
)
from unconfound.inspection.terminal import MOST_ROWS, counted, short
from unconfound.model.decision import Decision
from unconfound.stats.intervals import Estimate

# Beyond both of these the probabilities are not kept, so that memory does not grow with
# images x classes. There is then no AUC and no average precision.
_FEW_CLASSES, _MOST_PROBABILITIES = 10, 3_000_000

Name = TypeVar("Name")


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(BaseEvaluation):
    """Every image is scored, whether or not the model would leave it to a person."""

    task = "classes"
    keys = (
        "balanced_accuracy",
        "accuracy",
        "roc_auc",
        "average_precision",
        "f1",
        "sensitivity",
        "specificity",
        "positive_predictive_value",
        "negative_predictive_value",
        "answered",
        "answered_accuracy",
    )
    headline = ("balanced_accuracy", "roc_auc", "sensitivity", "specificity", "answered")
    per_image = ("predicted", "confidence", "probabilities", "is_answered")

    classes: list[str]
    predicted: np.ndarray  # class numbers
    confidence: np.ndarray
    probabilities: np.ndarray | None = None
    is_answered: np.ndarray | None = None  # None unless the model may abstain
    validation_accuracy: float | None = None  # what the model scored when it was fitted
    against: Comparison | None = None

    @classmethod
    def of(
        cls,
        classes: list[str],
        examples: Examples,
        probabilities: Iterable[np.ndarray],
        decision: Decision | None = None,
    ) -> Self:
        decision = decision or Decision()
        is_kept = len(classes) <= max(_FEW_CLASSES, _MOST_PROBABILITIES / len(examples))
        none = np.empty((0, len(classes)))
        pieces = [(*decision.decide(p, classes), p if is_kept else none) for p in probabilities]
        predicted, confidence, is_answered, kept = map(np.concatenate, zip(*pieces, strict=True))
        return cls(
            examples,
            classes,
            predicted,
            confidence,
            kept if is_kept else None,
            None if decision.unsure_up_to is None else is_answered,
            positive=decision.aims.positive,
        )

    def widened(self, classes: list[str]) -> Self:
        """The same answers, among more classes than the model knew."""
        columns, wide = encode(self.classes, classes), None
        if self.probabilities is not None:
            wide = np.zeros((self.count, len(classes)), self.probabilities.dtype)
            wide[:, columns] = self.probabilities
        return replace(self, classes=classes, predicted=columns[self.predicted], probabilities=wide)

    @cached_property
    def labels(self) -> np.ndarray:
        return encode(self.examples.labels, self.classes)

    @property
    def answers(self) -> np.ndarray:
        """Class names."""
        return np.array(self.classes)[self.predicted]

    @cached_property
    def scores(self) -> Scores:
        """Keyed by class number."""
        return score(self.labels, self.predicted, self.examples.groups, self.clusters)

    @cached_property
    def class_scores(self) -> dict[int, dict[str, Score | None]]:
        """Each class that occurs, against the rest."""

        def against_rest(k: int) -> dict[str, Score | None]:
            truth, said = self.labels == k, self.predicted == k
            ranked = {} if self.probabilities is None else ranking(truth, self.probabilities[:, k])
            return ranked | {
                "accuracy": share(said, truth),
                "f1": f1(truth, said),
                "positive_predictive_value": share(truth, said),
            }

        return {k: against_rest(k) for k in np.unique(self.labels).tolist()}

    def class_estimates(self, k: int) -> dict[str, Estimate]:
        return {key: s.estimate(self.clusters) for key, s in self.class_scores[k].items() if s}

    @property
    def focus(self) -> int | None:
        """The class whose own AUC, average precision and F1 stand in for the classes' mean."""
        is_binary = self.positive is not None and len(self.classes) == 2
        return self.classes.index(str(self.positive)) if is_binary else None

    def measure(self) -> dict[str, Score | None]:
        is_right, each = self.labels == self.predicted, self.class_scores
        scores = {
            "accuracy": share(is_right),
            "balanced_accuracy": mean([one["accuracy"] for one in each.values()]),
        }
        if self.positive is not None:
            k = self.classes.index(self.positive)
            scores |= detection(self.labels == k, self.predicted == k)
        averaged = [one for k, one in each.items() if self.focus in (None, k)]
        for key in ("roc_auc", "average_precision", "f1"):
            scores[key] = mean([one.get(key) for one in averaged])
        if self.is_answered is not None:
            scores["answered"] = share(self.is_answered)
            scores["answered_accuracy"] = share(is_right, self.is_answered)
        return scores

    def _pooled(self, subjects: list[np.ndarray]) -> Self:
        """The class that most of a subject's images get. On a tie, the one they are surer of."""

        def vote(rows: np.ndarray) -> int:
            votes = 1 + self.confidence[rows] / (len(rows) + 1)
            return int(np.bincount(self.predicted[rows], votes).argmax())

        each = self.probabilities
        return replace(
            self.subset(np.array([rows[0] for rows in subjects])),
            predicted=np.array([vote(rows) for rows in subjects]),
            probabilities=None if each is None else np.stack([each[r].mean(0) for r in subjects]),
            is_answered=None,
        )

    def ranked_columns(self) -> list[tuple[str, np.ndarray, np.ndarray, float]]:
        if self.probabilities is None:
            return []
        return [
            (self.classes[k], self.labels == k, self.probabilities[:, k], auc.value)
            for k, scores in self.class_scores.items()
            if (auc := scores["roc_auc"]) and self.focus in (None, k)
        ]

    @cached_property
    def calibration(self) -> Calibration:
        return calibration(self.confidence, self.labels == self.predicted, self.clusters)

    @cached_property
    def confusions(self) -> Counter[tuple[int, int]]:
        """How often each true class got each answer."""
        return Counter(zip(self.labels.tolist(), self.predicted.tolist(), strict=True))

    @property
    def per_class(self) -> list[tuple[str, Tally]]:
        return [(self.classes[label], tally) for label, tally in self.scores.classes.items()]

    @property
    def per_group(self) -> list[tuple[str, Tally]]:
        return sorted(self.scores.groups.items(), key=lambda row: natural_key(row[0]))

    @property
    def per_cell(self) -> list[tuple[str, str, Tally]]:
        return [(self.classes[k], group, tally) for (k, group), tally in self.scores.cells.items()]

    @property
    def absent(self) -> list[str]:
        return [name for k, name in enumerate(self.classes) if k not in self.class_scores]

    def composition(self) -> dict[str, str]:
        counts = np.bincount(self.labels, minlength=len(self.classes))
        return dict(zip(self.classes, map("{:,}".format, counts), strict=True))

    def in_words(self, row: int) -> tuple[str, str]:
        return self.classes[self.labels[row]], self.classes[self.predicted[row]]

    def mistakes(self) -> np.ndarray:
        rows = np.flatnonzero(self.labels != self.predicted)
        return rows[np.argsort(-self.confidence[rows], kind="stable")]

    def summary_json(self) -> dict[str, Any]:
        figures: dict[str, Any] = super().summary_json() | self.scores.overall.to_json()
        answered = {"answered": 1.0} if self.is_answered is None else {}
        return figures | answered | {"absent_classes": self.absent}

    def to_json(self) -> dict[str, Any]:
        keys = ("roc_auc", "average_precision", "f1", "positive_predictive_value")
        figures: dict[str, Any] = super().to_json() | {
            "worst_group_accuracy": self.scores.worst_group_accuracy,
            "per_class": [
                {"class": self.classes[k]}
                | tally.to_json()
                | estimates_json(self.class_estimates(k), keys)
                for k, tally in self.scores.classes.items()
            ],
            "per_group": [{"group": name} | tally.to_json() for name, tally in self.per_group],
            "per_cell": [{"class": k, "group": g} | t.to_json() for k, g, t in self.per_cell],
            "calibration": self.calibration.to_json(),
        }
        if self.against is not None:
            figures["against"] = (figures["against"] or {}) | self.against.to_json()
        return figures

    def remarks(self) -> list[str]:
        scores, lines = self.scores, []
        if self.positive is not None:
            lines.append(f"The positive class is '{short(self.positive)}'.")
        if scores.worst_cell is not None:
            (label, group), worst = scores.worst_cell, scores.cells[scores.worst_cell]
            lines.append(
                f"Worst-group accuracy is {worst.accuracy:.1%}: {worst.correct:,} of "
                f"{worst.count:,}, for {short(self.classes[label])} in {short(group)}."
            )
        lines.append(f"The calibration error is {self.calibration.expected_error:.1%}.")
        if absent := self.absent:
            lines.append(f"The data has none of {len(absent):,} of {len(self.classes):,} classes.")
        if self.probabilities is None:
            lines.append(f"AUC is left out: {counted(self.count, self.unit)} of so many classes.")
        return lines + super().remarks()

    def tables(self) -> list[list[str]]:
        by_class = [
            (self.classes[k], tally.count, self.class_estimates(k))
            for k, tally in weakest(list(self.scores.classes.items()), MOST_ROWS)
        ]
        by_group = [
            (name, tally.count, {"accuracy": Estimate(tally.accuracy, tally.interval)})
            for name, tally in weakest(self.per_group, MOST_ROWS)
        ]
        return [
            estimates_table("class", by_class, len(self.scores.classes)),
            estimates_table("group", by_group, len(self.scores.groups)),
        ]

    def comparison_lines(self) -> list[str]:
        return (
            [] if self.against is None else [self.against.text(), "", *super().comparison_lines()]
        )


def weakest(rows: list[tuple[Name, Tally]], most: int) -> list[tuple[Name, Tally]]:
    """All the rows as they are or, if they are too many, the least accurate."""
    if len(rows) <= most:
        return rows
    return sorted(rows, key=lambda row: (row[1].accuracy, -row[1].count))[:most]
