"""Sharpness and noise: how much fine detail and grain a picture has."""

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from unconfound.cues.cue import Cue, Transform, register_cue
from unconfound.cues.donors import normal, pick, uniform
from unconfound.cues.pixel_batch import TINY, PixelBatch, cosine_transform, per_image, smooth
from unconfound.cues.sample import Sample

_BANDS = 8
_DONORS = 128
_ROUNDING_NOISE = 0.3 / 255
_VISIBLE_GRAIN = 0.01
_LARGEST_GAIN = 1.5


def measure(batch: PixelBatch) -> Tensor:
    """Edge strength at several scales relative to contrast, grain, and the share of flat pixels."""
    grey = batch.grey
    contrast = grey.flatten(1).std(1, correction=0) + TINY
    detail = grey - smooth(grey)
    layers = [detail - smooth(detail), detail]
    for _ in range(2):
        grey = F.avg_pool2d(smooth(grey), 2, ceil_mode=True)
        layers.append(grey - smooth(grey))
    edges = [
        (layer.square().mean((1, 2, 3)).sqrt() / contrast + 0.01).log() / 8 for layer in layers
    ]
    flat = (detail.abs() < 0.02 * per_image(contrast) + 0.005).float().mean((1, 2, 3))
    return torch.stack([*edges, flat / 4, 2 * _grain(batch.pixels)], dim=1)


def _grain(pixels: Tensor) -> Tensor:
    """The deviation of white noise, from a mixed difference whose median edges rarely move."""
    if min(pixels.shape[2:]) < 3:
        return pixels.new_zeros(len(pixels))
    mixed = pixels[:, 1].diff(n=2, dim=1).diff(n=2, dim=2).abs_().flatten(1)
    return mixed.median(1).values / (6 * 0.6745)


class Level(Transform):
    """Brings every image down to the noisiest and the most blurred class.

    Neither blur nor noise can be undone, so anything less would leave the best images
    recognisable. A donor's fine detail is then laid on top, to keep sharp images familiar.
    """

    def __init__(self, sample: Sample) -> None:
        sample = sample[:1000]
        self.bands = _band_weights(*sample.size)
        self.plain = sample.plain
        grains = sample.class_medians(sample.map(_grain))
        # Texture also reads as grain, but only noise covers a backdrop, or has a flat spectrum.
        if self.plain:
            uneven = sample.class_medians(sample.map(lambda chunk: PixelBatch(chunk).unevenness))
            noisy = uneven.max() > _VISIBLE_GRAIN
        else:
            spectrum = sample.class_medians(sample.map(self._log_spectrum))[grains.argmax()]
            noisy = spectrum[_BANDS // 2 + 1] - spectrum[-1] < 0.4
        self.grain = float(grains.max()) if noisy and grains.max() > _VISIBLE_GRAIN else 0.0

        generator = Generator().manual_seed(0)
        levelled = sample.map(lambda chunk: self._log_spectrum(self._level_grain(chunk, generator)))
        self.softest = sample.class_medians(levelled).amin(0)
        self.details = sample[:_DONORS].map(lambda chunk: (chunk - self._soften(chunk)).half())

    def __call__(self, pixels: Tensor, generator: Generator) -> Tensor:
        soft = self._soften(self._level_grain(pixels, generator))
        # Fresh noise buries what rounding to bytes would otherwise reveal.
        soft += normal(soft[:, :1], generator) * per_image(uniform(soft, generator, 0.002, 0.008))
        crisp = soft + per_image(uniform(soft, generator, -0.5, 5)) * (soft - smooth(soft))
        strength = per_image(uniform(soft, generator, -0.4, 1.0).clamp_min(0))
        return crisp + strength * pick(self.details, soft, generator).float()

    def _soften(self, pixels: Tensor) -> Tensor:
        gains = (self.softest.to(pixels.device) - self._log_spectrum(pixels)).exp()
        spectrum = cosine_transform(pixels)
        response = gains.clamp_max(_LARGEST_GAIN) @ self.bands.to(pixels.device)
        return cosine_transform(spectrum * response.view_as(spectrum[:, :1]), inverse=True)

    def _level_grain(self, pixels: Tensor, generator: Generator) -> Tensor:
        if not self.grain:
            return pixels
        missing = (self.grain**2 - _grain(pixels).square()).clamp_min(0).sqrt()
        noisy = pixels + per_image(missing) * normal(pixels, generator)
        if not self.plain:
            return noisy.clamp(0, 1)
        # A plain backdrop is the one place where noise can be taken away, and replaced.
        backdrop = per_image(PixelBatch(pixels).backdrop)
        distance = smooth(noisy - backdrop).square().mean(1, keepdim=True).sqrt()
        cover = (distance / distance.amax((2, 3), keepdim=True).clamp_min(TINY) - 0.25) / 0.25
        cleaned = backdrop + cover.clamp(0, 1) * (noisy - backdrop)
        level = per_image(uniform(pixels, generator, -0.4, 1.6).clamp_min(0)) * self.grain
        return (cleaned + level * normal(pixels, generator)).clamp(0, 1)

    def _log_spectrum(self, pixels: Tensor) -> Tensor:
        """Log amplitude in each band of frequencies, relative to the lowest band."""
        grey = pixels.mean(1)
        power = cosine_transform(grey - grey.mean((1, 2), keepdim=True)).square().flatten(1)
        bands = self.bands.to(pixels.device)
        logs = (power @ bands.T / (bands.sum(1) + TINY) + _ROUNDING_NOISE**2).log() / 2
        return logs - logs[:, :1]


def _band_weights(height: int, width: int) -> Tensor:
    """Bands x frequencies: overlapping triangles that sum to one at every frequency."""
    radius = torch.hypot(torch.arange(height)[:, None] / height, torch.arange(width) / width)
    place = (radius.flatten() * (_BANDS - 1)).clamp_max(_BANDS - 1)
    return (1 - (place - torch.arange(_BANDS)[:, None]).abs()).clamp_min(0)


register_cue(
    Cue(
        name="sharpness",
        description="how sharp, blurred or noisy the picture is",
        synonyms=("noise", "blur", "focus", "grain"),
        measure=measure,
        learn_transform=Level,
        complexity=50,
        stage=70,
    )
)
