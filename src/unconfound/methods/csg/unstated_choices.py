"""Three choices that CSG-DA's published figure on Shifted-MNIST rests on, unstated in the paper.

They give no proper posterior: at the mean nothing holds q's deviations back, and they grow
without bound. So they are off by default, and serve to reproduce that figure.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from unconfound.methods.csg.inference import InferenceNetwork, Posterior
from unconfound.settings import setting

_FIRST_WEIGHT_DEVIATION = 0.01


@dataclass(frozen=True)
class AuthorsChoices:
    at_mean: bool = setting(False, "Take every training term at q's mean, with no sampling.")
    separate_deviations: bool = setting(
        False, "Read v's deviation off the encoder, and s's through batch norm."
    )
    one_logit: bool = setting(False, "Hold the first class's logit at 0.")


class SeparateDeviations(nn.Module):
    """An inference network's means, with a small network for each factor's deviation."""

    def __init__(self, means: InferenceNetwork, widths: tuple[int, int, int]) -> None:
        """`widths` are those of the encoder's output, the hidden layer and s."""
        super().__init__()
        inputs, hidden, s_dim = widths
        self.means = means
        self.of_s = nn.Sequential(nn.BatchNorm1d(hidden), nn.ReLU(), _small_linear(hidden, s_dim))
        self.of_v = _small_linear(inputs, means.v_dim)

    def forward(self, encoded: Tensor) -> Posterior:
        hidden = self.means.to_hidden(encoded)
        deviation = torch.cat([self.of_s(hidden), self.of_v(encoded)], dim=1)
        return Posterior(self.means.mean(hidden).float(), functional.softplus(deviation.float()))


class OneLogitFewer(nn.Module):
    """A linear classifier whose first logit is 0. With two classes it is logistic regression."""

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, classes - 1)

    def forward(self, s: Tensor) -> Tensor:
        return functional.pad(self.linear(s), (1, 0))


def _small_linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=_FIRST_WEIGHT_DEVIATION)
    nn.init.zeros_(layer.bias)
    return layer
