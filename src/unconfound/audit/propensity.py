"""p(label | cues): what some cues alone say about each image's label."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional as F

from unconfound.stats.folds import fold_numbers
from unconfound.stats.probe import LinearProbe, fit_probe, out_of_fold

_FOLDS = 5
_MOST_FITTED = 5000
# It keeps the broad ways in which classes differ. The fine ones are more often real signal.
_RIDGE = 1e-3
_MOST_SHARPENING = 4
_UNIFORM_SHARE = 0.01  # bounds how sure the cues can be, and so the weight of a mislabelled image
_LEAST_PROPENSITY = 0.1  # of an equal share; it bounds the weight of one image


def log_propensities(
    cues: Sequence[np.ndarray], label: Tensor, clusters: np.ndarray, pool: Tensor
) -> Tensor:
    """log p(y | cues) of every row, under equal class shares, cross-fitted and calibrated.

    Only the labels of the rows in `pool` are read, and no row's own informs its value.
    """
    classes = int(label.max()) + 1
    logits = torch.zeros(len(label), classes)
    if cues:
        x, y, rows = np.concatenate(cues, axis=1), label.numpy(), pool.numpy()
        folds = np.full(len(y), -1)
        folds[rows] = fold_numbers(y[rows], clusters[rows], _FOLDS, seed=0)

        def fit(rows: np.ndarray) -> LinearProbe:
            # Two classes have two opposite columns, which halves the penalty on their difference.
            ridge = _RIDGE * (2 if classes == 2 else 1)
            return fit_probe(x[rows], y[rows], ridge, outputs=classes)

        logits = torch.from_numpy(out_of_fold(x, y, folds, fit, _MOST_FITTED))
        logits *= _sharpness(logits[pool], label[pool])
    return logits.softmax(1).mul_(1 - _UNIFORM_SHARE).add_(_UNIFORM_SHARE / classes).log_()


def _sharpness(logits: Tensor, label: Tensor) -> float:
    """The factor that calibrates them. It is near 0 for cues that predict nothing."""
    balance = 1 / label.bincount(minlength=logits.shape[1]).clamp_min(1).float()

    def loss(factor: float) -> float:
        return float(F.cross_entropy(logits * factor, label, balance))

    return minimize_scalar(loss, bounds=(0, _MOST_SHARPENING), method="bounded").x


def independence_weights(log_propensities: Tensor, label: Tensor) -> Tensor:
    """1 / p(y | cues), scaled to equal class shares. Under it, cues and label are independent."""
    propensity = log_propensities.gather(1, label[:, None])[:, 0].double().exp()
    weights = 1 / propensity.clamp_min(_LEAST_PROPENSITY / log_propensities.shape[1])
    weights = weights / label.bincount(weights)[label]
    return weights / weights.sum()
