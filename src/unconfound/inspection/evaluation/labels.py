"""The evaluation of a model that gives each image several labels, or none."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from unconfound.data.examples import Examples
from unconfound.inspection.evaluation.base import (
    BaseEvaluation,
    Row,
    estimates_json,
    estimates_table,
)
from unconfound.inspection.metrics import Calibration, Score, calibration, detection, mean, ranking
from unconfound.inspection.terminal import MOST_ROWS, counted, short
from unconfound.targets import Labels

_MEANS = ("roc_auc", "average_precision", "f1")
_RATES = ("sensitivity", "specificity", "positive_predictive_value", "negative_predictive_value")


@dataclass(frozen=True, repr=False, eq=False)
class LabelsEvaluation(BaseEvaluation):
    """A cell whose truth is unknown counts in no score."""

    task = "labels"
    keys = _MEANS + _RATES
    headline = _MEANS
    per_image = ("probabilities", "is_said")

    probabilities: np.ndarray  # images x labels
    is_said: np.ndarray

    @classmethod
    def of(cls, task: Labels, examples: Examples, answers: Iterable[np.ndarray]) -> Self:
        probabilities = np.concatenate(list(answers))
        return cls(examples, probabilities, task.present(probabilities))

    @property
    def names(self) -> tuple[str, ...]:
        return self.examples.label_names

    @property
    def truth(self) -> np.ndarray:
        """1, 0, or NaN for unknown."""
        return self.examples.labels

    @cached_property
    def label_scores(self) -> list[dict[str, Score | None]]:
        columns = zip(self.truth.T, self.probabilities.T, self.is_said.T, strict=True)
        return [
            ranking(y == 1, scores, ~np.isnan(y)) | detection(y == 1, said, ~np.isnan(y))
            for y, scores, said in columns
        ]

    def measure(self) -> dict[str, Score | None]:
        scores = {key: mean([one[key] for one in self.label_scores]) for key in _MEANS}
        if self.positive is not None:
            own = self.label_scores[self.names.index(self.positive)]
            scores |= {key: own[key] for key in _RATES}
        return scores

    @cached_property
    def per_label(self) -> list[Row]:
        """The count is of the images that have the label."""
        counts = (self.truth == 1).sum(0).tolist()
        return [
            (name, count, {key: s.estimate(self.clusters) for key, s in scores.items() if s})
            for name, count, scores in zip(self.names, counts, self.label_scores, strict=True)
        ]

    def weakest_labels(self, most: int) -> list[Row]:
        """All the labels as they are or, if they are too many, those of the lowest AUC."""
        if len(self.names) <= most:
            return self.per_label
        ranked = [row for row in self.per_label if "roc_auc" in row[2]]
        return sorted(ranked, key=lambda row: row[2]["roc_auc"].value)[:most]

    @property
    def absent(self) -> list[str]:
        return np.array(self.names)[~(self.truth == 1).any(0)].tolist()

    def _pooled(self, subjects: list[np.ndarray]) -> Self:
        """The mean probabilities, and the labels that at least half of a subject's images get."""
        return replace(
            self.subset(np.array([rows[0] for rows in subjects])),
            probabilities=np.stack([self.probabilities[rows].mean(0) for rows in subjects]),
            is_said=np.stack([self.is_said[rows].mean(0) >= 0.5 for rows in subjects]),
        )

    def ranked_columns(self) -> list[tuple[str, np.ndarray, np.ndarray, float]]:
        known = ~np.isnan(self.truth.T)
        return [
            (name, self.truth[known[k], k] == 1, self.probabilities[known[k], k], auc.value)
            for k, name in enumerate(self.names)
            if (auc := self.label_scores[k]["roc_auc"])
        ]

    @cached_property
    def calibration(self) -> Calibration:
        """How often a label is present, by its probability. An image's cells count as one."""
        rows, columns = np.nonzero(~np.isnan(self.truth))
        clusters = rows if self.clusters is None else self.clusters[rows]
        cells = self.probabilities[rows, columns], self.truth[rows, columns] == 1
        return calibration(*cells, clusters)

    def composition(self) -> dict[str, str]:
        return dict(zip(self.names, map("{:,}".format, (self.truth == 1).sum(0)), strict=True))

    def mistakes(self) -> np.ndarray:
        is_wrong = self.truth == ~self.is_said
        gaps = np.where(is_wrong, np.abs(self.probabilities - self.truth), -1).max(1)
        return np.argsort(-gaps, kind="stable")[: is_wrong.any(1).sum()]

    def in_words(self, row: int) -> tuple[str, str]:
        label, answer = (np.array(self.names)[f] for f in (self.truth[row] == 1, self.is_said[row]))
        return "; ".join(label) or "none", "; ".join(answer) or "none"

    def to_json(self) -> dict[str, Any]:
        known = (~np.isnan(self.truth)).sum(0).tolist()
        return super().to_json() | {
            "per_label": [
                {"label": name, "positives": count, "count": n} | estimates_json(scores, self.keys)
                for (name, count, scores), n in zip(self.per_label, known, strict=True)
            ],
            "calibration": self.calibration.to_json(),
        }

    def remarks(self) -> list[str]:
        scored = sum(bool(scores["roc_auc"]) for scores in self.label_scores)
        lines = [f"AUC and average precision are means over {scored} of {len(self.names)} labels."]
        if self.positive is not None:
            lines.append(f"Sensitivity and the like are those of '{short(self.positive)}'.")
        if unknown := int(np.isnan(self.truth).sum()):
            lines.append(f"Left out {counted(unknown, 'cell')} whose truth is unknown.")
        return lines + super().remarks()

    def tables(self) -> list[list[str]]:
        return [estimates_table("label", self.weakest_labels(MOST_ROWS), len(self.names))]
