"""Random draws for interventions. They are made on the CPU, so a seed means the same anywhere."""

import torch
from torch import Generator, Tensor

_OWN_SHARE = 0.4
_NEUTRAL_SHARE = 0.15
_OVERSHOOT = 0.15


def uniform(like: Tensor, generator: Generator, low: float = 0.0, high: float = 1.0) -> Tensor:
    """One number for each image in `like`."""
    return (low + (high - low) * torch.rand(len(like), generator=generator)).to(like.device)


def normal(like: Tensor, generator: Generator) -> Tensor:
    return torch.randn(like.shape, generator=generator).to(like.device)


def pick(pool: Tensor, like: Tensor, generator: Generator) -> Tensor:
    """One row of `pool` for each image in `like`."""
    return pool[torch.randint(len(pool), (len(like),), generator=generator)].to(like.device)


class Donors:
    """The values that a cue takes in training, N x d, as a source of new ones.

    Images met in use often have values between or beyond the training ones, or no trace of the
    cue. So a draw is a donor's own value, a jittered blend of two, or a `neutral` value.
    """

    def __init__(self, values: Tensor, neutral: Tensor, jitter: Tensor | float) -> None:
        self.values = values
        self.neutral = neutral.reshape(-1, values.shape[1])
        self.jitter = torch.as_tensor(jitter)

    def draw(self, like: Tensor, generator: Generator) -> Tensor:
        first, second = (pick(self.values, like, generator) for _ in range(2))
        blend = first.lerp(second, uniform(like, generator, -_OVERSHOOT, 1 + _OVERSHOOT)[:, None])
        blend += self.jitter.to(like.device) * normal(blend, generator)
        kind = uniform(like, generator)[:, None]
        novel = torch.where(kind > 1 - _NEUTRAL_SHARE, pick(self.neutral, like, generator), blend)
        return torch.where(kind < _OWN_SHARE, first, novel)
