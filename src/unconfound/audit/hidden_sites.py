"""Sites that nobody recorded: groups of images with a wide gap between them in every class.

Images fall into clusters by class too. Those differ from a site in one of two ways: the few
images in another class's cluster lie between the two, or they are mislabelled and show nothing
of their own class.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.mixture import GaussianMixture

from unconfound.audit.scoring import held_out_scores
from unconfound.stats.association import cross_table
from unconfound.stats.folds import fold_numbers
from unconfound.stats.probe import out_of_fold, principal_components, unit_spread

_CLUSTERED_COMPONENTS = 8
_FOLDS = 4
_FEWEST_IMAGES = 40
_FEWEST_STRAYS = 5  # images that are in another site than most of their class
_LEAST_GAP = 4.0  # in standard deviations. Cutting one bell curve in two leaves 2.7.
_LEAST_REACH = 0.7
_LEAST_OWN_CLASS = 0.7  # A wrong label gives a half.
_MOST_SITES = 4


def hidden_sites(
    spaces: Sequence[np.ndarray],
    content: Sequence[np.ndarray],
    labels: np.ndarray,
    clusters: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Each image's site, from 0. Sites are split in two, in any of the `spaces`, while that works.

    `content` holds features of the whole image, in which its class shows.
    """
    sites, waiting = np.zeros(len(labels), np.int64), [0]
    while waiting and sites.max() + 1 < _MOST_SITES:
        rows = np.flatnonzero(sites == waiting[0])
        some = [space[rows] for space in spaces], [block[rows] for block in content]
        half = _split(*some, labels[rows], clusters[rows], seed)
        if half is None:
            waiting.pop(0)
        else:
            waiting.append(sites.max() + 1)
            sites[rows[half]] = waiting[-1]
    return sites


def _split(
    spaces: Sequence[np.ndarray],
    content: Sequence[np.ndarray],
    labels: np.ndarray,
    clusters: np.ndarray,
    seed: int,
) -> np.ndarray | None:
    """A mask of one side of the widest gap, or None if there is no such gap."""
    if len(labels) < _FEWEST_IMAGES or not all(space.std(0).any() for space in spaces):
        return None
    labels = np.unique(labels, return_inverse=True)[1]
    mixture = GaussianMixture(2, covariance_type="tied", n_init=3, random_state=seed)
    widest, found = _LEAST_GAP, None
    for space in spaces:
        x = principal_components([space], _CLUSTERED_COMPONENTS).astype(np.float64)
        side = mixture.fit_predict(x)
        is_stray = side != cross_table(labels, side).argmax(1)[labels]
        if len(np.unique(clusters[is_stray])) < _FEWEST_STRAYS:
            continue
        gap = _gap(held_out_scores(x, side, clusters, seed), side, labels)
        if (
            gap > widest
            and _reach(content, side, labels) > _LEAST_REACH
            and _own_class(content, side, labels, clusters, is_stray) > _LEAST_OWN_CLASS
        ):
            widest, found = gap, side == 1
    return found


def _gap(scores: np.ndarray, side: np.ndarray, labels: np.ndarray) -> float:
    """How far apart the sides are within a class, in standard deviations."""
    lead = scores[:, 1] - scores[:, 0]
    gap = _within_class(lead, side, labels)
    return float(gap / _centred(lead - gap * side, labels).std())


def _reach(content: Sequence[np.ndarray], side: np.ndarray, labels: np.ndarray) -> float:
    """The share of the way from one side's mean to the other's that a stray has gone."""
    x = _side_by_side(content)
    way = x[side == 1].mean(0) - x[side == 0].mean(0)
    return _within_class(x @ way, side, labels) / float(way @ way + 1e-12)


def _own_class(
    content: Sequence[np.ndarray],
    side: np.ndarray,
    labels: np.ndarray,
    clusters: np.ndarray,
    is_stray: np.ndarray,
) -> float:
    """How often a stray looks more like its class than an image of another class on its side."""
    x = _side_by_side([_centred(block, side) for block in content])
    y = _centred(np.eye(labels.max() + 1)[labels], side)
    # Where the site outweighs the class, the class is not in the first principal components.
    ridge, folds = Ridge(fit_intercept=False), fold_numbers(labels, clusters, _FOLDS, seed=0)
    scores = out_of_fold(x, labels, folds, lambda rows: ridge.fit(x[rows], y[rows]).predict)
    wins = [
        scores[row, labels[row]]
        > scores[(side == side[row]) & (labels != labels[row]), labels[row]]
        for row in np.flatnonzero(is_stray)
    ]
    return float(np.mean([won.mean() if len(won) else 1 for won in wins]))


def _within_class(values: np.ndarray, side: np.ndarray, labels: np.ndarray) -> float:
    """The side's coefficient, when the values are regressed on class and side."""
    sides = _centred(side, labels)
    return float(values @ sides / (sides @ sides))


def _side_by_side(blocks: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([unit_spread(block) for block in blocks], axis=1) / len(blocks) ** 0.5


def _centred(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return values - np.stack([values[groups == g].mean(0) for g in range(groups.max() + 1)])[groups]
