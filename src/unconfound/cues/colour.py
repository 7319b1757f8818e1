"""Colour: the hue and saturation of the object, its backdrop or the whole picture."""

import math

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from unconfound.cues.cue import Cue, Transform, register_cue
from unconfound.cues.donors import Donors, pick, uniform
from unconfound.cues.pixel_batch import TINY, PixelBatch, per_image
from unconfound.cues.sample import Sample

_LEAST_CONTRAST = 0.25
_LEAST_SPREAD = 0.02


def measure(batch: PixelBatch) -> Tensor:
    red, green, blue = batch.pixels.unbind(1)
    chroma = torch.stack([red - green, (red + green) / 2 - blue], dim=1).flatten(2)
    saturation = (batch.pixels.amax(1) - batch.pixels.amin(1)).flatten(1)
    weights = batch.distance.flatten(2).square()
    on_object = (chroma * weights).sum(2) / weights.sum(2).clamp_min(TINY)
    overall = [saturation.mean(1), saturation.std(1, correction=0)]
    return torch.cat(
        [chroma.mean(2), chroma.std(2, correction=0), on_object, torch.stack(overall, 1)], dim=1
    )


def learn_transform(sample: Sample) -> Transform:
    return Repaint(sample) if sample.plain else Retint(sample)


class Repaint(Transform):
    """New colours for a plain backdrop and the object on it, lightness included."""

    def __init__(self, sample: Sample) -> None:
        palettes = sample.map(lambda chunk: torch.cat(_palette(PixelBatch(chunk)), dim=1))
        backdrop, ink = palettes.split(3, dim=1)
        light_ink = (ink.mean(1, keepdim=True) > backdrop.mean(1, keepdim=True)).float()
        black_and_white = torch.cat([1 - light_ink, light_ink], 1).repeat_interleave(3, 1)
        spreads = palettes.std(0, correction=0).view(2, 3).mean(1).repeat_interleave(3)
        neutral = torch.cat([black_and_white, _without_colour(palettes)])
        self.donors = Donors(palettes, neutral, jitter=0.7 * spreads)

    def __call__(self, pixels: Tensor, generator: Generator) -> Tensor:
        backdrop, ink = _palette(PixelBatch(pixels))
        axis = per_image(ink - backdrop)
        offset = pixels - per_image(backdrop)
        cover = (offset * axis).sum(1, keepdim=True) / (axis.square().sum(1, keepdim=True) + TINY)

        palette = self.donors.draw(pixels, generator).clamp(0, 1)
        legible = (palette[:, :3] - palette[:, 3:]).abs().amax(1, keepdim=True) > _LEAST_CONTRAST
        palette = torch.where(legible, palette, pick(self.donors.values, pixels, generator))
        new_backdrop, new_ink = map(per_image, palette.split(3, dim=1))
        other_colours = _turn_hue(offset - cover * axis, generator)
        return new_backdrop + cover * (new_ink - new_backdrop) + other_colours


class Retint(Transform):
    """New channel means and spreads for a photo, and a random turn of its remaining hues."""

    def __init__(self, sample: Sample) -> None:
        moments = sample.map(lambda chunk: torch.cat(_channel_moments(chunk), dim=1))
        grey = _without_colour(moments)
        casts = (moments - grey).square().mean(0).view(2, 3).mean(1).sqrt()
        self.donors = Donors(moments, grey, jitter=0.5 * casts.repeat_interleave(3))
        self.least_spread = float(moments[:, 3:].quantile(0.1))

    def __call__(self, pixels: Tensor, generator: Generator) -> Tensor:
        mean, spread = map(per_image, _channel_moments(pixels))
        standard = (pixels - mean) / spread
        shade = standard.mean(1, keepdim=True)
        new_mean, new_spread = map(per_image, self.donors.draw(pixels, generator).split(3, dim=1))
        turned = shade + _turn_hue(standard - shade, generator)
        return new_mean + new_spread.clamp_min(self.least_spread) * turned


def _palette(batch: PixelBatch) -> tuple[Tensor, Tensor]:
    """The backdrop's colour, and the object's at full strength along its main axis."""
    offsets = (batch.pixels - per_image(batch.backdrop)).flatten(2)
    farthest = batch.distance.flatten(2).argmax(2, keepdim=True).expand(-1, 3, -1)
    axis = F.normalize(offsets @ (offsets.mT @ offsets.gather(2, farthest)), dim=1)
    return batch.backdrop, batch.backdrop + axis[..., 0] * (axis.mT @ offsets).amax(2)


def _channel_moments(pixels: Tensor) -> tuple[Tensor, Tensor]:
    mean = pixels.mean((2, 3))
    variance = (pixels - per_image(mean)).square_().mean((2, 3))
    return mean, variance.sqrt().clamp_min(_LEAST_SPREAD)


def _without_colour(pairs: Tensor) -> Tensor:
    return pairs.view(-1, 2, 3).mean(2).repeat_interleave(3, dim=1)


def _turn_hue(offsets: Tensor, generator: Generator) -> Tensor:
    """Rotate colours about the grey axis, and fade or strengthen them."""
    angle = uniform(offsets, generator, 0, 2 * math.pi)[:, None, None]
    strength = uniform(offsets, generator, -0.15, 1.4).clamp_min(0)[:, None, None]
    identity = torch.eye(3, device=offsets.device)
    quarter_turn = (identity.roll(1, 0) - identity.roll(-1, 0)) / math.sqrt(3)
    turn = 1 / 3 + strength * (angle.cos() * (identity - 1 / 3) + angle.sin() * quarter_turn)
    return (turn @ offsets.flatten(2)).view_as(offsets)


register_cue(
    Cue(
        name="colour",
        description="the colour of the object, its backdrop or the whole picture",
        synonyms=("color", "colours", "colors", "hue", "tint", "saturation"),
        measure=measure,
        learn_transform=learn_transform,
        complexity=10,
        stage=30,
    )
)
