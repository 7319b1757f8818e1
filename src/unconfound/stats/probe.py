"""The linear probe: a penalised linear model of `y`, and its answers out of fold.

`y` holds classes (integers from 0), a number (floats), or several labels (N x L, of 0, 1 and NaN
for unknown). A probe gives N x K logits, N x 1 values or N x L log odds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from unconfound.stats.folds import balanced_rows, fold_rows, strata

_MOST_FITTED = 20_000
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class LinearProbe:
    matrix: np.ndarray  # d x outputs
    bias: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x @ self.matrix + self.bias


def output_count(y: np.ndarray) -> int:
    return y.shape[1] if y.ndim == 2 else 1 if y.dtype.kind == "f" else int(y.max()) + 1


def balanced_weights(y: np.ndarray) -> np.ndarray:
    """Weights of the rows, or of each label's, that sum to 1 and give the classes equal shares."""
    if y.ndim == 2:
        weights = np.sum([(y == value) / (y == value).sum(0).clip(1) for value in (0, 1)], axis=0)
    else:
        weights = np.ones(len(y)) if y.dtype.kind == "f" else 1 / np.bincount(y)[y]
    return weights / weights.sum(0).clip(1e-12)


@torch.enable_grad()
def fit_probe(
    x: np.ndarray | Tensor,
    y: np.ndarray,
    ridge: float,
    *,
    weights: np.ndarray | None = None,
    offsets: np.ndarray | None = None,
    outputs: int | None = None,
    label_noise: float = 0.0,
    steps: int = 100,
) -> LinearProbe:
    """Minimise  -sum_i weight_i log p(y_i | probe(x_i) + offset_i) + ridge |matrix|^2 / 2.

    `weights` are balanced unless given. `label_noise` is the share of labels that are taken to be
    drawn at random. A tensor `x` is fitted on its own device.
    """
    inputs = (x if isinstance(x, Tensor) else torch.tensor(x)).float()
    outputs = outputs or output_count(y)
    weights = balanced_weights(y) if weights is None else weights
    offsets = np.zeros((len(y), 1)) if offsets is None else offsets
    columns = (
        inputs,
        torch.tensor(y, dtype=torch.float32 if y.ndim == 2 else None),
        inputs.new_tensor(weights.reshape(len(y), -1)),
        inputs.new_tensor(offsets),
    )
    batches = list(zip(*(column.split(_ROWS_AT_ONCE) for column in columns), strict=True))
    matrix = inputs.new_zeros(inputs.shape[1], outputs, requires_grad=True)
    bias = inputs.new_zeros(outputs, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [matrix, bias],
        max_iter=steps,
        tolerance_grad=1e-4,
        history_size=10,
        line_search_fn="strong_wolfe",
    )

    def objective() -> Tensor:
        optimiser.zero_grad()
        value = ridge / 2 * matrix.square().sum()
        value.backward()
        for rows, truth, weight, offset in batches:
            likelihood = _log_likelihood(rows @ matrix + bias + offset, truth, label_noise)
            loss = -(weight * likelihood).sum()
            loss.backward()
            value = value.detach() + loss.detach()
        return value

    optimiser.step(objective)
    return LinearProbe(matrix.numpy(force=True), bias.numpy(force=True))


def _log_likelihood(outputs: Tensor, y: Tensor, label_noise: float) -> Tensor:
    """N x 1, or N x L. A number is Gaussian with unit variance, and an unknown label counts 0."""
    if y.ndim == 2:
        y, choices = y.to(outputs), 2
        if_true = F.logsigmoid(outputs * (2 * y.nan_to_num() - 1)) * ~y.isnan()
    elif y.is_floating_point():
        return -(outputs - y.to(outputs)[:, None]).square() / 2
    else:
        choices = outputs.shape[1]
        if_true = outputs.log_softmax(1).gather(1, y.to(outputs.device, torch.int64)[:, None])
    if not label_noise:
        return if_true
    return ((1 - label_noise) * if_true.exp() + label_noise / choices).log()


def discriminant(x: np.ndarray, y: np.ndarray, classes: int) -> LinearProbe:
    """The probe of classes in closed form, for screening many cues: LDA with equal priors.

    At 1,000 classes `fit_probe`, and scikit-learn's LDA with a ridge, take seconds for each cue.
    """
    means = np.zeros((classes, x.shape[1]))
    np.add.at(means, y, x)
    means /= np.bincount(y, minlength=classes).clip(1)[:, None]
    residuals = x - means[y]
    ridge = (1e-3 + 1 / len(x)) * np.eye(x.shape[1])
    matrix = np.linalg.solve(residuals.T @ residuals / len(x) + ridge, means.T)
    return LinearProbe(matrix.astype(x.dtype), -(means * matrix.T).sum(1).astype(x.dtype) / 2)


def out_of_fold(
    x: np.ndarray,
    y: np.ndarray,
    folds: np.ndarray,
    fit: Callable[[np.ndarray], Callable[[np.ndarray], np.ndarray]],
    most: int = _MOST_FITTED,
) -> np.ndarray:
    """Each row's outputs from `fit(rows)`, on a balanced sample of at most `most` in other folds.

    A row whose fold is negative is never fitted on, and is answered with the first fold.
    """
    outputs = np.zeros((len(y), output_count(y)), np.float32)
    for rest, held in fold_rows(folds.clip(0)):
        rest = rest[folds[rest] >= 0]
        if (y[rest] != y[rest[:1]]).any():
            rest = rest[balanced_rows(strata(y[rest]), most, np.random.default_rng(0))]
            outputs[held] = fit(rest)(x[held])
            if y.ndim == 1 and y.dtype.kind != "f":
                # Nothing speaks for or against a class that these rows lack.
                is_seen = np.isin(np.arange(outputs.shape[1]), y[rest])
                middle = outputs[held][:, is_seen].mean(1, keepdims=True)
                outputs[held] = np.where(is_seen, outputs[held], middle)
    return outputs


def unit_spread(values: np.ndarray, least: float = 1e-6) -> np.ndarray:
    """Standardised columns, scaled so that all together count as much as one."""
    spread = np.maximum(values.std(0), least) * np.sqrt(values.shape[1])
    return (values - values.mean(0)) / spread


def principal_components(blocks: Sequence[np.ndarray], count: int = 128) -> np.ndarray:
    """Up to `count` components of each block, side by side. All blocks weigh the same."""
    from sklearn.decomposition import PCA  # It takes two seconds to load, and explain needs none.

    parts = []
    for block in map(unit_spread, blocks):
        if min(block.shape) > count and block.any():
            some = np.random.default_rng(0).permutation(len(block))[:_MOST_FITTED]
            block = PCA(count, random_state=0).fit(block[some]).transform(block)
        parts.append(block)
    return (np.concatenate(parts, axis=1) / np.sqrt(len(parts))).astype(np.float32)
