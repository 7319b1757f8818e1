"""Several labels for each image, or none. y is N x labels, of 1, 0 and NaN for unknown.

The answers are each label's own probability.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from unconfound.data.examples import Examples
from unconfound.data.limits import check_limit
from unconfound.data.names import some_of
from unconfound.errors import UnconfoundError
from unconfound.targets.base import Target, check_finite

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Labels(Target):
    name = "labels"
    score_name = "mean ROC AUC"
    no_calibration: ClassVar = {"slopes": (), "intercepts": (), "thresholds": ()}

    log_odds: tuple[float, ...] = ()  # of each label in training. A logit says how far from them.
    # One for each label, or none before calibration.
    slopes: tuple[float, ...] = ()
    intercepts: tuple[float, ...] = ()
    thresholds: tuple[float, ...] = ()  # a label is answered from this probability up

    def __post_init__(self) -> None:
        super().__post_init__()
        check_finite(*self.log_odds, *self.slopes, *self.intercepts, *self.thresholds)
        counts = {len(self.slopes), len(self.intercepts), len(self.thresholds)}
        counts.add(len(self.log_odds))
        if len(self.slopes) != len(self.intercepts) or counts - {0, len(self.names)}:
            raise ValueError("its task is not valid")

    @classmethod
    def of(cls, examples: Examples) -> Self:
        names, y = examples.label_names, examples.labels
        check_limit("The data", len(names), "classes")
        if not ((y == 0).any(0) & (y == 1).any(0)).any():
            raise UnconfoundError(
                "No label is present in some training examples and absent from others, so there "
                "is nothing to learn. Check the labels, or give --label-column."
            )
        odds = ((y == 1).sum(0) + 1) / ((y == 0).sum(0) + 1)
        return cls(tuple(names), tuple(np.log(odds).tolist()))

    def __str__(self) -> str:
        return f"{len(self.names):,} label{'s' * (len(self.names) != 1)}"

    def aligned(self, examples: Examples) -> Examples:
        is_present = (super().aligned(examples).labels == 1).any(0)
        present = np.array(examples.label_names)[is_present].tolist()
        if unknown := [repr(name) for name in present if name not in self.names]:
            raise UnconfoundError(
                f"These labels are not among the model's: {some_of(unknown, 50)}. "
                f"It knows {some_of([repr(name) for name in self.names], 20)}. "
                "Rename or remove them, or train with examples of them."
            )
        return examples.with_label_names(self.names)

    def encode(self, labels: np.ndarray) -> np.ndarray:
        return labels.astype(np.float32)

    def alike(self, y: np.ndarray) -> np.ndarray:
        return np.unique(y == 1, axis=0, return_inverse=True)[1].ravel()

    def missing(self, y: np.ndarray) -> list[str]:
        return np.array(self.names)[~(y == 1).any(0)].tolist()

    def log_likelihood(self, logits: Tensor, y: Tensor) -> Tensor:
        from torch.nn.functional import logsigmoid

        margins = (logits + self._prior(logits)) * (2 * y.nan_to_num() - 1)
        return (logsigmoid(margins) * ~y.isnan()).sum(-1)

    def mean(self, logits: Tensor) -> Tensor:
        return (logits + self._prior(logits)).sigmoid()

    def link(self, mean: Tensor) -> Tensor:
        return mean.clamp_min(1e-30).log() - (1 - mean).clamp_min(1e-7).log() - self._prior(mean)

    def credit(self, logits: Tensor, y: Tensor) -> Tensor:
        """Its mean is the labels' mean ROC AUC. A pair in the wrong order costs both its rows."""
        costs = [
            _misranked(scores, truth)
            for scores, truth in zip(logits.T.numpy(), y.T.numpy(), strict=True)
            if (truth == 0).any() and (truth == 1).any()
        ]
        return 1 - logits.double().new_tensor(np.mean(costs or [np.full(len(y), 0.5)], axis=0))

    def lead(self, logits: Tensor, y: Tensor) -> tuple[float, float]:
        """In mean ROC AUC."""
        variances = (1 / (y == 1).sum(0) + 1 / (y == 0).sum(0)) / 12
        variances = variances[variances.isfinite()]
        luck = float(variances.sum().sqrt()) / len(variances) if len(variances) else 0.5
        return float(self.credit(logits, y).mean()) - 0.5, luck

    def shown(self, accuracy: float) -> str:
        return f"{accuracy:.3f}"

    def calibrated(self, logits: Tensor, y: Tensor) -> Self:
        """Platt's scaling for each label, and the threshold of its best expected F1."""
        priors = self.log_odds or [0.0] * len(self.names)
        fitted = map(_platt, logits.double().T.numpy(), y.T.numpy(), priors)
        slopes, intercepts = zip(*fitted, strict=True)
        task = replace(self, slopes=slopes, intercepts=intercepts)
        return task.at_site(task.scaled(logits.double()), y)

    def at_site(self, logits: Tensor, y: Tensor) -> Self:
        probabilities = self.mean(logits.double()).numpy()
        return replace(self, thresholds=tuple(map(_f1_threshold, probabilities.T)))

    def scaled(self, logits: Tensor) -> Tensor:
        if not self.slopes:
            return logits
        return logits * logits.new_tensor(self.slopes) + logits.new_tensor(self.intercepts)

    def present(self, answers: np.ndarray) -> np.ndarray:
        """N x labels: whether each is answered."""
        return answers >= np.array(self.thresholds or 0.5)

    def named(self, answers: np.ndarray) -> list[set[str]]:
        return [set(np.array(self.names)[row].tolist()) for row in self.present(answers)]

    def words(self, answers: np.ndarray) -> list[str]:
        return ["; ".join(np.array(self.names)[row]) for row in self.present(answers)]

    def _prior(self, like: Tensor) -> Tensor:
        return like.new_tensor(self.log_odds or 0.0)


def _misranked(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each row's part of 1 - AUC, as a mean over the rows."""
    cost = np.zeros(len(truth))
    for value, sign in ((1, -1), (0, 1)):
        own, others = sign * scores[truth == value], np.sort(sign * scores[truth == 1 - value])
        wrong = (others.searchsorted(own, "left") + others.searchsorted(own, "right")) / 2
        cost[truth == value] = wrong / len(others) * len(truth) / (2 * len(own))
    return cost


def _platt(scores: np.ndarray, truth: np.ndarray, log_odds: float) -> tuple[float, float]:
    """The likeliest slope and intercept. A standard normal prior keeps a rare label's in place."""
    from scipy.optimize import minimize

    scores, signs = scores[~np.isnan(truth)], 2 * truth[~np.isnan(truth)] - 1

    def loss(point: np.ndarray) -> float:
        log_slope, intercept = point
        margins = signs * (np.exp(log_slope) * scores + intercept + log_odds)
        return np.logaddexp(0, -margins).sum() + point @ point / 2

    log_slope, intercept = minimize(loss, np.zeros(2), bounds=[(-5, 3), (-20, 20)]).x
    return float(np.exp(log_slope)), float(intercept)


def _f1_threshold(probabilities: np.ndarray) -> float:
    """Half the best F1 that calibrated probabilities promise, at which that F1 is reached."""
    hits = np.sort(probabilities)[::-1].cumsum()
    return float((hits / (np.arange(1, len(hits) + 1) + hits[-1])).max())
