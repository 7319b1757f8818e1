"""What `adapt` learnt of a new site. The method's own weights stay as they were trained.

logits = scale * head(f - offset) + (f - offset) @ weights + bias
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unconfound.targets import Target

_ROUNDS, _RIDGE = 3, 0.03  # of self-training, on rows of unit length
_LOG_SCALE_VARIANCE = 1.0
_CORRECTION_VARIANCE = 8.0  # of the change in a typical image's logits
_BIAS_SHARE = 0.05  # of that variance. More would learn the class shares of a handful of labels.


@dataclass(frozen=True, eq=False)
class Site:
    offset: Tensor  # d, from the site's images
    scale: Tensor  # The rest is the correction, from its images and labels.
    weights: Tensor  # d x logits
    bias: Tensor

    def __post_init__(self) -> None:
        is_finite = all(tensor.isfinite().all() for tensor in vars(self).values())
        if self.weights.shape != self.offset.shape + self.bias.shape or not is_finite:
            raise ValueError("its adaptation to a site is not valid")

    @classmethod
    def shifted(cls, offset: Tensor, n_logits: int) -> "Site":
        zeros = offset.new_zeros(len(offset), n_logits)
        return cls(offset, offset.new_ones(()), zeros, offset.new_zeros(n_logits))

    def correct(self, logits: Tensor, features: Tensor) -> Tensor:
        """`features` are those less the offset, and `logits` the head's on them."""
        scale, weights, bias = (part.to(logits) for part in (self.scale, self.weights, self.bias))
        return scale * logits + features @ weights + bias

    def self_trained(self, logits: Tensor, features: Tensor, spread: Tensor) -> "Site":
        """With the head averaged with a ridge regression on its own class probabilities.

        The ridge keeps what the site's images vary along, so like images get like answers. It has
        no bias, so it cannot drift towards the commonest answer as pseudo-labels do.
        """
        centre = features.mean(0)
        z, logits = (features - centre) / spread, logits - logits.mean(1, keepdim=True)
        inverse = torch.linalg.inv(z @ z.T + _RIDGE * len(z) * torch.eye(len(z)))
        second = logits
        for _ in range(_ROUNDS):
            p = ((logits + second) / 2).softmax(1)
            w = z.T @ (inverse @ (p - p.mean(0)))
            w *= (logits * (z @ w)).sum() / ((z @ w).square().sum() + 1e-12)  # to the head's scale
            second = z @ w
        weights = w / spread[:, None] / 2
        return self._then(torch.tensor(0.5), weights, -centre @ weights)

    @torch.enable_grad()
    def corrected(
        self,
        task: Target,
        logits: Tensor,
        features: Tensor,
        y: Tensor,
        centre: Tensor,
        spread: Tensor,
    ) -> "Site":
        """With the likeliest correction under Gaussian priors, given labelled rows.

        `logits` are this site's. `(features - centre) / spread` has about unit length there.
        """
        # The weights lie in the span of the rows, which are far fewer than the features.
        left, lengths, axes = torch.linalg.svd((features - centre) / spread, full_matrices=False)
        rows = torch.cat([left * lengths, torch.full((len(y), 1), _BIAS_SHARE**0.5)], dim=1)
        log_scale = torch.zeros((), requires_grad=True)
        w = torch.zeros(rows.shape[1], logits.shape[1], requires_grad=True)
        optimiser = torch.optim.LBFGS([log_scale, w], max_iter=60, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            optimiser.zero_grad()
            log_likelihood = task.log_likelihood(log_scale.exp() * logits + rows @ w, y).sum()
            penalty = log_scale**2 / _LOG_SCALE_VARIANCE + w.square().sum() / _CORRECTION_VARIANCE
            loss = penalty / 2 - log_likelihood
            loss.backward()
            return loss

        optimiser.step(objective)
        found = w.detach()
        weights = axes.T @ found[:-1] / spread[:, None]
        bias = _BIAS_SHARE**0.5 * found[-1] - centre @ weights
        return self._then(log_scale.detach().exp(), weights, bias)

    def _then(self, scale: Tensor, weights: Tensor, bias: Tensor) -> "Site":
        """This correction, followed by another."""
        weights, bias = scale * self.weights + weights, scale * self.bias + bias
        return replace(self, scale=scale * self.scale, weights=weights, bias=bias)
