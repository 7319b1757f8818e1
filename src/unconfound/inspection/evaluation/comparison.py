"""Two models on the same labelled images."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from unconfound.data.examples import Examples
from unconfound.data.splits import class_names
from unconfound.inspection.metrics import rows_by
from unconfound.inspection.terminal import MOST_ROWS, name_of, paragraphs, table
from unconfound.stats.intervals import Z_95, design_effect


@dataclass(frozen=True)
class Difference:
    """The model's accuracy minus the other's."""

    only_model: int  # images on which only the model is right
    only_other: int
    both: int
    count: int
    design_effect: float = 1.0

    @classmethod
    def of(
        cls, right: np.ndarray, other_right: np.ndarray, subjects: np.ndarray | None
    ) -> "Difference":
        cells = right & ~other_right, ~right & other_right, right & other_right
        only_model, only_other, both = (int(cell.sum()) for cell in cells)
        effect = design_effect(1.0 * right - other_right, subjects)
        return cls(only_model, only_other, both, len(right), effect)

    @property
    def accuracy(self) -> float:
        return (self.both + self.only_model) / self.count

    @property
    def other_accuracy(self) -> float:
        return (self.both + self.only_other) / self.count

    @property
    def value(self) -> float:
        return (self.only_model - self.only_other) / self.count

    @property
    def interval(self) -> tuple[float, float]:
        """95%, paired: Wald's, after half an image is added to each cell of the 2 x 2 table."""
        effect = self.design_effect  # The counts are of independent images.
        b, c = self.only_model / effect + 0.5, self.only_other / effect + 0.5
        n = self.count / effect + 2
        centre, reach = (b - c) / n, Z_95 * math.sqrt(b + c - (b - c) ** 2 / n) / n
        return max(-1.0, centre - reach), min(1.0, centre + reach)

    @property
    def is_clear(self) -> bool:
        low, high = self.interval
        return low > 0 or high < 0

    def to_json(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "other_accuracy": self.other_accuracy,
            "difference": self.value,
            "interval": list(self.interval),
            "count": self.count,
        }


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """The answers are class names, since the two models may number their classes differently."""

    examples: Examples
    labels: np.ndarray
    answers: np.ndarray
    other_answers: np.ndarray
    subjects: np.ndarray | None = None

    @cached_property
    def overall(self) -> Difference:
        return self._among(slice(None))

    @cached_property
    def per_class(self) -> list[tuple[str, Difference]]:
        return self._by(self.labels)

    @cached_property
    def per_group(self) -> list[tuple[str, Difference]]:
        return [] if self.examples.groups is None else self._by(self.examples.groups)

    @cached_property
    def per_cell(self) -> list[tuple[tuple[str, str], Difference]]:
        if self.examples.groups is None:
            return []
        cells = rows_by(zip(self.labels.tolist(), self.examples.groups.tolist(), strict=True))
        return [(cell, self._among(rows)) for cell, rows in cells.items()]

    @cached_property
    def disagreements(self) -> np.ndarray:
        """The rows to which the two give different answers."""
        return np.flatnonzero(self.answers != self.other_answers)

    def _by(self, keys: np.ndarray) -> list[tuple[str, Difference]]:
        return [(name, self._among(keys == name)) for name in class_names(keys)]

    def _among(self, rows: np.ndarray | slice) -> Difference:
        right, other = (
            one[rows] == self.labels[rows] for one in (self.answers, self.other_answers)
        )
        return Difference.of(right, other, None if self.subjects is None else self.subjects[rows])

    @property
    def verdict(self) -> str:
        overall = self.overall
        if not overall.is_clear:
            return "These images do not show which of the two models is more accurate."
        return f"The model is {'more' if overall.value > 0 else 'less'} accurate than the other."

    def to_json(self) -> dict[str, Any]:
        return self.overall.to_json() | {
            "per_class": [{"class": name} | d.to_json() for name, d in self.per_class],
            "per_group": [{"group": name} | d.to_json() for name, d in self.per_group],
            "per_cell": [{"class": k, "group": g} | d.to_json() for (k, g), d in self.per_cell],
            "disagreements": [
                {
                    "path": name_of(self.examples.inputs, row),
                    "label": str(self.labels[row]),
                    "answer": str(self.answers[row]),
                    "other_answer": str(self.other_answers[row]),
                }
                for row in self.disagreements.tolist()
            ],
        }

    def text(self) -> str:
        overall = self.overall
        summary = [
            self.verdict,
            f"They disagree on {len(self.disagreements):,} of {overall.count:,}. Only the model "
            f"is right on {overall.only_model:,}, and only the other on {overall.only_other:,}.",
        ]
        by_class = [("(all)", overall), *largest(self.per_class, MOST_ROWS)]
        by_group = largest(self.per_group, MOST_ROWS)
        is_cut = max(len(self.per_class), len(self.per_group)) > MOST_ROWS
        rest = ["These are the largest differences. --json lists them all."] if is_cut else []
        return paragraphs(summary, _table("class", by_class), _table("group", by_group), rest)


def largest(rows: list[Any], most: int) -> list[Any]:
    """All the named differences as they are or, if they are too many, the largest."""
    if len(rows) <= most:
        return rows
    return sorted(rows, key=lambda row: (-abs(row[1].value), -row[1].count))[:most]


def _table(kind: str, rows: list[tuple[str, Difference]]) -> list[str]:
    def figures(difference: Difference) -> list[str]:
        gap, low, high = (f"{100 * x:+.1f}" for x in (difference.value, *difference.interval))
        accuracies = difference.accuracy, difference.other_accuracy
        return [*map("{:.1%}".format, accuracies), gap, f"{low} to {high}"]

    heading = kind, "model", "other", "points", "95% interval"
    return table(heading, [[name, *figures(difference)] for name, difference in rows])
