"""The optimiser and its learning-rate schedule."""

import math
from typing import Any

import torch
from torch import nn

from unconfound.backbones.pretrained import Pretrained
from unconfound.training.settings import TrainingSettings


def make_optimiser(network: nn.Module, settings: TrainingSettings) -> torch.optim.Optimizer:
    groups = _parameter_groups(network, settings)
    if settings.optimiser == "sgd":
        return torch.optim.SGD(groups, momentum=0.9, nesterov=True, fused=True)
    if settings.optimiser == "rmsprop":
        return _fused_rmsprop(groups)
    kind = torch.optim.AdamW if settings.optimiser == "adamw" else torch.optim.Adam
    return kind(groups, fused=True)


def set_learning_rate(
    optimiser: torch.optim.Optimizer, settings: TrainingSettings, step: int, steps: int
) -> None:
    factor = 1.0
    if settings.schedule == "cosine":
        rise = min(1.0, (step + 1) / (settings.rise * steps))
        factor = rise * 0.5 * (1 + math.cos(math.pi * step / steps))
    for group in optimiser.param_groups:
        group["lr"] = factor * group["peak_lr"]


def _parameter_groups(network: nn.Module, settings: TrainingSettings) -> list[dict[str, Any]]:
    backbones = (module for module in network.modules() if isinstance(module, Pretrained))
    pretrained = {parameter for backbone in backbones for parameter in backbone.parameters()}
    members: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter in network.parameters():
        if parameter.requires_grad:
            lr = settings.lr * (settings.backbone_lr_factor if parameter in pretrained else 1)
            is_exempt = settings.optimiser == "adamw" and parameter.ndim < 2
            members.setdefault((lr, 0 if is_exempt else settings.weight_decay), []).append(
                parameter
            )
    return [
        {"params": parameters, "lr": lr, "peak_lr": lr, "weight_decay": decay}
        for (lr, decay), parameters in members.items()
    ]


def _fused_rmsprop(groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
    """PyTorch fuses Adam but not RMSprop, which is Adam without momentum or bias correction.

    With `torch.optim.RMSprop`, a step of an MLP the size of Shifted-MNIST's takes 46% longer.
    """
    optimiser = torch.optim.Adam(groups, betas=(0.0, 0.99), fused=True)
    for group in optimiser.param_groups:
        for parameter in group["params"]:
            optimiser.state[parameter] = {
                "step": torch.tensor(1e4, device=parameter.device),  # so late that 0.99^step is 0
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
    return optimiser
