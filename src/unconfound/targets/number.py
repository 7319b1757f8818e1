"""A number for each image. y is standardised, and Gaussian about the one logit.

The answers are the value and the ends of its interval, in the user's own unit.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from unconfound.data.examples import Examples
from unconfound.errors import UnconfoundError
from unconfound.stats.folds import quantile_bins
from unconfound.targets.base import Target, check_finite

if TYPE_CHECKING:
    from torch import Tensor

COVERAGE = 0.9


@dataclass(frozen=True)
class Number(Target):
    name = "number"
    score_name = "mean absolute error"
    output_name = "values"
    no_calibration: ClassVar = {"reach": None}

    centre: float = 0.0
    scale: float = 1.0
    blind_error: float = 1.0  # the mean absolute error of always answering the median
    limits: tuple[float, float] = (-1e30, 1e30)  # of the training values, and so of the answers
    reach: float | None = None  # half the interval's width; None if nothing was held out

    def __post_init__(self) -> None:
        super().__post_init__()
        check_finite(self.centre, self.scale, self.blind_error, *self.limits, self.reach or 0)
        if (len(self.names), len(self.limits)) != (1, 2) or min(self.scale, self.blind_error) <= 0:
            raise ValueError("its task is not valid")

    @classmethod
    def of(cls, examples: Examples) -> Self:
        values = examples.labels.astype(np.float64)
        if not (np.abs(values) < 1e30).all():
            raise UnconfoundError("A label is NaN, infinite or beyond 1e30. Correct or remove it.")
        if not np.ptp(values):
            raise UnconfoundError(
                f"Every training example has the value {values[0]:g}, as if there were one sample, "
                "so there is nothing to learn. Check the labels, or give --label-column."
            )
        return cls(
            tuple(examples.label_names) or ("value",),
            centre=float(values.mean()),
            scale=float(values.std()),
            blind_error=float(np.abs(values - np.median(values)).mean()),
            limits=(float(values.min()), float(values.max())),
        )

    def __str__(self) -> str:
        return f"a number from {self.limits[0]:g} to {self.limits[1]:g}"

    @property
    def columns(self) -> tuple[str, ...]:
        return "value", "low", "high"

    def encode(self, labels: np.ndarray) -> np.ndarray:
        return ((labels - self.centre) / self.scale).astype(np.float32)

    def alike(self, y: np.ndarray) -> np.ndarray:
        return quantile_bins(y, max(2, round(len(y) ** 0.5)))

    def log_likelihood(self, logits: Tensor, y: Tensor) -> Tensor:
        """With unit variance, and but for a constant."""
        return -(logits[..., 0] - y).square() / 2

    def mean(self, logits: Tensor) -> Tensor:
        return logits

    def link(self, mean: Tensor) -> Tensor:
        return mean

    def credit(self, logits: Tensor, y: Tensor) -> Tensor:
        """Its mean is the share of a blind guess's absolute error that the model saves."""
        return 1 - self._errors(logits, y) / self.blind_error

    def lead(self, logits: Tensor, y: Tensor) -> tuple[float, float]:
        """In correlation, which shows a weak signal sooner than the error does."""
        ours, truth = logits[:, 0] - logits.mean(), y - y.mean()
        return float(ours @ truth / (ours.norm() * truth.norm() + 1e-12)), len(y) ** -0.5

    def shown(self, accuracy: float) -> str:
        return self.text((1 - accuracy) * self.blind_error)

    def calibrated(self, logits: Tensor, y: Tensor) -> Self:
        """Split conformal: a new error is under the k-th of n with probability k / (n + 1)."""
        if COVERAGE * (len(y) + 1) > len(y):
            return self
        reach = np.quantile(self._errors(logits, y).numpy(), COVERAGE, method="weibull")
        return replace(self, reach=float(reach))

    def at_site(self, logits: Tensor, y: Tensor) -> Self:
        return self.calibrated(logits, y)

    def answers(self, logits: Tensor) -> Tensor:
        """Without a calibration, the interval is as wide as the training values on each side."""
        reach = self.limits[1] - self.limits[0] if self.reach is None else self.reach
        return self._value(logits) + logits.new_tensor([0, -reach, reach])

    def words(self, answers: np.ndarray) -> list[str]:
        return [self.text(value) for value in answers[:, 0]]

    def text(self, value: float) -> str:
        """To a hundredth of the values' spread, or finer."""
        return f"{value:,.{max(0, 2 - int(np.floor(np.log10(self.scale))))}f}"

    def _value(self, logits: Tensor) -> Tensor:
        return (self.centre + self.scale * logits).clamp(*self.limits)

    def _errors(self, logits: Tensor, y: Tensor) -> Tensor:
        return (self._value(logits.double())[:, 0] - self.centre - self.scale * y.double()).abs()
