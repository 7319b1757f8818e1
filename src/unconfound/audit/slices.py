"""Weak slices: groups of a class's images on which a model is wrong more often than on the rest.

Candidates are phrases and clusters, made without the answers. One half of the images picks a
candidate, and the other half must confirm it. Then the halves change places.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import entr
from scipy.stats import hypergeom
from sklearn.cluster import KMeans

from unconfound.audit.measuring import measure_cues
from unconfound.audit.naming import name_differences
from unconfound.audit.predictions import GivenPredictions
from unconfound.cues.available import read_phrases
from unconfound.cues.photo_features import PhotoFeatures
from unconfound.data.images import Images
from unconfound.stats.folds import fold_numbers
from unconfound.stats.probe import principal_components

_P_VALUE = 0.02  # for all the classes together
_SMALLEST_GAP = 0.1
_FEWEST_IMAGES = 5  # in a slice and outside it, in the half that picks it
_FEWEST_ERRORS = 6  # of a class: three in a half are the least that could confirm anything
_CLUSTER_COUNTS = (2, 3, 4, 6, 8, 12)
_IMAGES_PER_CLUSTER = 12
_MOST_CLUSTERED = 3000
_COMPONENTS = 32
_MOST_PHRASES = 3
_LEAST_NAMED_SHARE = 1 / 3
_EXAMPLES_SHOWN = 8
_WHOLE = "look"
_SPACES = {"background": ("background", "background words"), _WHOLE: ("whole",)}  # their blocks


@dataclass(frozen=True)
class Contrast:
    """A slice beside the rest of its class."""

    count: int
    accuracy: float
    accuracy_elsewhere: float

    @classmethod
    def of(cls, inside: np.ndarray, right: np.ndarray) -> "Contrast":
        return cls(int(inside.sum()), float(right[inside].mean()), float(right[~inside].mean()))


@dataclass(frozen=True)
class WeakSlice:
    label: str
    phrase: str
    count: int
    accuracy: float
    accuracy_elsewhere: float  # in the same class
    held_out: Contrast  # on the images that had no part in choosing it
    indices: list[int]  # of all its images, the worst mistakes first
    answers: list[str]  # the first few of the model's wrong answers, in that order

    def sentence(self) -> str:
        return (
            f"{self.label}, with {self.phrase}: {self.accuracy:.1%} of {self.count:,} right, "
            f"against {self.accuracy_elsewhere:.1%} elsewhere"
        )


@dataclass(frozen=True)
class SliceSearch:
    slices: list[WeakSlice]  # the weakest first
    count: int  # of answers
    errors: int
    has_words: bool
    unsearched_classes: list[str]  # with errors, but too few


@dataclass(frozen=True)
class SliceFeatures:
    """The ways in which the answered images can be alike."""

    phrases: Mapping[str, np.ndarray]  # a mask for each
    spaces: Mapping[str, np.ndarray]  # N x d for each, to cluster in

    @classmethod
    def of_views(cls, photos: PhotoFeatures) -> "SliceFeatures":
        def space(blocks: tuple[str, ...]) -> np.ndarray:
            found = [photos.views[block] for block in blocks if block in photos.views]
            return principal_components(found, _COMPONENTS)

        return cls(read_phrases(photos), {name: space(of) for name, of in _SPACES.items()})

    @classmethod
    def of_pixels(cls, images: Images) -> "SliceFeatures":
        measured = measure_cues(images)
        return cls({}, {name: principal_components([measured[name]]) for name in measured})

    def among(self, rows: np.ndarray) -> "SliceFeatures":
        parts = self.phrases, self.spaces
        return SliceFeatures(
            *({name: values[rows] for name, values in part.items()} for part in parts)
        )

    def clusters(self, seed: int) -> list[tuple[str, np.ndarray]]:
        """Each with the name of its space. Coarse ones join what several phrases divide."""
        found = []
        for name, values in self.spaces.items():
            some = values[np.random.default_rng(seed).permutation(len(values))[:_MOST_CLUSTERED]]
            most = min(len(some) // _IMAGES_PER_CLUSTER, len(np.unique(some.round(3), axis=0)))
            for count in (count for count in _CLUSTER_COUNTS if count <= most):
                numbers = KMeans(count, random_state=seed).fit(some).predict(values)
                found += [(name, numbers == number) for number in range(count)]
        return found


def find_weak_slices(
    features: SliceFeatures,
    answers: GivenPredictions,
    labels: np.ndarray,
    clusters: np.ndarray,
    classes: list[str],
    seed: int,
) -> SliceSearch:
    """Every array has one row for each answer."""
    errors = np.bincount(labels[~answers.right], minlength=len(classes))
    searched = np.flatnonzero(errors >= _FEWEST_ERRORS)
    shared = features.clusters(seed) if len(searched) else []
    halves, may_confirm = _halves(labels, answers.right, clusters, seed)
    slices: list[WeakSlice] = []
    for label in searched:
        rows = np.flatnonzero(labels == label)
        own, right, doubt = features.among(rows), answers.right[rows], answers.doubt[rows]
        candidates = [*own.phrases.items(), *((name, mask[rows]) for name, mask in shared)]
        candidates += own.clusters(seed)
        if not candidates:
            continue
        level = _P_VALUE / len(searched)
        found = _confirmed(candidates, right, doubt, halves[rows], may_confirm[rows], level)
        for best, held_out in found.items():
            name, inside = candidates[best]
            whole = Contrast.of(inside, right)
            if whole.accuracy > whole.accuracy_elsewhere - _SMALLEST_GAP:
                continue
            if best >= len(own.phrases):
                unnamed = f"unnamed cluster {len(slices) + 1} (alike in {name})"
                name = _in_words(inside, own.phrases) or unnamed
            members = rows[inside][np.lexsort((-doubt[inside], right[inside]))]
            shown = members[~answers.right[members]][:_EXAMPLES_SHOWN]
            figures = whole.count, whole.accuracy, whole.accuracy_elsewhere
            examples = answers.rows[members].tolist(), answers.labels[shown].tolist()
            slices.append(WeakSlice(classes[label], name, *figures, held_out, *examples))
    slices.sort(key=lambda found: found.accuracy)
    few = [classes[label] for label in np.flatnonzero((errors > 0) & (errors < _FEWEST_ERRORS))]
    return SliceSearch(slices, len(labels), int(errors.sum()), bool(features.phrases), few)


def _halves(
    labels: np.ndarray, right: np.ndarray, clusters: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's half, and whether it may confirm.

    Related images fail together, so they share a half, and only one of them confirms.
    """
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    firsts = np.unique([labels[shuffled], clusters[shuffled]], axis=1, return_index=True)[1]
    halves = fold_numbers(2 * labels + right, clusters, 2, seed)
    return halves, np.isin(np.arange(len(labels)), shuffled[firsts])


def _confirmed(
    candidates: list[tuple[str, np.ndarray]],
    right: np.ndarray,
    doubt: np.ndarray,
    halves: np.ndarray,
    may_confirm: np.ndarray,
    level: float,
) -> dict[int, Contrast]:
    """The candidate that explains most doubt, then the best among the images left, and so on.

    A search stops at the first that is not confirmed, so one test's level covers all of its tests.
    """
    masks = np.stack([mask for _, mask in candidates])
    # Clusters of whole images would cut a background's slice up by subject, so they come last.
    is_last = np.array([name == _WHOLE for name, _ in candidates])
    searches = list(product((~is_last, is_last), (0, 1)))
    found: dict[int, Contrast] = {}
    left = np.ones(len(right), bool)
    for allowed, half in searches:
        while (picks := left & (halves == half)).any():
            merit = _merit(masks[:, picks], doubt[picks]) * allowed
            best, confirms = int(merit.argmax()), left & (halves != half) & may_confirm
            inside, wrong = masks[best, confirms], ~right[confirms]
            luck = hypergeom.sf((inside & wrong).sum() - 1, len(wrong), wrong.sum(), inside.sum())
            if not (merit[best] > 0 and luck < level / len(searches)):
                break
            # A slice takes the place of those that lie mostly within it.
            found = {at: c for at, c in found.items() if masks[best, masks[at]].mean() <= 0.5}
            found[best] = Contrast.of(inside, ~wrong)
            left &= ~masks[best]
    return found


def _merit(masks: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """The log-likelihood gained by giving each mask a higher rate of error than the rest."""

    def entropy(rate: np.ndarray) -> np.ndarray:
        return entr(rate.clip(0, 1)) + entr(1 - rate.clip(0, 1))

    sizes = np.stack([masks.sum(1), (~masks).sum(1)])
    rates = np.stack([masks @ doubt, ~masks @ doubt]) / np.maximum(sizes, 1)
    gain = len(doubt) * entropy(doubt.mean()) - (sizes * entropy(rates)).sum(0)
    return gain * (rates[0] > rates[1]) * (sizes.min(0) >= _FEWEST_IMAGES)


def _in_words(inside: np.ndarray, phrases: Mapping[str, np.ndarray]) -> str | None:
    """The phrases that set a cluster apart from the rest of its class, if they fit enough of it."""
    named = name_differences(phrases, inside.astype(int), ["outside", "inside"])
    best = [found.phrase for found in named if found.label == "inside"][:_MOST_PHRASES]
    if not best or np.any([phrases[p] for p in best], axis=0)[inside].mean() < _LEAST_NAMED_SHARE:
        return None
    return f"{', '.join(best)} or the like"
