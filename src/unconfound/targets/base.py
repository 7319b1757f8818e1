"""The interface of a task.

    labels --encode--> y <--log_likelihood-- logits --answers--> what users get

Logits are a network's outputs, one for each of `names`, whatever the task.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from unconfound.data.examples import Examples
from unconfound.errors import UnconfoundError
from unconfound.stats.folds import strata

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Target(ABC):
    """How labels are encoded, stratified, scored and calibrated, and their log-likelihood."""

    name: ClassVar[str]  # as --task takes it
    score_name: ClassVar[str]  # of what `shown` gives
    output_name: ClassVar[str] = "probabilities"  # of the answers, in an exported graph
    no_calibration: ClassVar[dict[str, Any]]  # the fields that `calibrated` sets, as they start

    names: tuple[str, ...]  # of the logits: the classes, the labels, or the one number

    def __post_init__(self) -> None:
        if not isinstance(self.names, tuple) or not all(isinstance(n, str) for n in self.names):
            raise ValueError("its classes are not a list of names")
        if len(set(self.names)) != len(self.names):
            raise ValueError("a class is named twice")

    @classmethod
    @abstractmethod
    def of(cls, examples: Examples) -> Self:
        """From training examples. Refuses those that leave nothing to learn."""

    @abstractmethod
    def __str__(self) -> str:
        """Such as '3 classes'."""

    @property
    def columns(self) -> tuple[str, ...]:
        """Of the answers."""
        return self.names

    def aligned(self, examples: Examples) -> Examples:
        """Other examples, with their labels as this task names them. Refuses unknown ones."""
        if examples.task != self.name:
            raise UnconfoundError(
                f"The model's task is '{self.name}', but these labels were read as "
                f"'{examples.task}'. Give labels of the model's kind, or add --task {self.name}."
            )
        return examples

    @abstractmethod
    def encode(self, labels: np.ndarray) -> np.ndarray:
        """y, as `stats` takes it, from the labels of examples that are `aligned`."""

    def strata(self, y: np.ndarray) -> np.ndarray:
        """A small number for each row, by which splits and samples are balanced."""
        return strata(y)

    def alike(self, y: np.ndarray) -> np.ndarray:
        """A number for each row, shared by rows of the same or a similar label."""
        return self.strata(y)

    def class_counts(self, y: np.ndarray) -> tuple[int, ...]:
        """Empty where there are no classes to balance."""
        return ()

    def missing(self, y: np.ndarray) -> list[str]:
        """The classes or labels that none of these rows has."""
        return []

    @abstractmethod
    def log_likelihood(self, logits: Tensor, y: Tensor) -> Tensor:
        """log p(y | logits) of shape (..., N), for logits of shape (..., N, names)."""

    @abstractmethod
    def mean(self, logits: Tensor) -> Tensor:
        """E[y | logits]. Several models' means can be averaged."""

    @abstractmethod
    def link(self, mean: Tensor) -> Tensor:
        """Logits that have this mean."""

    @abstractmethod
    def credit(self, logits: Tensor, y: Tensor) -> Tensor:
        """What each row earns, at most 1. The mean is the task's *accuracy*."""

    @abstractmethod
    def lead(self, logits: Tensor, y: Tensor) -> tuple[float, float]:
        """How far the logits are ahead of a blind guess, and that guess's standard error."""

    def shown(self, accuracy: float) -> str:
        return f"{accuracy:.1%}"

    @abstractmethod
    def calibrated(self, logits: Tensor, y: Tensor) -> Self:
        """The same task, with its calibration fitted to a model's held-out logits."""

    def uncalibrated(self) -> Self:
        return replace(self, **self.no_calibration)

    def at_site(self, logits: Tensor, y: Tensor) -> Self:
        """The same task, with its intervals or thresholds set on held-out, `scaled` logits."""
        return self

    def scaled(self, logits: Tensor) -> Tensor:
        """The logits as calibrated."""
        return logits

    def answers(self, logits: Tensor) -> Tensor:
        """N x columns, from logits that are `scaled`. It can be exported."""
        return self.mean(logits)

    @abstractmethod
    def words(self, answers: np.ndarray) -> list[str]:
        """Each row of answers as a short text."""

    def named(self, answers: np.ndarray) -> list[set[str]]:
        """The names that each row of answers gives. A number gives none."""
        return [set() for _ in answers]

    def to_json(self) -> dict[str, Any]:
        fields = {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}
        return {"task": self.name, "classes": fields.pop("names")} | fields


def check_finite(*numbers: float) -> None:
    if not all(isinstance(number, int | float) and math.isfinite(number) for number in numbers):
        raise ValueError("its task is not valid")
