"""The evaluation of a model that gives each image a number."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unconfound.data.examples import Examples
from unconfound.inspection.evaluation.base import BaseEvaluation
from unconfound.inspection.metrics import Score, regression, share
from unconfound.targets.number import COVERAGE, Number


@dataclass(frozen=True, repr=False, eq=False)
class NumberEvaluation(BaseEvaluation):
    task = "number"
    keys = ("mean_absolute_error", "r_squared", "rank_correlation", "coverage")
    headline = keys[:3]
    per_image = ("predicted", "is_covered")

    number: Number
    predicted: np.ndarray
    is_covered: np.ndarray | None  # whether the label lies in the model's interval

    @classmethod
    def of(cls, number: Number, examples: Examples, answers: Iterable[np.ndarray]) -> Self:
        value, low, high = np.concatenate(list(answers)).astype(np.float64).T
        truth = examples.labels
        return cls(examples, number, value, (low <= truth) & (truth <= high))

    @property
    def truth(self) -> np.ndarray:
        return self.examples.labels

    @property
    def blind_error(self) -> float:
        """The least mean absolute error that one answer for all these images can have."""
        return float(np.abs(self.truth - np.median(self.truth)).mean())

    def measure(self) -> dict[str, Score | None]:
        coverage = None if self.is_covered is None else share(self.is_covered)
        return regression(self.truth, self.predicted) | {"coverage": coverage}

    def _pooled(self, subjects: list[np.ndarray]) -> Self:
        firsts = self.subset(np.array([rows[0] for rows in subjects]))
        means = np.array([self.predicted[rows].mean() for rows in subjects])
        return replace(firsts, predicted=means, is_covered=None)

    def composition(self) -> dict[str, str]:
        values = map(self.number.text, np.quantile(self.truth, [0, 0.5, 1]))
        return dict(zip(("Least", "Median", "Most"), values, strict=True))

    def mistakes(self) -> np.ndarray:
        errors = np.abs(self.predicted - self.truth)
        return np.argsort(-errors, kind="stable")[: np.count_nonzero(errors)]

    def in_words(self, row: int) -> tuple[str, str]:
        return self.number.text(self.truth[row]), self.number.text(self.predicted[row])

    def summary_json(self) -> dict[str, Any]:
        bias = float((self.predicted - self.truth).mean())
        return super().summary_json() | {"mean_error": bias, "blind_error": self.blind_error}

    def remarks(self) -> list[str]:
        return [
            f"Always answering the median would err by {self.number.text(self.blind_error)}. "
            f"The model's intervals are meant to hold {COVERAGE:.0%} of the labels.",
            *super().remarks(),
        ]
