"""A predictor's answers to some inputs in a few numbers each, whatever its task."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from unconfound.data.images import Inputs
from unconfound.model.decision import Decision
from unconfound.model.predictor import Predictor
from unconfound.targets import Labels, Number, Target
from unconfound.targets.number import COVERAGE


@dataclass(frozen=True, eq=False)
class Answers:
    """One class for each input. The subclasses hold several labels, and a number."""

    task: Target
    predicted: np.ndarray
    confidence: np.ndarray  # the probability that each answer is right, as the predictor has it
    margin: np.ndarray  # the smaller, the less sure

    measure = "accuracy"  # the name of the mean of `are_right`

    @staticmethod
    def of(model: Predictor, inputs: Inputs) -> "Answers":
        return Answers.joined(model.task, model.probabilities_in_pieces(inputs), model.decision)

    @staticmethod
    def joined(
        task: Target, pieces: Iterable[np.ndarray], decision: Decision | None = None
    ) -> "Answers":
        kinds: dict[str, type[Answers]] = {"labels": _LabelSets, "number": _Values}
        kind = kinds.get(task.name, Answers)
        columns = [kind._columns(task, piece, decision or Decision()) for piece in pieces]
        return kind(task, *map(np.concatenate, zip(*columns, strict=True)))

    @staticmethod
    def _columns(task: Target, piece: np.ndarray, decision: Decision) -> tuple[np.ndarray, ...]:
        chosen, confidence, _ = decision.decide(piece, task.names)
        second, first = np.partition(piece, -2)[:, -2:].T
        return chosen, confidence, first - second

    def __len__(self) -> int:
        return len(self.predicted)

    def are_right(self, labels: np.ndarray) -> np.ndarray:
        """`labels` are those of examples that are aligned with the task."""
        return self.predicted == self.task.encode(labels)

    def support(self, piece: np.ndarray) -> np.ndarray:
        """The probability that each answer is right, by other probabilities for the same inputs."""
        return piece[np.arange(len(piece)), self.predicted]

    def differ_from(self, other: "Answers") -> np.ndarray:
        return self.predicted != other.predicted

    @property
    def strata(self) -> np.ndarray:
        return self.predicted

    def text(self, row: int) -> str:
        return self.task.names[self.predicted[row]]

    @property
    def shares(self) -> np.ndarray:
        """How often each class or label is answered. A number has none."""
        return label_shares(self.task, self.predicted)


@dataclass(frozen=True, eq=False)
class _LabelSets(Answers):
    """An answer is right if every label that is known is right."""

    task: Labels
    measure = "share with every label right"

    @staticmethod
    def _columns(task: Target, piece: np.ndarray, decision: Decision) -> tuple[np.ndarray, ...]:
        assert isinstance(task, Labels)
        is_present = task.present(piece)
        confidence = _chance_of_sets(is_present, piece)
        return is_present, confidence, confidence

    def are_right(self, labels: np.ndarray) -> np.ndarray:
        return ((self.predicted == labels) | np.isnan(labels)).all(1)

    def support(self, piece: np.ndarray) -> np.ndarray:
        return _chance_of_sets(self.predicted, piece)

    def differ_from(self, other: Answers) -> np.ndarray:
        return (self.predicted != other.predicted).any(1)

    @property
    def strata(self) -> np.ndarray:
        return self.task.strata(self.task.encode(self.predicted))

    def text(self, row: int) -> str:
        return "; ".join(np.array(self.task.names)[self.predicted[row]]) or "no label"


@dataclass(frozen=True, eq=False)
class _Values(Answers):
    """An answer is right if its interval holds the true value."""

    task: Number
    measure = "coverage of the intervals"

    @staticmethod
    def _columns(task: Target, piece: np.ndarray, decision: Decision) -> tuple[np.ndarray, ...]:
        return piece, np.full(len(piece), COVERAGE), np.zeros(len(piece))

    def are_right(self, labels: np.ndarray) -> np.ndarray:
        return (self.predicted[:, 1] <= labels) & (labels <= self.predicted[:, 2])

    def support(self, piece: np.ndarray) -> np.ndarray:
        """Each other interval is taken as the middle of a normal distribution."""
        _, low, high = piece.T
        deviation = np.maximum(high - low, 1e-12) / (2 * ndtri((1 + COVERAGE) / 2))
        ends = ndtr((self.predicted[:, 1:].T - (low + high) / 2) / deviation)
        return ends[1] - ends[0]

    def differ_from(self, other: Answers) -> np.ndarray:
        """By more than half the training values' spread."""
        return np.abs(self.predicted[:, 0] - other.predicted[:, 0]) > self.task.scale / 2

    @property
    def strata(self) -> np.ndarray:
        return self.task.strata(self.task.encode(self.predicted[:, 0]))

    def text(self, row: int) -> str:
        return "{} ({} to {})".format(*map(self.task.text, self.predicted[row]))


def label_shares(task: Target, y: np.ndarray) -> np.ndarray:
    """The share of the rows that have each class or label."""
    if isinstance(task, Number):
        return np.empty(0)
    return (y == 1).mean(0) if isinstance(task, Labels) else np.array(task.class_counts(y)) / len(y)


def _chance_of_sets(is_present: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return np.where(is_present, probabilities, 1 - probabilities).prod(1)
