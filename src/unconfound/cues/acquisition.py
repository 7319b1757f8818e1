"""Randomised acquisition: what another camera, stain or operator could do to an image.

This is an intervention on the variation factor that needs no second site to learn from. Each
change has a strength from 0 to 1. At 1 it is far wider than ordinary augmentation, because real
sites differ by more than the images of one site do.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from unconfound.cues.intervention import Intervention
from unconfound.data.images import Size

Strengths = Mapping[str, float]  # by the change's name
Change = Callable[..., Tensor]  # of pixels, a generator and a strength

_VERSION = 1  # Raise it whenever a change gives other pixels, as their features are cached.
_COARSEST_SIDE = 25


def randomised_acquisition(strengths: Strengths, size: Size) -> Intervention:
    """The changes that have a strength, in the order in which a camera would make them."""
    acting = {name: strengths[name] for name in CHANGES if strengths.get(name)}
    transforms = [partial(CHANGES[name], strength=s) for name, s in acting.items()]
    return Intervention(tuple(acting), size, transforms, repr((_VERSION, acting, size)), "acquired")


def some_changes(
    pixels: Tensor, strengths: Strengths, share: float, generator: Generator
) -> Tensor:
    """Each change is made to its own random `share` of the images."""
    pixels = pixels.clone()
    for name in (name for name in CHANGES if strengths.get(name)):
        if (rows := torch.rand(len(pixels), generator=generator) < share).any():
            pixels[rows] = CHANGES[name](pixels[rows], generator, strengths[name]).clamp(0, 1)
    return pixels


def _orientation(pixels: Tensor, generator: Generator, strength: float) -> Tensor:
    """A turn of up to 20 degrees, and at full strength a mirror."""
    angle = _uniform(pixels, generator, strength * math.radians(20)).flatten()
    mirror = _uniform(pixels, generator, 1).flatten().sign() if strength == 1 else 1
    cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
    return _warp(pixels, [mirror * cos, -sin, zero, mirror * sin, cos, zero])


def _scale(pixels: Tensor, generator: Generator, strength: float) -> Tensor:
    """A zoom of 0.6 to 1.7, about a point off the centre."""
    window = _uniform(pixels, generator, 0.53 * strength).flatten().exp()
    across, down = (_uniform(pixels, generator, 0.2 * strength).flatten() for _ in range(2))
    zero = torch.zeros_like(window)
    return _warp(pixels, [window, zero, across, zero, window, down])


def _colour(pixels: Tensor, generator: Generator, strength: float) -> Tensor:
    """A gamma for each channel, then a turn of the hue and a change of saturation."""
    log_gamma = _uniform(pixels, generator, 0.7 * strength, channels=3)
    pixels = pixels.clamp_min(1e-4) ** (log_gamma - log_gamma.mean(1, keepdim=True)).exp()
    grey = pixels.mean(1, keepdim=True)
    hue = _uniform(pixels, generator, 0.15 * 2 * math.pi * strength)
    # Rodrigues' rotation about the grey axis.
    across = (pixels.roll(1, dims=1) - pixels.roll(-1, dims=1)) / math.sqrt(3)
    chroma = hue.cos() * (pixels - grey) + hue.sin() * across
    return grey + _uniform(pixels, generator, 0.8 * strength).exp() * chroma


def _brightness(pixels: Tensor, generator: Generator, strength: float) -> Tensor:
    """Gamma, contrast and gain."""
    gamma, contrast, gain = (
        _uniform(pixels, generator, bound * strength).exp() for bound in (0.5, 0.55, 0.25)
    )
    pixels = pixels.clamp_min(1e-4) ** gamma
    mean = pixels.mean((1, 2, 3), keepdim=True)
    return gain * (mean + contrast * (pixels - mean))


def _sharpness(pixels: Tensor, generator: Generator, strength: float) -> Tensor:
    """Two images in three lose focus and resolution. The third is sharpened."""
    size = pixels.shape[2:]
    changed = []
    for image, draw in zip(pixels.split(1), _uniform(pixels, generator, 1.5) + 0.5, strict=True):
        loss = strength * float(draw) / 2
        shrink = min(1, _COARSEST_SIDE / min(size)) ** loss if loss > 0 else 0.5
        coarse = [max(1, round(side * shrink)) for side in size]
        soft = F.interpolate(image, coarse, mode="bilinear", antialias=True)
        soft = F.interpolate(soft, size, mode="bilinear")
        changed.append(soft if loss > 0 else image - 2 * loss * (image - soft))
    return torch.cat(changed)


def _noise(pixels: Tensor, generator: Generator, strength: float) -> Tensor:
    deviation = _uniform(pixels, generator, 0.2).square() * strength
    return pixels + deviation * torch.randn(pixels.shape, generator=generator).to(pixels)


def _uniform(pixels: Tensor, generator: Generator, bound: float, channels: int = 1) -> Tensor:
    """N x channels x 1 x 1 draws from -bound to bound."""
    draws = torch.rand(len(pixels), channels, 1, 1, generator=generator)
    return (bound * (2 * draws - 1)).to(pixels)


def _warp(pixels: Tensor, entries: list[Tensor]) -> Tensor:
    """`entries` are those of each image's 2 x 3 affine matrix, row by row."""
    matrices = torch.stack(entries, dim=1).view(-1, 2, 3)
    grid = F.affine_grid(matrices, list(pixels.shape), align_corners=False)
    return F.grid_sample(pixels, grid, padding_mode="reflection", align_corners=False)


# A change bears the name of the cue that it disturbs, so that `--keep` turns it off.
CHANGES: dict[str, Change] = {
    "orientation": _orientation,
    "scale": _scale,
    "colour": _colour,
    "brightness": _brightness,
    "sharpness": _sharpness,
    "noise": _noise,
}
