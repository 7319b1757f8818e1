"""Ordinary augmentation for training on pixels."""

import torch
from torch import Tensor
from torch.nn import functional

from unconfound.training.feeds import BatchTransform

_SMALLEST_SIDE = 0.8


def random_crop(pixels: Tensor, generator: torch.Generator) -> Tensor:
    """Give each image its own crop, enlarged to the full size."""
    side, across, down = torch.rand(3, len(pixels), generator=generator)
    side = _SMALLEST_SIDE + (1 - _SMALLEST_SIDE) * side
    window = torch.zeros(len(pixels), 2, 3)
    window[:, 0, 0] = window[:, 1, 1] = side
    window[:, 0, 2], window[:, 1, 2] = (1 - side) * (2 * across - 1), (1 - side) * (2 * down - 1)
    grid = functional.affine_grid(window.to(pixels), list(pixels.shape), align_corners=False)
    return functional.grid_sample(pixels, grid, padding_mode="reflection", align_corners=False)


def random_flip(pixels: Tensor, generator: torch.Generator) -> Tensor:
    flipped = torch.rand(len(pixels), 1, 1, 1, generator=generator) < 0.5
    return torch.where(flipped.to(pixels.device), pixels.flip(-1), pixels)


AUGMENTATIONS: dict[str, tuple[BatchTransform, ...]] = {
    "none": (),
    "crop": (random_crop,),
    "crop-flip": (random_crop, random_flip),
}
