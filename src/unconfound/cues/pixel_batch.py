"""A batch of images, with the quantities that several cues read from it."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor
from torch.nn import functional as F

from unconfound.data.images import Traits

TINY = 1e-4


def per_image(values: Tensor) -> Tensor:
    """Shape N or N x C values to broadcast over N x C x H x W."""
    return values.reshape(len(values), -1, 1, 1)


def smooth(maps: Tensor) -> Tensor:
    """A 3 x 3 binomial blur."""
    padded = F.pad(maps, (1, 1, 1, 1), mode="replicate")
    rows = (padded[..., :-2, :] + padded[..., 2:, :]).add_(padded[..., 1:-1, :], alpha=2)
    return (rows[..., :-2] + rows[..., 2:]).add_(rows[..., 1:-1], alpha=2).div_(16)


def cosine_transform(maps: Tensor, inverse: bool = False) -> Tensor:
    """The orthonormal 2-D DCT. Fourier's would read the step from ground to sky as fine detail."""
    rows, columns = (_cosines(length).to(maps.device) for length in maps.shape[-2:])
    return rows.T @ maps @ columns if inverse else rows @ maps @ columns.T


@lru_cache(maxsize=8)
def _cosines(length: int) -> Tensor:
    return torch.from_numpy(dct(np.eye(length, dtype=np.float32), axis=0, norm="ortho"))


def dilate(mask: Tensor, radius: int) -> Tensor:
    return F.max_pool2d(mask[None].float(), 2 * radius + 1, 1, radius)[0] > 0


def depth_from_edge(height: int, width: int) -> Tensor:
    """H x W: how far each pixel lies from the nearest edge, 0 at the edge and 0.5 at the centre."""
    rows, columns = (torch.arange(n).minimum(torch.arange(n).flip(0)) / n for n in (height, width))
    return rows[:, None].minimum(columns)


def quantiles(values: Tensor, *shares: float) -> Tensor:
    """Quantiles along the last axis, from at most about 512 evenly spread values."""
    ordered = values[..., :: (values.shape[-1] // 512) | 1].sort().values
    return ordered[..., [round(share * (ordered.shape[-1] - 1)) for share in shares]]


class PixelBatch:
    """Float pixels in 0..1, N x 3 x H x W. Each quantity is computed once, when first read."""

    def __init__(self, pixels: Tensor, traits: Sequence[Traits] = ()) -> None:
        self.pixels = pixels
        self.traits = traits

    @cached_property
    def grey(self) -> Tensor:
        return self.pixels.mean(1, keepdim=True)

    @cached_property
    def outline(self) -> Tensor:
        """The outermost pixels, N x 3 x P."""
        x = self.pixels
        return torch.cat([x[..., 0, :], x[..., -1, :], x[..., 0], x[..., -1]], dim=2)

    @cached_property
    def backdrop(self) -> Tensor:
        """The colour around the object, N x 3."""
        return self.outline.median(2).values

    @cached_property
    def distance(self) -> Tensor:
        """How far each pixel's colour is from the backdrop's, N x 1 x H x W."""
        return (self.pixels - per_image(self.backdrop)).abs_().amax(1, keepdim=True)

    @cached_property
    def peak(self) -> Tensor:
        return self.distance.amax((1, 2, 3)).clamp_min(TINY)

    @cached_property
    def unevenness(self) -> Tensor:
        """How far the backdrop strays from its own colour, where no object covers it."""
        strays = (self.outline - self.backdrop[..., None]).abs().amax(1)
        return quantiles(strays, 0.6)[:, 0]

    @cached_property
    def plain(self) -> Tensor:
        """Whether each image looks like an object on a plain backdrop."""
        strays = F.avg_pool1d(self.outline - self.backdrop[..., None], 4)  # grain averages out
        return quantiles(strays.abs().amax(1), 0.6)[:, 0] < 0.1 * self.peak

    @cached_property
    def silhouette(self) -> Tensor:
        """1 on the object and 0 on the backdrop, whatever their colours, N x 1 x H x W."""
        floor = (3 * self.unevenness + 0.05 * self.peak).minimum(0.5 * self.peak)
        return ((self.distance - per_image(floor)) / per_image(0.15 * self.peak)).clamp_(0, 1)

    @cached_property
    def profiles(self) -> tuple[Tensor, Tensor]:
        """The silhouette's share in each row and in each column."""
        mass = self.silhouette[:, 0] + TINY**2
        mass = mass / mass.sum((1, 2), keepdim=True)
        return mass.sum(2), mass.sum(1)

    @cached_property
    def centre(self) -> Tensor:
        """The object's centre as shares of the height and width, N x 2."""
        return torch.stack([(p * pixel_centres(p)).sum(1) for p in self.profiles], dim=1)


def pixel_centres(profile: Tensor) -> Tensor:
    length = profile.shape[-1]
    return (torch.arange(length, device=profile.device) + 0.5) / length
