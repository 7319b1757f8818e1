"""The geometry of the charts. Templates draw them, so every name in them is escaped text."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unconfound.inspection.metrics import Tally

_MOST_POINTS = 200
_MOST_CURVES = 9
_MOST_RANKINGS = 6
_MOST_CONFUSED_CLASSES = 12

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: list[tuple[float, str]]

    @classmethod
    def around(cls, values: Sequence[float], is_percent: bool = False) -> "Axis":
        """An axis that begins and ends on a round number."""
        low, high = min(values), max(values)
        if math.isclose(low, high, rel_tol=1e-4, abs_tol=1e-9):
            margin = abs(high) / 10 or 0.1
            low, high = low - margin * (low != 0), high + margin
        rough = (high - low) / 4
        power = 10 ** math.floor(math.log10(rough))
        step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough * 0.999)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        marks = [step * number for number in range(first, last + 1)]
        labels = [f"{100 * mark:.5g}%" if is_percent else f"{mark:.6g}" for mark in marks]
        return cls(marks[0], marks[-1], list(zip(marks, labels, strict=True)))

    def share(self, value: float) -> float:
        """How far along the axis `value` lies, from 0 to 1."""
        return (value - self.low) / (self.high - self.low)


PERCENT_AXIS = Axis(0, 1, [(quarter / 4, f"{quarter / 4:.0%}") for quarter in range(5)])


@dataclass(frozen=True)
class Curve:
    title: str
    points: list[Point]
    x: Axis
    y: Axis


def training_curves(history: list[dict[str, Any]], score: str = "accuracy") -> list[Curve]:
    """One small chart for each quantity, because their scales have nothing in common."""
    kept = np.unique(np.linspace(0, len(history) - 1, _MOST_POINTS).round().astype(int))
    series: dict[str, list[Point]] = {}
    for check in (history[index] for index in kept):
        values = {
            f"Validation {score}": check.get("accuracy"),
            "Validation loss": check.get("loss"),
        }
        values |= {f"Training: {name.replace('_', ' ')}": v for name, v in check["terms"].items()}
        for title, value in values.items():
            if value is not None and math.isfinite(value):
                series.setdefault(title, []).append((check["epoch"], value))
    epochs = Axis.around([0, history[-1]["epoch"]])
    curves = []
    for title, points in list(series.items())[:_MOST_CURVES]:
        is_accuracy = title == f"Validation {score}"
        in_view = [0.8, 1] if is_accuracy else [0]  # A tight axis would make noise look like news.
        heights = Axis.around([*in_view, *(y for _, y in points)], is_accuracy)
        curves.append(Curve(title, points, epochs, heights))
    return curves


@dataclass(frozen=True)
class Matrix:
    """Rows are true classes and columns are answers. A part has a last column for the rest."""

    columns: list[str]
    rows: list[tuple[str, list[int]]]
    is_part: bool


def confusion_matrix(classes: list[str], counts: Mapping[tuple[int, int], int]) -> Matrix:
    """With many classes, the part that holds the commonest mix-ups."""
    totals: Counter[int] = Counter()
    for (label, _), count in counts.items():
        totals[label] += count
    by_interest = sorted(counts, key=lambda pair: (pair[0] == pair[1], -counts[pair], pair))
    involved = list(dict.fromkeys(label for pair in by_interest for label in pair))
    shown, is_part = involved[:_MOST_CONFUSED_CLASSES], len(involved) > _MOST_CONFUSED_CLASSES
    shown.sort()

    def row(label: int) -> list[int]:
        cells = [counts.get((label, answer), 0) for answer in shown]
        return [*cells, totals[label] - sum(cells)] if is_part else cells

    rows = [(classes[label], row(label)) for label in shown if totals[label]]
    return Matrix([classes[label] for label in shown], rows, is_part)


@dataclass(frozen=True)
class Ranking:
    """One class's or label's curves, as points from 0 to 1."""

    name: str
    auc: float
    roc: list[Point]
    precision_recall: list[Point]


def rankings(columns: Sequence[tuple[str, np.ndarray, np.ndarray, float]]) -> list[Ranking]:
    """For those with the lowest AUC, as many as one chart can tell apart."""
    from sklearn.metrics import precision_recall_curve, roc_curve

    def thinned(x: np.ndarray, y: np.ndarray) -> list[Point]:
        kept = np.unique(np.linspace(0, len(x) - 1, 3 * _MOST_POINTS).round().astype(int))
        return list(zip(x[kept].tolist(), y[kept].tolist(), strict=True))

    curves = []
    for name, truth, scores, auc in sorted(columns, key=lambda column: column[3])[:_MOST_RANKINGS]:
        precision, recall, _ = precision_recall_curve(truth, scores)
        steps = thinned(recall.repeat(2)[1:-1], precision.repeat(2)[:-2])
        curves.append(Ranking(name, auc, thinned(*roc_curve(truth, scores)[:2]), steps))
    return curves


def scatter(truth: np.ndarray, predicted: np.ndarray) -> Curve:
    """Predicted against true on equal axes, for a sample that a chart can tell apart."""
    rows = np.random.default_rng(0).permutation(len(truth))[: 5 * _MOST_POINTS]
    points = sorted(zip(truth[rows].tolist(), predicted[rows].tolist(), strict=True))
    axis = Axis.around([value for point in points for value in point])
    return Curve("Predicted against true", points, axis, axis)


def accuracy_histogram(tallies: Sequence[Tally]) -> list[int]:
    """How many fall in each tenth of accuracy."""
    tenths = [min(10 * tally.correct // tally.count, 9) for tally in tallies]
    return np.bincount(tenths, minlength=10).tolist()
