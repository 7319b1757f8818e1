"""A copy of a backbone that is trained, and then adds a block to the frozen features."""

from itertools import takewhile
from pathlib import Path

import torch
from torch import Tensor, nn

from unconfound.backbones.architectures import Architecture, validate
from unconfound.backbones.pretrained import Pretrained, checked_network, constructing
from unconfound.backbones.tokens import NoTokens, TokenBackbone, token_backbone


class Tunable(Pretrained):
    """A vision transformer gives its pooled token and its mean patch, side by side.

    Any other network gives its pooled features, has no `grid`, and takes no `kept`.
    """

    tokens: TokenBackbone | None = None
    grid = 0  # the patches along a side

    def __init__(
        self, network: nn.Module, name: str, side: int, architecture: Architecture
    ) -> None:
        super().__init__(network, name, (side, side), architecture)
        try:
            self.tokens = token_backbone(network, side)
        except NoTokens:
            return
        self.grid, self.width = side // self.tokens.patch_side, 2 * self.width

    def forward(self, x: Tensor, kept: Tensor | None = None) -> Tensor:
        """`kept` numbers the N x K patches that are seen, row by row."""
        if self.tokens is None:
            return super().forward(x)
        tokens = self.tokens.embed(self.normalise(x))
        prefix = int(tokens.shape[1]) - self.grid**2
        if kept is not None:
            patches = tokens[:, prefix:].take_along_dim(kept[:, :, None], dim=1)
            tokens = torch.cat([tokens[:, :prefix], patches], dim=1)
        tokens = self.tokens.transform(tokens)
        return torch.cat([self.tokens.pool(tokens), tokens[:, prefix:].mean(1)], dim=1)

    def freeze_lower_half(self) -> None:
        """Of a vision transformer: its embeddings, and the first half of its blocks."""
        assert self.tokens is not None
        blocks = self.tokens.blocks
        first_to_learn = next(blocks[len(blocks) // 2].parameters())
        for parameter in takewhile(lambda one: one is not first_to_learn, self.parameters()):
            parameter.requires_grad_(False)


def tunable(name: str, architecture: Architecture, side: int, weights: Path | None) -> Tunable:
    """With the weights in that folder, or else random ones. `side` is rounded to whole patches."""
    validate(architecture)
    with constructing(name, (side, side)):
        network = checked_network(architecture, (side, side), weights)
        strides = [layer.stride[0] for layer in network.modules() if isinstance(layer, nn.Conv2d)]
        if len(strides) == 1 and side % (patch := strides[0]):
            return tunable(name, architecture, max(1, round(side / patch)) * patch, weights)
        return Tunable(network, name, side, architecture)
