"""The one vector d by which a new site moves all features.

    gap = the site's mean - the mean of the training class means = d + a (class shares) + noise

Plain centring blames all of the gap on d, which ruins a site that merely has other class shares.
So this finds the likeliest shares, and takes the posterior mean of d given those.
In the model's logits, scaled to unit spread within a training class, that is:

    logits | class k  ~  N(a m_k + d, w),    d ~ N(0, s)

where a is the share of the classes' separation that is left at the site.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, gammaln, logsumexp, softmax

from unconfound.stats.gaussian import ClassGaussians

Head = Callable[[np.ndarray], np.ndarray]  # from features to logits

_SHRINKAGE = 0.1  # of the covariance, towards its diagonal
_LOGIT_SHRINKAGE = 0.3
_FALSE_ALARMS = 0.01
_MOST_FREEDOM = 55  # Features are correlated, so many vary together as so few would.
_DRAWS = 1000
_SEPARATIONS = np.array([0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0])
_SIZES = np.array([0.5, 1, 2, 4])  # The rest of the gap gives s only roughly.
_CLASS_IS_THERE = 0.9  # a priori
_LOG_SPREAD_VARIANCE = 0.25  # of log w, a priori
_WORTH = 5  # Real classes are not Gaussian, so their shape counts as so many images would.
_MOST_SETS = 24


@dataclass(frozen=True)
class Offset:
    vector: np.ndarray  # d
    shares: np.ndarray  # of the classes at the site, as it takes them to be


def site_offset(
    training: ClassGaussians, x: np.ndarray, head: Head, labels: np.ndarray | None = None
) -> Offset:
    """From the site's N x d features, and the class numbers of any that are labelled.

    With `labels`, even empty ones, the shares are theirs or even ones.
    """
    known = training.counts > 0
    if not (s := shift_variance(training, x)):
        return Offset(np.zeros(x.shape[1], np.float32), known / known.sum())
    u, m = _whitened_logits(training, x, head)
    noise = 1 / len(x) + 1 / training.counts.sum()
    if labels is None:
        candidates = list(_with_classes_missing(u, m))
    else:
        candidates = list(_as_labelled(np.bincount(labels, minlength=len(known))[known]))
    tables = [_evidence(u, m, shares, s, noise) for shares, _ in candidates]
    best = np.argmax([logsumexp(t[0]) + c[1] for t, c in zip(tables, candidates, strict=True)])

    shares, (log_evidence, kept) = np.zeros(len(known)), tables[best]
    shares[known], centre = candidates[best][0], training.means[known].mean(0)
    weights = softmax(log_evidence) * kept
    gap, of_classes = x.mean(0, np.float64) - centre, shares @ training.means - centre
    offset = weights.sum() * gap - (weights * _SEPARATIONS).sum() * of_classes
    return Offset(offset.astype(np.float32), shares)


def shift_variance(training: ClassGaussians, x: np.ndarray) -> float:
    """s, from the part of the gap that no class shares can explain. 0 if chance explains it."""
    training, known = _shrunk(training), training.counts > 0
    centre = training.means[known].mean(0)
    means = training.whiten(training.means[known] - centre)
    _, lengths, axes = np.linalg.svd(means, full_matrices=False)
    axes, z = axes[lengths > 1e-4 * max(lengths[0], 1)], training.whiten(x - centre)
    rest, freedom = z - z @ axes.T @ axes, z.shape[1] - len(axes)
    if not freedom or len(x) < 2:
        return 0.0
    scatter = rest.var(0, ddof=1).sum() / freedom
    noise = scatter * (1 / len(x) + 1 / np.median(training.counts[known]))
    independent = min(freedom, _MOST_FREEDOM)
    luck = noise * chdtri(independent, _FALSE_ALARMS) / independent
    return max(0.0, float(np.square(rest.mean(0)).sum() / freedom - luck))


def _whitened_logits(
    training: ClassGaussians, x: np.ndarray, head: Head
) -> tuple[np.ndarray, np.ndarray]:
    """Those of the site's rows and of the class means, from the mean of the latter."""
    known = np.flatnonzero(training.counts > 0)
    labels = np.arange(max(_DRAWS, 2 * len(known))) % len(known)
    means = head(training.means[known]).astype(np.float64)
    residuals = head(training.sample(known[labels], np.random.default_rng(0))) - means[labels]
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(labels))
    varies = variances >= 1e-6 * variances[-1]
    variances, axes = variances[varies], axes[:, varies]
    whitening = axes / np.sqrt(variances + _LOGIT_SHRINKAGE * variances.mean() + 1e-12)
    return (head(x) - means.mean(0)) @ whitening, (means - means.mean(0)) @ whitening


def _chance_of_even_shares(classes: int) -> float:
    return max(0.5, _CLASS_IS_THERE ** (classes - 1))


def _with_classes_missing(u: np.ndarray, m: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Shares and their log prior: of all classes, then of ever fewer of the nearest ones."""
    count, even = len(m), _chance_of_even_shares(len(m))
    nearness = softmax(u @ m.T - np.square(m).sum(1) / 2, axis=1).mean(0)
    rank = np.argsort(np.argsort(-nearness))
    for size in np.unique(np.geomspace(1, count, _MOST_SETS).round())[::-1]:
        log_sets = gammaln(count + 1) - gammaln(size + 1) - gammaln(count - size + 1)
        chance = even if size == count else (1 - even) / (count - 1)
        yield (rank < size) / size, np.log(chance) - log_sets


def _as_labelled(counts: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Even shares and those of the labels, each with its log prior and the labels' likelihood."""
    classes, total, even = len(counts), counts.sum(), _chance_of_even_shares(len(counts))
    yield np.full(classes, 1 / classes), np.log(even) - total * np.log(classes)
    if classes > 1 and total:
        likelihood = gammaln(counts + 1).sum() + gammaln(classes) - gammaln(total + classes)
        yield counts / total, np.log(1 - even) + likelihood


def _evidence(
    u: np.ndarray, m: np.ndarray, shares: np.ndarray, s: float, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """The log evidence for these shares, and how much of the gap that they leave is d.

    Both are tables: the size of s, by exactly these shares or a draw around them, by a.
    """
    width, a, m, shares = u.shape[1], _SEPARATIONS, m[shares > 0], shares[shares > 0]
    rows, means = u - u.mean(0), m - shares @ m
    products, lengths = rows @ means.T, np.square(means).sum(1)
    total, between = np.square(rows).mean() + 1e-9, a**2 * (shares @ lengths) / width
    w = np.maximum(total - between, total / 10)

    # How well that mixture fits the rows' shape, and its mean their mean.
    near = [
        logsumexp((left * products - left**2 * lengths / 2) / spread, axis=1, b=shares).mean()
        for left, spread in zip(a, w, strict=True)
    ]
    shape = near - width * (total / w + np.log(w)) / 2
    sizes = s * _SIZES[:, None, None]
    variances = sizes + noise + np.outer([0, 1], between / (len(m) + 1))
    gaps = np.square(u.mean(0) - np.outer(a, shares @ m)).sum(1)
    place = -(gaps / variances + width * np.log(variances)) / 2

    # With no separation left there is nothing to win or lose, so each a counts by its stakes.
    log_prior = np.log(a) - np.log(w) ** 2 / (2 * _LOG_SPREAD_VARIANCE)
    return log_prior + min(_WORTH, len(u)) * shape + place, sizes / variances


def _shrunk(gaussians: ClassGaussians) -> ClassGaussians:
    shared = np.square(gaussians.factors).sum(0)
    return replace(
        gaussians,
        factors=gaussians.factors * (1 - _SHRINKAGE) ** 0.5,
        variances=gaussians.variances + _SHRINKAGE * shared,
    )
