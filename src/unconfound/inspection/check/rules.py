"""The rules of `check`, as functions of arrays. The rule for unfamiliar images is `Familiarity`."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans

from unconfound.stats.intervals import wilson


@dataclass(frozen=True)
class Rules:
    """Chosen on the development tasks of docs/trust.md."""

    deviations: float = 1.64  # of sampling error, at each end of the range
    misjudged: float = 0.2  # the share by which the estimated error rate may itself be off
    unfamiliar_wrong: float = 0.05  # of an unfamiliar image's credit, cut from the low end
    most_unfamiliar: float = 0.25  # above this share, the range cannot be trusted
    fewest_labelled: int = 20
    fewest_images: int = 20


RULES = Rules()
_CANDIDATES = 2000


def accuracy_range(
    known_confidence: np.ndarray,
    known_correct: np.ndarray,
    confidence: np.ndarray,
    unfamiliar: float = 0.0,
    agreement_drop: float | None = None,
    shortcut_flips: float = 0.0,
    rules: Rules = RULES,
) -> tuple[float, float]:
    """Where the accuracy on new images lies, from answers to held-out images with known labels.

    `unfamiliar` is the new images' share. `agreement_drop` is how much less often the model's
    heads agree on them. `shortcut_flips` is the share of answers that rest on one cue.
    """
    if not len(known_correct):
        return 0.0, 1.0
    drops = [known_confidence.mean() - confidence.mean()]
    drops += [] if agreement_drop is None else [agreement_drop]
    estimate = np.clip(known_correct.mean() - np.mean(drops), 0, 1)
    slack = rules.misjudged * (1 - estimate)
    low, high = np.clip([estimate - slack, estimate + slack], 0, 1).tolist()
    low *= (1 - rules.unfamiliar_wrong * unfamiliar) * (1 - shortcut_flips)
    count = 1 / (1 / len(known_correct) + 1 / len(confidence))  # Both samples add their error.
    return wilson(low, count, rules.deviations)[0], wilson(high, count, rules.deviations)[1]


def candidates(margins: np.ndarray, count: int) -> np.ndarray:
    """The rows among which `count` are chosen to be labelled, the least sure first."""
    rows = np.argsort(margins, kind="stable")
    return rows[:: math.ceil(len(rows) / max(_CANDIDATES, 3 * count))]


def worth_labelling(
    margins: np.ndarray, embed: Callable[[np.ndarray], np.ndarray], count: int
) -> np.ndarray:
    """Up to `count` rows, the least sure first. `embed` gives the vectors of some rows.

    They are the centres of k-means clusters in which unsure answers weigh more (Prabhu et al.,
    2021). The least sure alone would leave out whatever a shift made confidently wrong.
    """
    rows = candidates(margins, count)
    vectors = embed(rows)
    distinct = np.sort(np.unique(vectors, axis=0, return_index=True)[1])
    rows, vectors = rows[distinct], vectors[distinct]
    if len(rows) <= count:
        return rows
    with warnings.catch_warnings(action="ignore"):  # Near copies can leave a cluster empty.
        clusters = KMeans(count, n_init=3, random_state=0)
        clusters.fit(vectors, sample_weight=np.arange(len(rows), 0, -1))
    central_first = np.argsort(clusters.transform(vectors).min(1), kind="stable")
    _, places = np.unique(clusters.labels_[central_first], return_index=True)
    return rows[np.sort(central_first[places])]
