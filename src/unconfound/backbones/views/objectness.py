"""Which patches show the object. Finding it needs no masks or labels.

A patch's objectness is its token's component along one direction: the mean token at the centre of
ordinary photos minus the mean token at their rim.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unconfound.backbones.tokens import Resize

GRID = 12
_MOST_OBJECT_PATCHES = 180  # bounds the cost of an object that fills the picture


def centre_minus_rim(tokens: Tensor) -> Tensor:
    """The unit direction, from N x GRID² x width tokens."""
    grid = tokens.mean(0).unflatten(0, (GRID, GRID))
    centre = grid[GRID // 3 : -GRID // 3, GRID // 3 : -GRID // 3].mean((0, 1))
    rim = torch.cat([grid[0], grid[-1], grid[1:-1, 0], grid[1:-1, -1]]).mean(0)
    return F.normalize(centre - rim, dim=0)


def threshold(objectness: Tensor) -> Tensor:
    """N x 1: halfway between an image's first quartile, which is background, and its peak."""
    ranked = objectness.topk(GRID * GRID * 3 // 4).values
    return (ranked[:, :1] + ranked[:, -1:]) / 2


def locate_object(objectness: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Objectness and its threshold. Where `mask` is not empty, it stands in for what was found."""
    peak = mask.amax(1, keepdim=True)
    return mask.where(peak > 0, objectness), (peak / 2).where(peak > 0, threshold(objectness))


def focus(objectness: Tensor) -> Tensor:
    """Pooling weights that favour the object's clearest patches."""
    centred = objectness - objectness.mean(1, keepdim=True)
    return (3 * centred / (centred.square().mean(1, keepdim=True) + 1e-12).sqrt()).softmax(1)


def object_masks(objectness: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """N x H x W: which pixels are the object."""
    values = torch.tensor(objectness)
    fine = F.interpolate(values.view(-1, 1, GRID, GRID), size, mode="bilinear")[:, 0]
    return (fine >= threshold(values)[:, None]).numpy()


class Regrid(nn.Module):
    """Objectness on another grid of patches."""

    touched: Tensor  # for each of its rows, the rows of the first grid that it overlaps

    def __init__(self, grid: int) -> None:
        super().__init__()
        self.grid, self.resize = grid, Resize((GRID, GRID), (grid, grid), "bilinear")
        places = torch.arange(grid)[:, None]
        first, last = places * GRID // grid, ((places + 1) * GRID - 1) // grid
        touched = torch.minimum(first + torch.arange(int((last - first).max()) + 1), last)
        self.register_buffer("touched", touched, persistent=False)

    def forward(self, objectness: Tensor) -> Tensor:
        return self.resize(objectness.view(-1, GRID, GRID)).flatten(1)

    def object(self, objectness: Tensor, cut: Tensor) -> Tensor:
        """Which patches are the object: at least one, and only the clearest of a very large one."""
        values = self(objectness)
        best = values.topk(min(_MOST_OBJECT_PATCHES, self.grid**2)).values
        return values >= torch.maximum(torch.minimum(cut, best[:, :1]), best[:, -1:])

    def background(self, objectness: Tensor, cut: Tensor) -> Tensor:
        """Which patches touch no part of the object. There is always one."""
        # Adaptive pooling of sizes that do not divide has no ONNX form, and is wrong on MPS.
        by_row = objectness.view(-1, GRID, GRID)[:, self.touched].amax(2)
        highest = by_row[:, :, self.touched].amax(3).flatten(1)
        return highest <= torch.maximum(cut, highest.amin(1, keepdim=True))
