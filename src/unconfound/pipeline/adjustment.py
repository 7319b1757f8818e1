"""What some cues alone say of each row's label, as offsets to train with and weights to score by.

All is cross-fitted: only the labels of the rows in `pool` are read.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import norm
from sklearn.linear_model import RidgeCV
from torch import Tensor

from unconfound.audit.propensity import independence_weights, log_propensities
from unconfound.stats.association import comparable_classes
from unconfound.stats.folds import fold_numbers
from unconfound.stats.probe import out_of_fold, principal_components, unit_spread
from unconfound.targets import Labels, Number, Target

_FOLDS = 5
_MOST_FITTED = 2000
_RIDGES = np.logspace(-3, 2, 11)
_MOST_WEIGHT = 10  # of one row, in mean weights
_MOST_OFFSET = 1.0  # a number's, in standard deviations


@dataclass(frozen=True)
class Adjustment:
    offsets: Tensor  # N x logits. Added in training, they leave the model what the cues miss.
    weights: Tensor  # N. Under them, cues and label are independent.


def adjustment(
    task: Target,
    cues: Sequence[np.ndarray],
    attributes: Sequence[np.ndarray],
    y: Tensor,
    clusters: np.ndarray,
    pool: Tensor,
    features: Callable[[], np.ndarray],
) -> Adjustment:
    """An attribute is each row's group. `features` gives what the model reads of each row."""
    cues = [*cues, *(unit_spread(np.eye(groups.max() + 1)[groups]) for groups in attributes)]
    if isinstance(task, Number):
        return _for_number(cues, y.numpy(), clusters, pool.numpy(), features)
    if isinstance(task, Labels):
        return _for_labels(cues, attributes, y, clusters, pool)
    offsets = _for_classes(cues, attributes, y, clusters, pool)
    return Adjustment(offsets, independence_weights(offsets, y))


def _for_classes(
    cues: Sequence[np.ndarray],
    attributes: Sequence[np.ndarray],
    y: Tensor,
    clusters: np.ndarray,
    pool: Tensor,
) -> Tensor:
    """Classes that share no site are left on equal terms, or the model would never part them."""
    log_p = log_propensities(cues, y, clusters, pool)
    for groups in attributes:
        labels, own = y[pool].numpy(), groups[pool.numpy()]
        rivals = np.ones((groups.max() + 1, log_p.shape[1]), bool)  # the classes, for each group
        rivals[own, : labels.max() + 1] = comparable_classes(labels, own)[labels]
        if not (is_rival := torch.from_numpy(rivals[groups])).all():
            mean = (log_p.exp() * is_rival).sum(1, keepdim=True) / is_rival.sum(1, keepdim=True)
            log_p = torch.where(is_rival, log_p, mean.log()).log_softmax(1)
    return log_p


def _for_labels(
    cues: Sequence[np.ndarray],
    attributes: Sequence[np.ndarray],
    y: Tensor,
    clusters: np.ndarray,
    pool: Tensor,
) -> Adjustment:
    """Each label is two classes of its own."""
    offsets, weights = torch.zeros_like(y), torch.ones(len(y)).double()
    for column, truth in enumerate(y.T):
        label, known = truth.nan_to_num().long(), pool[~truth[pool].isnan()]
        if len(label[known].unique()) == 2:
            log_p = _for_classes(cues, attributes, label, clusters, known)
            offsets[:, column] = log_p[:, 1] - log_p[:, 0]
            ratio = 2 * independence_weights(log_p, label) * label.bincount()[label]
            weights *= torch.where(truth.isnan(), 1, ratio)
    return Adjustment(offsets, weights.clamp_max(_MOST_WEIGHT))


def _for_number(
    cues: Sequence[np.ndarray],
    y: np.ndarray,
    clusters: np.ndarray,
    pool: np.ndarray,
    features: Callable[[], np.ndarray],
) -> Adjustment:
    """With Gaussians, a model that uses the cues answers too high by a multiple of their error e.

    e is the part of their guess at y that y does not explain. The offset is the multiple of e
    with which a ridge regression's held-out answers no longer follow e.
    """
    folds = np.full(len(y), -1)
    folds[pool] = fold_numbers(y[pool], clusters[pool], _FOLDS, seed=0)
    guess = _ridge(np.concatenate(cues, axis=1), y, folds) if cues else np.zeros_like(y)
    luck = 2 / np.sqrt(len(pool))
    if np.cov(guess[pool], y[pool])[0, 1] <= luck * guess[pool].std() * y[pool].std():
        return Adjustment(torch.zeros(len(y), 1), torch.ones(len(y)).double())

    powers = np.vander(y, 4)
    e = guess - powers @ np.linalg.lstsq(powers[pool], guess[pool], rcond=None)[0]
    e /= e[pool].std() + 1e-6
    x = principal_components([features()])
    leaning, visible = (float(_ridge(x, aim, folds)[pool] @ e[pool]) / len(pool) for aim in (y, e))
    multiple = np.clip(leaning * visible / (visible**2 + luck**2), 0, _MOST_OFFSET)
    log_ratio = norm.logpdf(y) - norm.logpdf(y, guess, (y - guess)[pool].std() + 1e-6)
    weights = np.exp(log_ratio.clip(max=np.log(_MOST_WEIGHT)))
    return Adjustment(torch.tensor(multiple * e[:, None]).float(), torch.tensor(weights).double())


def _ridge(x: np.ndarray, y: np.ndarray, folds: np.ndarray) -> np.ndarray:
    def fit(rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        model = RidgeCV(_RIDGES).fit(x[rows], y[rows])
        return lambda others: model.predict(others)[:, None]

    return out_of_fold(x, y, folds, fit, _MOST_FITTED)[:, 0]
