"""A plain DINOv2 in our own blocks, for short jobs that importing transformers would dominate."""

from pathlib import Path

import torch
from torch import Tensor, nn

from unconfound.backbones.architectures import Architecture
from unconfound.backbones.views.checkpoint import is_plain_dinov2, read_weights
from unconfound.backbones.views.objects import dinov2_blocks
from unconfound.backbones.views.patches import Patches
from unconfound.data.images import Size


class OwnDinov2(nn.Module):
    """Normalised pixels to the class token: the library's features, up to rounding."""

    class_token: Tensor

    def __init__(self, architecture: Architecture, size: Size, folder: Path) -> None:
        super().__init__()
        settings, side = architecture["settings"], size[0]
        weights = {n.removeprefix("dinov2."): t for n, t in read_weights(folder, "").items()}
        positions, grid = (
            weights["embeddings.position_embeddings"][0],
            side // settings["patch_size"],
        )
        projection = "embeddings.patch_embeddings.projection"
        self.patches = Patches(weights, projection, positions[1:], side, grid)
        self.blocks = dinov2_blocks(weights, settings)
        first = weights["embeddings.cls_token"].float() + positions[0].float()
        self.register_buffer("class_token", first)

    @staticmethod
    def can_be(architecture: Architecture, size: Size) -> bool:
        config = {"model_type": architecture["model"], **architecture["settings"]}
        patch = config.get("patch_size")
        is_square_grid = isinstance(patch, int) and size[0] == size[1] and size[0] % patch == 0
        return is_square_grid and is_plain_dinov2(config)

    def forward(self, pixels: Tensor) -> Tensor:
        first = self.class_token.expand(pixels.shape[0], -1, -1)
        return self.blocks(torch.cat([first, self.patches(pixels)], dim=1), first_only=True)[:, 0]
