"""Probes: one class-balanced head for each block of features, linear with a small correction.

    logits = sum_h share_h (W_h x_h + b_h + MLP_h(x_h) + anchor_h(x_h))

Each head is trained on its own, so one that sees a shortcut cannot keep the others from learning.
The anchor is fixed: what the class names alone say (as in CLAP, Silva-Rodríguez et al., 2024).
The MLP serves classes made of several kinds. Heads on words have none, to stay near their anchor.
"""

import copy
import math
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from unconfound.backbones.encoder import Encoder, Standardiser
from unconfound.backbones.small import dense_layers
from unconfound.methods.base import Method, Task, register_method
from unconfound.methods.batch import Batch
from unconfound.settings import setting

_CORRECTION_SCALE = 0.05  # keeps the hidden layer slower to learn than the linear part


@dataclass(frozen=True)
class ViewProbesSettings:
    ridge: float = setting(
        1e-3,
        "L2 penalty on features of unit length, divided by the root of the number of classes.",
        at_least=0,
    )
    hidden: int = setting(128, "Width of each head's hidden layer; 0 for linear heads.", at_least=0)
    dropout: float = setting(0.5, "Dropout before the hidden layers.", at_least=0, below=1)


@register_method
class ViewProbes(Method):
    name = "view-probes"
    summary = "A small head on each view, with their logits added. What auto trains on photos."
    reference = "Alain and Bengio, Understanding Intermediate Layers Using Linear Classifier Probes"
    Settings: ClassVar[type] = ViewProbesSettings
    defaults: ClassVar = {"features": {"lr": 5e-3, "weight_decay": 0, "selection": "last"}}
    blocks_of_views = ("object", "object patches", "whole", "object words", "words")

    shares: Tensor
    anchor: Tensor
    anchor_bias: Tensor

    def __init__(self, encoder: Encoder, task: Task, settings: ViewProbesSettings) -> None:
        super().__init__(encoder, task, settings)
        self.blocks = list(task.blocks.values()) or [slice(0, encoder.width)]
        widths, classes = [block.stop - block.start for block in self.blocks], task.n_classes
        self.heads = nn.ModuleList(nn.Linear(width, classes) for width in widths)
        if task.regime == "features":
            for parameter in self.heads.parameters():
                nn.init.zeros_(parameter)
        self.corrections = nn.ModuleDict(
            {
                str(place): self._correction(width)
                for place, (name, width) in enumerate(zip(task.blocks or [""], widths, strict=True))
                if settings.hidden and "words" not in name and name != "tuned"
            }
        )
        self.register_buffer("shares", torch.full((len(widths),), 1 / len(widths)))
        self.register_buffer("anchor", torch.zeros(encoder.width, classes))
        self.register_buffer("anchor_bias", torch.zeros(len(widths), classes))

    def _correction(self, width: int) -> nn.Module:
        return nn.Sequential(
            nn.Dropout(self.settings.dropout),
            dense_layers([width, self.settings.hidden], self.task.activation),
            nn.Linear(self.settings.hidden, self.task.n_classes, bias=False),
        )

    @torch.no_grad()
    def with_head(self, head: nn.Linear, task: Task, shares: Tensor) -> Self:
        """A copy with one more head, already trained, on the block that `task` adds to x."""
        larger = type(self)(Standardiser(task.x_shape[0]), task, self.settings).to(head.weight)
        larger.heads[-1] = copy.deepcopy(head)
        own = larger.state_dict()
        for name, tensor in self.state_dict().items():
            own[name][: len(tensor)] = tensor
        larger.shares.copy_(shares)
        return larger.eval()

    def head_logits(self, x: Tensor) -> Tensor:
        """Heads x N x classes."""
        encoded = self.encoder(x)
        raw = x if self.task.regime == "features" else encoded
        logits = [
            head(encoded[:, block]) + raw[:, block] @ self.anchor[block]
            for head, block in zip(self.heads, self.blocks, strict=True)
        ]
        for key, correction in self.corrections.items():
            place = int(key)
            logits[place] = logits[place] + _CORRECTION_SCALE * correction(
                encoded[:, self.blocks[place]]
            )
        return torch.stack(logits) + self.anchor_bias[:, None]

    def forward(self, x: Tensor) -> Tensor:
        return (self.shares[:, None, None] * self.head_logits(x)).sum(0)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        counts = batch.x.new_tensor(self.task.class_counts)
        balance = counts.mean() / counts[batch.label] if len(counts) else 1
        log_likelihood = batch.log_likelihood(self.head_logits(batch.x))
        weights = [head.get_parameter("weight") for head in self.heads]
        # Standardised features have a squared length of their width.
        squares = torch.stack([w.shape[1] * w.square().sum() for w in weights])
        ridge = self.settings.ridge / math.sqrt(self.task.n_classes)
        return {
            "cross_entropy": -(balance * log_likelihood).mean(),
            "ridge": ridge / 2 * squares.mean(),
        }
