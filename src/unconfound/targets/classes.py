"""One class for each image. y is its number, and the answers are the classes' probabilities."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from unconfound.data.examples import Examples
from unconfound.data.limits import check_limit
from unconfound.data.splits import class_names, encode
from unconfound.errors import UnconfoundError
from unconfound.targets.base import Target

if TYPE_CHECKING:
    from torch import Tensor

_FITTED_TEMPERATURES = (0.1, 20.0)
_VALID_TEMPERATURES = (1e-6, 1e6)  # well within float32
_FEWEST_TO_CALIBRATE = 20  # With fewer, one mistake would flatten every probability.


@dataclass(frozen=True)
class Classes(Target):
    name = "classes"
    score_name = "accuracy"
    no_calibration: ClassVar = {"temperature": 1.0}

    temperature: float = 1.0  # divides the logits

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = _VALID_TEMPERATURES
        if not low <= self.temperature <= high:
            raise ValueError(f"its temperature is not a number from {low:g} to {high:g}")

    @classmethod
    def of(cls, examples: Examples) -> Self:
        names = class_names(examples.labels)
        check_limit("The data", len(names), "classes")
        if len(names) < 2:
            raise UnconfoundError(
                f"The training data has only one class, '{names[0]}', and a classifier needs two. "
                "Give the folder that holds the class folders, or add another class."
            )
        return cls(tuple(names))

    def __str__(self) -> str:
        return f"{len(self.names):,} classes"

    def aligned(self, examples: Examples) -> Examples:
        numbers = self.encode(super().aligned(examples).labels)
        return replace(examples, labels=np.array(self.names)[numbers])

    def encode(self, labels: np.ndarray) -> np.ndarray:
        return encode(labels, self.names)

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def class_counts(self, y: np.ndarray) -> tuple[int, ...]:
        return tuple(np.bincount(y, minlength=len(self.names)).tolist())

    def missing(self, y: np.ndarray) -> list[str]:
        return np.delete(self.names, y).tolist()

    def log_likelihood(self, logits: Tensor, y: Tensor) -> Tensor:
        index = y.expand(logits.shape[:-1]).unsqueeze(-1)
        return logits.log_softmax(-1).gather(-1, index).squeeze(-1)

    def mean(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def link(self, mean: Tensor) -> Tensor:
        return mean.clamp_min(1e-30).log()

    def credit(self, logits: Tensor, y: Tensor) -> Tensor:
        return (logits.argmax(1) == y).double()

    def lead(self, logits: Tensor, y: Tensor) -> tuple[float, float]:
        """In accuracy, with the classes weighted equally."""
        weights, chance = 1 / y.bincount()[y].double(), 1 / len(y.unique())
        weights /= weights.sum()
        luck = float(weights.norm()) * math.sqrt(chance * (1 - chance))
        return float(self.credit(logits, y) @ weights) - chance, luck

    def calibrated(self, logits: Tensor, y: Tensor) -> Self:
        """Temperature scaling (Guo et al., 2017)."""
        from scipy.optimize import minimize_scalar
        from torch.nn.functional import cross_entropy

        if len(y) < _FEWEST_TO_CALIBRATE:
            return self
        # As in Platt's method: n right answers out of n do not show that the model is never wrong.
        smoothing = 1 / (len(y) + 2)

        def loss(log_temperature: float) -> float:
            scaled = logits.double() / math.exp(log_temperature)
            return float(cross_entropy(scaled, y, label_smoothing=smoothing))

        best = minimize_scalar(loss, bounds=np.log(_FITTED_TEMPERATURES), method="bounded")
        return replace(self, temperature=math.exp(best.x))

    def scaled(self, logits: Tensor) -> Tensor:
        return logits / self.temperature

    def named(self, answers: np.ndarray) -> list[set[str]]:
        return [{name} for name in self.words(answers)]

    def words(self, answers: np.ndarray) -> list[str]:
        return [self.names[number] for number in answers.argmax(1)]
