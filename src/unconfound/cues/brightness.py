"""Brightness and contrast."""

import torch
from torch import Generator, Tensor

from unconfound.cues.cue import Cue, Transform, register_cue
from unconfound.cues.donors import Donors, uniform
from unconfound.cues.pixel_batch import PixelBatch, per_image, quantiles
from unconfound.cues.sample import Sample

_LEAST_CONTRAST = 0.02
_LOG_GAMMA_RANGE = 0.4


def measure(batch: PixelBatch) -> Tensor:
    grey = batch.grey.flatten(1)
    levels = [
        grey.mean(1),
        grey.std(1, correction=0),
        grey.amin(1),
        grey.amax(1),
        (grey > 0.95).float().mean(1),
    ]
    return torch.cat([torch.stack(levels, 1), quantiles(grey, 0.1, 0.5)], dim=1)


class Relight(Transform):
    """A new level and contrast, after a random tone curve that hides the old one."""

    def __init__(self, sample: Sample) -> None:
        self.plain = sample.plain
        tones = sample.map(self._tone)
        full_range = torch.tensor([0.0, 1.0])
        neutral = full_range if self.plain else tones.mean(0)
        self.donors = Donors(tones, neutral, jitter=0.25 * tones.std(0, correction=0))
        self.least_contrast = float(tones[:, 1].quantile(0.02))

    def __call__(self, pixels: Tensor, generator: Generator) -> Tensor:
        gamma = per_image(uniform(pixels, generator, -_LOG_GAMMA_RANGE, _LOG_GAMMA_RANGE).exp())
        curved = pixels.clamp_min(1e-6).log_().mul_(gamma).exp_()
        level, contrast = map(per_image, self._tone(curved).unbind(1))
        new_level, new_contrast = map(per_image, self.donors.draw(pixels, generator).unbind(1))
        return new_level + (curved - level) * (
            new_contrast.clamp_min(self.least_contrast) / contrast
        )

    def _tone(self, pixels: Tensor) -> Tensor:
        """Level and contrast. On a plain backdrop, mean and spread would depend on the shape."""
        grey = pixels.mean(1).flatten(1)
        if self.plain:
            level, contrast = grey.amin(1), grey.amax(1) - grey.amin(1)
        else:
            level, contrast = grey.mean(1), grey.std(1, correction=0)
        return torch.stack([level, contrast.clamp_min(_LEAST_CONTRAST)], dim=1)


register_cue(
    Cue(
        name="brightness",
        description="how light the picture is, and its contrast",
        synonyms=("contrast", "exposure", "lighting"),
        measure=measure,
        learn_transform=Relight,
        complexity=20,
        stage=40,
    )
)
