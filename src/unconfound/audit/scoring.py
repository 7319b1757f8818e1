"""How well a cue predicts the label on held-out images, and whether luck could explain it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from scipy.special import log_softmax, softmax
from scipy.stats import hypergeom
from torch import Tensor

from unconfound.cues import Cue, get_cue
from unconfound.cues.sample import Sample
from unconfound.stats.folds import fold_numbers
from unconfound.stats.neighbours import nearest
from unconfound.stats.probe import LinearProbe, discriminant, out_of_fold

_FOLDS = 4
_NEIGHBOURS = 9
_MOST_NEIGHBOURHOOD = 2000
# Clean images can differ by class in ways far too small to learn from. Dither hides those.
_DITHER = 0.003
_LEAST_SPREAD = 0.02
_STANDARD_ERRORS = 4.0
STRENGTH_THAT_MATTERS = 0.25
_GIVEAWAY_SHARE = 0.75
_GIVEAWAY_P_VALUE = 1e-5


@dataclass(frozen=True)
class Guesses:
    """Held-out guesses at the labels of some rows. Every figure weighs the classes equally."""

    labels: np.ndarray
    guesses: np.ndarray
    confidence: np.ndarray

    @cached_property
    def classes(self) -> np.ndarray:
        return np.unique(self.labels)

    @cached_property
    def correct(self) -> np.ndarray:
        return self.labels == self.guesses

    @cached_property
    def recall(self) -> np.ndarray:
        return self._tally(self.labels[self.correct]) / self._tally(self.labels)

    @cached_property
    def precision(self) -> np.ndarray:
        weights = 1 / np.bincount(self.labels)[self.labels]
        return self.recall / np.maximum(self._tally(self.guesses, weights), 1e-9)

    @property
    def score(self) -> float:
        return float(self.recall.mean())

    @property
    def strength(self) -> float:
        chance = 1 / len(self.classes)
        return (self.score - chance) / (1 - chance)

    @property
    def matters(self) -> bool:
        """Whether the score is both large and beyond luck."""
        shares = self._tally(self.guesses) / len(self.labels)
        variance = (shares * (1 - shares) / self._tally(self.labels)).sum() / len(self.classes) ** 2
        luck = 1 / len(self.classes) + _STANDARD_ERRORS * np.sqrt(variance) + 1e-9
        return bool(self.score > luck and self.strength >= STRENGTH_THAT_MATTERS)

    @property
    def is_shortcut(self) -> bool:
        return self.matters or bool(len(self.giveaways))

    @cached_property
    def giveaways(self) -> np.ndarray:
        """The classes that the cue picks out, with few misses and few false alarms."""
        sizes, called = self._tally(self.labels), self._tally(self.guesses)
        clear = np.flatnonzero(np.minimum(self.recall, self.precision) >= _GIVEAWAY_SHARE)
        hits = np.round(self.recall * sizes)[clear]
        luck = hypergeom.sf(hits - 1, len(self.labels), sizes[clear], called[clear])
        return self.classes[clear[luck * len(self.classes) < _GIVEAWAY_P_VALUE]]

    def _tally(self, labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(labels, weights, minlength=self.classes[-1] + 1)[self.classes]


def best(candidates: list[Guesses]) -> Guesses:
    return max(candidates, key=lambda guesses: guesses.score)


def held_out_scores(
    x: np.ndarray, y: np.ndarray, clusters: np.ndarray | None, seed: int
) -> np.ndarray:
    """log p(y | x) from a linear rule, out of fold and under equal class shares."""
    x, classes = x / max(x.std(), 1e-9), int(y.max()) + 1
    folds = fold_numbers(y, clusters, _FOLDS, seed)
    return log_softmax(out_of_fold(x, y, folds, lambda r: discriminant(x[r], y[r], classes)), 1)


def guess_from_measurements(
    values: np.ndarray, labels: np.ndarray, seed: int, clusters: np.ndarray | None = None
) -> Guesses:
    """The better of a linear rule and nearest neighbours, which can follow a class in clumps."""
    dither = np.random.default_rng(seed).normal(0, _DITHER, values.shape)
    x = values + dither
    x = ((x - x.mean(0)) / x.std(0).clip(_LEAST_SPREAD)).astype(np.float32)
    classes, y = np.unique(labels, return_inverse=True)
    folds = fold_numbers(y, clusters, _FOLDS, seed)

    def linear(rows: np.ndarray) -> LinearProbe:
        return discriminant(x[rows], y[rows], len(classes))

    def neighbours(rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        return partial(_votes, x[rows], y[rows], len(classes))

    most = max(_MOST_NEIGHBOURHOOD, 4 * len(classes))
    shares = (
        softmax(out_of_fold(x, y, folds, linear), 1),
        out_of_fold(x, y, folds, neighbours, most),
    )
    return best([Guesses(labels, classes[one.argmax(1)], one.max(1)) for one in shares])


def _votes(x: np.ndarray, y: np.ndarray, classes: int, held: np.ndarray) -> np.ndarray:
    """Each class's share of the neighbours, under equal class shares."""
    k = max(1, min(_NEIGHBOURS, len(x) // classes // 2))
    voters = y[nearest(held, x, k)[0]]
    # Nearer neighbours count slightly more, which settles ties.
    weights = np.linspace(1, 0.8, k) / np.bincount(y)[voters]
    votes = np.zeros((len(held), classes))
    np.add.at(votes, (np.arange(len(held))[:, None], voters), weights)
    return votes / votes.sum(1, keepdims=True)


def guess_origin(ours: np.ndarray, theirs: np.ndarray, seed: int) -> Guesses:
    """Guesses at which of two sets each row of measurements comes from."""
    origin = np.repeat([0, 1], [len(ours), len(theirs)])
    order = np.random.default_rng(seed).permutation(len(origin))
    return guess_from_measurements(np.concatenate([ours, theirs])[order], origin[order], seed)


def halves(sample: Sample, clusters: np.ndarray | None) -> tuple[Tensor, Tensor]:
    """Two masks of the sample, whose rows are the first of `clusters`."""
    clusters = None if clusters is None else clusters[: len(sample)]
    odd = torch.from_numpy(fold_numbers(sample.labels.numpy(), clusters, 2, seed=0) == 1)
    return ~odd, odd


def _guess_from_probe(cue: Cue, sample: Sample, clusters: np.ndarray | None) -> Guesses | None:
    """Learn the cue's probe on each half of the sample, and try it on the other."""
    masks = halves(sample, clusters)
    if cue.learn_probe is None or not masks[1].any():
        return None
    confidence, guesses = torch.zeros(len(sample)), torch.zeros_like(sample.labels)
    for held in masks:
        probe = cue.learn_probe(sample[~held])
        if probe is None:
            return None
        top = sample[held].map(probe).topk(2)
        confidence[held], guesses[held] = top.values[:, 0] - top.values[:, 1], top.indices[:, 0]
    return Guesses(sample.labels.numpy(), guesses.numpy(), confidence.numpy())


def guess_labels(
    name: str,
    measurements: dict[str, np.ndarray],
    labels: np.ndarray,
    sample: Sample,
    seed: int,
    clusters: np.ndarray | None = None,
) -> Guesses:
    """The best guesses from one cue. `sample` holds the pixels of the first of the rows."""
    candidates = []
    if name in measurements:
        candidates.append(guess_from_measurements(measurements[name], labels, seed, clusters))
    if probed := _guess_from_probe(get_cue(name), sample, clusters):
        candidates.append(probed)
    blind = Guesses(labels, np.full_like(labels, labels[0]), np.zeros(len(labels)))
    return best(candidates or [blind])
