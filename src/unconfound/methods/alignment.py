"""What the baselines that align source and target representations share."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from unconfound.backbones.encoder import Encoder
from unconfound.backbones.small import dense_layers
from unconfound.distributed import whole_batch
from unconfound.errors import UnconfoundError
from unconfound.methods.base import Needs, Task
from unconfound.methods.batch import Batch
from unconfound.methods.erm import Erm, ErmSettings
from unconfound.settings import setting


@dataclass(frozen=True)
class AligningSettings(ErmSettings):
    ramp: bool = setting(True, "Raise the adaptation weight from 0 as training goes on.")
    match_shares: bool = setting(
        True,
        "Align the source as if it had the class shares that are predicted for the target.",
        pixels=False,
        finetune=False,
    )


@dataclass(frozen=True)
class AdversarySettings(AligningSettings):
    adversary_width: int = setting(
        128, "Width of the adversary's two hidden layers.", finetune=1024, at_least=1
    )


class Aligning(Erm):
    needs = Needs(target=True, classes=True)

    def __init__(self, encoder: Encoder, task: Task, settings: AligningSettings) -> None:
        if task.regime == "features" and not settings.hidden:
            raise UnconfoundError(
                f"On fixed features {self.name} has only the hidden layer to align. "
                "Set hidden above 0."
            )
        super().__init__(encoder, task, settings)

    def represent_both(self, batch: Batch) -> Tensor:
        """Source rows, then target rows. One pass, so that BatchNorm sees both together."""
        assert batch.target is not None
        return self.represent(torch.cat([batch.x, batch.target.x]))

    def strength(self, batch: Batch) -> float:
        """The adaptation weight under Ganin et al.'s ramp, 2 / (1 + exp(-10 p)) - 1."""
        ramp = math.tanh(5 * batch.progress) if self.settings.ramp else 1
        return self.settings.adaptation_weight * ramp

    @torch.no_grad()
    def source_weights(self, batch: Batch, target_logits: Tensor) -> Tensor:
        """Each source row's weight in the alignment, with a mean of 1 over the whole batch.

        If the domains' class shares differ, they can look alike only by mixing up classes.
        """
        if not self.settings.match_shares:
            return torch.ones_like(batch.label, dtype=torch.float32)
        wanted = whole_batch(target_logits.float().softmax(1)).mean(0).clamp_min(1e-12)
        labels = whole_batch(batch.label)
        ratio = wanted / labels.bincount(minlength=self.task.n_classes)
        return ratio[batch.label] / ratio[labels].mean()

    def new_adversary(self, inputs: int, outputs: int) -> nn.Sequential:
        width = self.settings.adversary_width
        layers = dense_layers([inputs, width, width], self.task.activation)
        return layers.append(nn.Linear(width, outputs))


class _Reversal(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, strength: float) -> Tensor:
        context.strength = strength
        return x.view_as(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return -context.strength * gradient, None


def reverse_gradient(x: Tensor, strength: float) -> Tensor:
    """x, except that what came before it climbs the loss that what comes after it descends."""
    return _Reversal.apply(x, strength)


def domain_losses(logits: Tensor, sources: int) -> tuple[Tensor, Tensor]:
    """-log D for each source row and -log(1 - D) for each target row, where D = sigmoid(logit)."""
    logits = logits.float().squeeze(1)
    return functional.softplus(-logits[:sources]), functional.softplus(logits[sources:])
