"""The one vector d by which a new site moves all features.

    gap = the site's mean - the mean of the training class means = d + class shares + noise

Plain centring blames all of the gap on d, which ruins a site that merely has other class shares.
This takes the posterior mean of d ~ N(0, s T), where T is the training features' covariance.
"""

from dataclasses import replace

import numpy as np

from unconfound.stats.gaussian import ClassGaussians

_SHRINKAGE = 0.1  # of the covariance, towards its diagonal
_NOISE_MARGIN = 1.5  # Features are correlated, so the squared length of the noise varies widely.


def site_offset(training: ClassGaussians, x: np.ndarray) -> np.ndarray:
    """d, from the site's N x d features. It is zero unless the gap is more than chance explains."""
    training = _shrunk(training)
    is_known = training.counts > 0
    centre, classes = training.means[is_known].mean(0), int(is_known.sum())
    means, gap = training.means[is_known] - centre, x.mean(0, np.float64) - centre

    # Whitened, T is I + B, and the between-class covariance B has eigenvalues b on these axes.
    mixing, lengths, axes = np.linalg.svd(training.whiten(means), full_matrices=False)
    spans = lengths > 1e-4 * max(lengths[0], 1)
    mixing, lengths, axes = mixing[:, spans], lengths[spans], axes[spans]
    b = lengths**2 / classes
    z = training.whiten(x - centre)
    along = z.mean(0) @ axes.T

    # No class shares can explain the rest of the gap, so that part alone decides s.
    rest, freedom = z - z @ axes.T @ axes, z.shape[1] - len(axes)
    if not freedom or len(x) < 2:
        return np.zeros(x.shape[1], np.float32)
    scatter = rest.var(0, ddof=1).sum() / freedom
    noise = scatter * (1 / len(x) + 1 / np.median(training.counts[is_known]))
    s = np.square(rest.mean(0)).sum() / freedom - _NOISE_MARGIN * noise
    if s <= 0:
        return np.zeros(x.shape[1], np.float32)

    # The classes are even, or else their shares are a draw from a flat Dirichlet: one chance each.
    sampling = 1 / len(x) + 1 / training.counts.sum()
    variances = s * (1 + b) + sampling + np.outer([0, 1], b / (classes + 1))
    log_evidence = -(along**2 / variances + np.log(variances)).sum(1) / 2
    posterior = np.exp(log_evidence - np.logaddexp(*log_evidence))
    kept = posterior @ (s * (1 + b) / variances)

    directions = (mixing / lengths).T @ means  # the axes, in the features' own units
    offset = (kept * along) @ directions + s / (s + sampling) * (gap - along @ directions)
    return offset.astype(np.float32)


def _shrunk(gaussians: ClassGaussians) -> ClassGaussians:
    shared = np.square(gaussians.factors).sum(0)
    return replace(
        gaussians,
        factors=gaussians.factors * (1 - _SHRINKAGE) ** 0.5,
        variances=gaussians.variances + _SHRINKAGE * shared,
    )
