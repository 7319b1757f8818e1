"""Sites that nobody recorded: groups of images with a wide gap between them in every class.

Images fall into clusters by class too. Those differ from a site in one of two ways: the few
images in another class's cluster lie between the two, or they are mislabelled and show nothing
of their own class.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.mixture import GaussianMixture

from unconfound.audit.scoring import held_out_scores
from unconfound.stats.association import cross_table
from unconfound.stats.probe import principal_components

_CLUSTERED_COMPONENTS = 8
_COMPONENTS = 32
_FEWEST_IMAGES = 40
_FEWEST_STRAYS = 5  # images that are in another site than most of their class
_LEAST_GAP = 4.0  # in standard deviations. Cutting one bell curve in two leaves 2.7.
_LEAST_OWN_CLASS = 0.65  # the share of its site that a stray outscores in its own class
_MOST_SITES = 4


def hidden_sites(
    spaces: Sequence[np.ndarray], labels: np.ndarray, clusters: np.ndarray, seed: int
) -> np.ndarray:
    """Each image's site, from 0. Sites are split in two, in any of the spaces, while that works."""
    sites, waiting = np.zeros(len(labels), np.int64), [0]
    while waiting and sites.max() + 1 < _MOST_SITES:
        rows = np.flatnonzero(sites == waiting[0])
        half = _split([space[rows] for space in spaces], labels[rows], clusters[rows], seed)
        if half is None:
            waiting.pop(0)
        else:
            waiting.append(sites.max() + 1)
            sites[rows[half]] = waiting[-1]
    return sites


def _split(
    spaces: Sequence[np.ndarray], labels: np.ndarray, clusters: np.ndarray, seed: int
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
        if gap > widest and _own_class(spaces, side, labels, clusters, is_stray) > _LEAST_OWN_CLASS:
            widest, found = gap, side == 1
    return found


def _gap(scores: np.ndarray, side: np.ndarray, labels: np.ndarray) -> float:
    """How far apart the sides are within a class, in standard deviations."""
    lead, sides = (_centred(v, labels) for v in (scores[:, 1] - scores[:, 0], side))
    gap = lead @ sides / (sides @ sides)
    return float(gap / (lead - gap * sides).std())


def _own_class(
    spaces: Sequence[np.ndarray],
    side: np.ndarray,
    labels: np.ndarray,
    clusters: np.ndarray,
    is_stray: np.ndarray,
) -> float:
    """How often a stray looks more like its class than an image of another class on its side."""
    x = principal_components(spaces, _COMPONENTS)
    x = x - np.stack([x[side == 0].mean(0), x[side == 1].mean(0)])[side]
    scores = held_out_scores(x, labels, clusters, seed=0)
    wins = [
        scores[row, labels[row]]
        > scores[(side == side[row]) & (labels != labels[row]), labels[row]]
        for row in np.flatnonzero(is_stray)
    ]
    return float(np.mean([won.mean() if len(won) else 1 for won in wins]))


def _centred(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return values - (np.bincount(labels, values) / np.bincount(labels))[labels]
