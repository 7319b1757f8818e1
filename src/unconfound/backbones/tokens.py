"""A vision transformer in three steps: pixels to tokens, tokens to tokens, tokens to features.

The layers are the library's own. As each token carries its position with it, they take any subset.
"""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unconfound.backbones.libraries import PooledOutput
from unconfound.data.images import Size

_CHECKED_GRID = 4


class NoTokens(Exception):
    """The network cannot be run on some of an image's patches. The message says why."""


class TokenBackbone(ABC):
    """The prefix is the class token and the registers, if there are any. It comes first."""

    def __init__(self, network: Any) -> None:
        self.network = network

    @property
    def projection(self) -> nn.Conv2d:
        (convolution,) = (m for m in self.network.modules() if isinstance(m, nn.Conv2d))
        return convolution

    @property
    def patch_side(self) -> int:
        return self.projection.stride[0]

    def at_size(self, side: int) -> Any:
        """The library's whole network, for square images."""
        return self.network

    @property
    @abstractmethod
    def blocks(self) -> list[nn.Module]:
        """The transformer's blocks, in order."""

    @abstractmethod
    def embed(self, pixels: Tensor) -> Tensor:
        """Normalised pixels to the tokens that enter the first layer."""

    @abstractmethod
    def transform(self, tokens: Tensor) -> Tensor:
        """Send the prefix and any of the patches through the layers. N x T x width, in and out."""

    @abstractmethod
    def pool(self, tokens: Tensor) -> Tensor:
        """N x width: the features that the network's own classifier would read."""


class _TimmTokens(TokenBackbone):
    @property
    def blocks(self) -> list[nn.Module]:
        return list(self.network.blocks)

    def at_size(self, side: int) -> Any:
        if self.network.patch_embed.img_size == (side, side):
            return self.network
        resized = copy.deepcopy(self.network, {id(self.network.blocks): self.network.blocks})
        resized.set_input_size(img_size=(side, side))
        return resized

    def embed(self, pixels: Tensor) -> Tensor:
        resized = self.at_size(pixels.shape[-1])
        return resized._pos_embed(resized.patch_embed(pixels))

    def transform(self, tokens: Tensor) -> Tensor:
        return self.network.norm(self.network.blocks(self.network.norm_pre(tokens)))

    def pool(self, tokens: Tensor) -> Tensor:
        return self.network.forward_head(tokens)


class _TransformersTokens(TokenBackbone):
    @property
    def _model(self) -> Any:
        return getattr(self.network.model, "vision_model", self.network.model)

    @property
    def blocks(self) -> list[nn.Module]:
        return [layer for layer in _layers(self._model) if not isinstance(layer, nn.LayerNorm)]

    def embed(self, pixels: Tensor) -> Tensor:
        embeddings = self._model.embeddings
        return embeddings(pixels, **_accepted(embeddings, interpolate_pos_encoding=True))

    def transform(self, tokens: Tensor) -> Tensor:
        for layer in _layers(self._model):
            tokens = layer(tokens, **_accepted(layer, attention_mask=None))
        return tokens

    def pool(self, tokens: Tensor) -> Tensor:
        if (head := getattr(self._model, "head", None)) is None:
            return tokens[:, 0]
        # SigLIP's head. If keys and values were one tensor, tracing would fix their number.
        probe = head.probe.expand(tokens.shape[0], -1, -1)
        pooled, _ = head.attention(probe, tokens, tokens.clone())
        return (pooled + head.mlp(head.layernorm(pooled)))[:, 0]


def _layers(model: nn.Module) -> Iterator[nn.Module]:
    """The blocks, and the norms before and after them, in order."""
    for name, child in model.named_children():
        if isinstance(child, nn.LayerNorm):
            yield child
        elif isinstance(child, nn.ModuleList):
            yield from child
        elif name == "encoder":
            yield from _layers(child)


def _accepted(module: nn.Module, **arguments: Any) -> dict[str, Any]:
    parameters = inspect.signature(module.forward).parameters
    return {name: value for name, value in arguments.items() if name in parameters}


@torch.no_grad()
def token_backbone(network: nn.Module, side: int | None = None) -> TokenBackbone:
    """Accepted only if shuffled patches give the features that the library gives for the image.

    `network` must be in evaluation mode. `side` is that of its images, if it takes no other.
    """
    backbone = (_TransformersTokens if isinstance(network, PooledOutput) else _TimmTokens)(network)
    generator = torch.Generator().manual_seed(0)
    try:
        side = side or _CHECKED_GRID * backbone.patch_side
        pixels = torch.randn(1, 3, side, side, generator=generator).to(backbone.projection.weight)
        patches = Patches(backbone, (side, side), side // backbone.patch_side)
        shuffled = patches(pixels)[:, torch.randperm(patches.grid**2, generator=generator)]
        ours = backbone.pool(backbone.transform(patches.with_prefix(shuffled)))
        gap = (ours - backbone.at_size(side)(pixels)).norm()
    except Exception as error:  # Any other kind of network fails somewhere in its library's code.
        raise NoTokens("it is not a plain vision transformer") from error
    if gap > 1e-3 * ours.norm() or ours.shape[1] != shuffled.shape[2]:
        raise NoTokens("its layers need the whole grid of patches")
    return backbone


class Patches(nn.Module):
    """Normalised pixels of `size` to N x grid² tokens, with their position embeddings."""

    prefix: Tensor
    positions: Tensor

    @torch.no_grad()
    def __init__(self, backbone: TokenBackbone, size: Size, grid: int) -> None:
        super().__init__()
        self.grid, self.projection = grid, backbone.projection
        side = grid * backbone.patch_side
        self.resize = Resize(size, (side, side))
        # What the library adds to the projected patches, resampled to this grid in its own way.
        blank = self.projection.weight.new_zeros(1, 3, side, side)
        tokens = backbone.embed(blank)
        self.register_buffer("prefix", tokens[:, : -(grid**2)].clone())
        self.register_buffer("positions", tokens[:, -(grid**2) :] - self._project(blank))

    def forward(self, pixels: Tensor) -> Tensor:
        return self._project(self.resize(pixels)) + self.positions

    def with_prefix(self, patches: Tensor) -> Tensor:
        if not self.prefix.numel():
            return patches
        return torch.cat([self.prefix.expand(len(patches), -1, -1), patches], dim=1)

    def _project(self, pixels: Tensor) -> Tensor:
        return self.projection(pixels).flatten(2).transpose(1, 2)


class Resize(nn.Module):
    """Bicubic or bilinear resizing as two matrix products, which every runtime has."""

    rows: Tensor
    columns: Tensor

    def __init__(self, size: Size, new_size: Size, mode: str = "bicubic") -> None:
        super().__init__()
        self.is_idle = size == new_size
        for name, side, new_side in zip(("rows", "columns"), size, new_size, strict=True):
            identity = torch.eye(side)[None, None]
            matrix = F.interpolate(identity, (side, new_side), mode=mode, antialias=True)[0, 0]
            self.register_buffer(name, matrix, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.is_idle:
            return x
        return ((x @ self.columns).transpose(-1, -2) @ self.rows).transpose(-1, -2)
