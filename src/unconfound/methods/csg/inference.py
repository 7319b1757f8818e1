"""CSG's inference network q(s, v | x), read off an ordinary classifier (Liu et al., D.2)."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from unconfound.backbones.encoder import Activation
from unconfound.backbones.small import dense_layers
from unconfound.methods.csg.prior import LOG_SQRT_TWO_PI

PosteriorKind = Literal["layers", "linear", "coupled"]

_SMALLEST_DEVIATION = 1e-4


@dataclass(frozen=True)
class Posterior:
    """A Gaussian over z = (s, v) for each image. Without a coupling it is diagonal."""

    mean: Tensor
    deviation: Tensor
    coupling: Tensor | None = None  # N x s_dim x v_dim: how much of v's noise s shares

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        """`count` x N draws of z, and log q(z | x) of each."""
        return self.at(torch.randn(count, *self.mean.shape, device=self.mean.device))

    def centre(self) -> tuple[Tensor, Tensor]:
        """The mean in place of one draw."""
        return self.at(torch.zeros_like(self.mean)[None])

    def at(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The z that standard normal `noise` stands for, and log q(z | x)."""
        log_q = -(0.5 * noise.square() + self.deviation.log() + LOG_SQRT_TWO_PI).sum(-1)
        if self.coupling is not None:  # A shear keeps volumes, and so log q.
            v_dim = self.coupling.shape[-1]
            shared = torch.einsum("nsv,knv->kns", self.coupling, noise[..., -v_dim:])
            noise = noise + functional.pad(shared, (0, v_dim))
        return self.mean + self.deviation * noise, log_q


class InferenceNetwork(nn.Module):
    """As `layers`, v is the start of a hidden layer and s is the next layer, so v bears on s.

    As `linear`, both are read off the hidden layer, with no activation to bound them. `coupled`
    also lets q correlate them, as the true posterior does wherever both move x the same way.
    """

    def __init__(
        self,
        widths: tuple[int, int, int],
        v_dim: int,
        activation: Activation,
        deviation: float,
        learn_deviation: bool,
        kind: PosteriorKind = "layers",
    ) -> None:
        """`widths` are those of the encoder's output, the hidden layer and s."""
        super().__init__()
        inputs, hidden, s_dim = widths
        self.v_dim = v_dim
        self.deviation = deviation
        self.to_hidden = dense_layers([inputs, hidden], activation)
        self.to_s = dense_layers([hidden, s_dim], activation) if kind == "layers" else None
        self.to_mean = nn.Linear(hidden, s_dim + v_dim) if kind != "layers" else None
        self.to_coupling = nn.Linear(hidden, s_dim * v_dim) if kind == "coupled" else None
        if self.to_coupling is not None:
            nn.init.zeros_(self.to_coupling.weight)
            nn.init.zeros_(self.to_coupling.bias)
        self.to_deviation = nn.Linear(hidden, s_dim + v_dim) if learn_deviation else None
        if self.to_deviation is not None:
            nn.init.zeros_(self.to_deviation.weight)
            nn.init.constant_(self.to_deviation.bias, math.log(math.expm1(deviation)))

    def forward(self, encoded: Tensor) -> Posterior:
        hidden = self.to_hidden(encoded)
        mean, coupling = self.mean(hidden).float(), None
        if self.to_coupling is not None:
            coupling = self.to_coupling(hidden).float().unflatten(1, (-1, self.v_dim))
        if self.to_deviation is None:
            return Posterior(mean, mean.new_full(mean.shape[1:], self.deviation), coupling)
        deviation = functional.softplus(self.to_deviation(hidden).float())
        return Posterior(mean, deviation + _SMALLEST_DEVIATION, coupling)

    def mean(self, hidden: Tensor) -> Tensor:
        if self.to_mean is not None:
            return self.to_mean(hidden)
        assert self.to_s is not None
        return torch.cat([self.to_s(hidden), hidden[:, : self.v_dim]], dim=1)
