"""DINOv2 finds the object, then sees it and the background apart.

Every token sees the whole image through attention, so pooling the object's tokens would keep the
background. Each view is a pass of its own over the chosen patches alone.
"""

from collections.abc import Collection

import torch
from torch import Tensor, nn

from unconfound.backbones.views.checkpoint import Checkpoint
from unconfound.backbones.views.objectness import GRID, Regrid, focus
from unconfound.backbones.views.patches import Normalise, Patches
from unconfound.backbones.views.transformer import Block, Blocks, Weights, layer_norm, linear

SIDE = 252
_OBJECT_GRID = 18
_BACKGROUND_GRID = 8
_MOST_OBJECT_PATCHES = 180  # bounds the cost of an object that fills the picture


class ObjectTower(nn.Module):
    """N x 3 x SIDE x SIDE pixels from 0 to 1, to the blocks in `widths`."""

    class_token: Tensor
    direction: Tensor

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        weights = {n.removeprefix("dinov2."): t for n, t in checkpoint.weights("").items()}
        positions = weights["embeddings.position_embeddings"][0]
        self.normalise = Normalise(checkpoint.pin.mean, checkpoint.pin.std)
        self.whole_patches, self.object_patches, self.background_patches = (
            Patches(weights, "embeddings.patch_embeddings.projection", positions[1:], SIDE, grid)
            for grid in (GRID, _OBJECT_GRID, _BACKGROUND_GRID)
        )
        self.fine, self.coarse = Regrid(_OBJECT_GRID), Regrid(_BACKGROUND_GRID)
        self.blocks = dinov2_blocks(weights, checkpoint.config)
        self.register_buffer(
            "class_token", (weights["embeddings.cls_token"] + positions[0]).float()
        )
        width = positions.shape[1]
        self.register_buffer("direction", torch.zeros(width))
        self.widths = {
            "whole": width,
            "objectness": GRID * GRID,
            "object": width,
            "object patches": width,
            "background": width,
        }

    def tokens(self, pixels: Tensor) -> Tensor:
        """Of the whole image: its class token, then its patches'."""
        return self.blocks(self._with_class_token(self.whole_patches(self.normalise(pixels))))

    def forward(self, pixels: Tensor, wanted: Collection[str]) -> dict[str, Tensor]:
        tokens, pixels = self.tokens(pixels), self.normalise(pixels)
        objectness = tokens[:, 1:] @ self.direction
        found = {"whole": tokens[:, 0], "objectness": objectness}
        objectness = objectness.detach()
        if "object" in wanted:
            best, shown = self._best_patches(objectness)
            patches = self.object_patches(pixels)
            patches = patches.gather(1, best[:, :, None].expand(-1, -1, patches.shape[2]))
            found["object"] = self._see(patches, shown)
        if "object patches" in wanted:
            found["object patches"] = (focus(objectness)[:, None] @ tokens[:, 1:])[:, 0]
        if "background" in wanted:
            shown = self.coarse.background(objectness).float()
            found["background"] = self._see(self.background_patches(pixels), shown)
        return found

    def _best_patches(self, objectness: Tensor) -> tuple[Tensor, Tensor]:
        """As many places as the batch's largest object has, and which are each image's object."""
        best = self.fine(objectness).topk(_MOST_OBJECT_PATCHES).indices
        shown = self.fine.object(objectness).float().gather(1, best)
        count = shown.sum(1).max().long().clamp_min(1).item()
        torch._check(count >= 1)
        torch._check(count <= _MOST_OBJECT_PATCHES)
        return best[:, :count], shown[:, :count]

    def _see(self, patches: Tensor, shown: Tensor) -> Tensor:
        """The class token, given only the patches that are shown."""
        if not torch.compiler.is_exporting() and len(patches) == 1:
            tokens = self._with_class_token(patches[:, shown[0].bool()])
            return self.blocks(tokens, first_only=True)[:, 0]
        shown = torch.cat([torch.ones_like(shown[:, :1]), shown], dim=1)
        return self.blocks(self._with_class_token(patches), shown, first_only=True)[:, 0]

    def _with_class_token(self, patches: Tensor) -> Tensor:
        return torch.cat([self.class_token.expand(patches.shape[0], -1, -1), patches], dim=1)


def dinov2_blocks(weights: Weights, config: dict) -> Blocks:
    epsilon = config.get("layer_norm_eps", 1e-6)

    def block(at: str) -> Block:
        qkv = (f"{at}.attention.attention.{name}" for name in ("query", "key", "value"))
        first, second = (weights[f"{at}.layer_scale{n}.lambda1"] for n in (1, 2))
        layers = [
            linear(weights, *qkv),
            linear(weights, f"{at}.attention.output.dense", scale=first),
            linear(weights, f"{at}.mlp.fc1"),
            linear(weights, f"{at}.mlp.fc2", scale=second),
        ]
        norms = [layer_norm(weights, f"{at}.norm{n}", epsilon) for n in (1, 2)]
        return Block(norms, layers, config.get("num_attention_heads", 12), "none")

    blocks = [block(f"encoder.layer.{n}") for n in range(config.get("num_hidden_layers", 12))]
    return Blocks(blocks, layer_norm(weights, "layernorm", epsilon))
