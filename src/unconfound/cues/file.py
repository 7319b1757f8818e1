"""File traits. They hint at where an image came from, and are measured only."""

import math

import torch
from torch import Tensor

from unconfound.cues.cue import Cue, register_cue
from unconfound.cues.pixel_batch import PixelBatch
from unconfound.data.images import Traits

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF")


def measure(batch: PixelBatch) -> Tensor:
    return torch.tensor([_describe(traits) for traits in batch.traits])


def _describe(traits: Traits) -> list[float]:
    return [
        math.log(traits.height * traits.width) / 2,
        math.log(traits.width / traits.height),
        (traits.jpeg_quality or 100) / 100,
        *(float((traits.format or "").upper() == name) for name in _FORMATS),
    ]


register_cue(
    Cue(
        name="file",
        description="the file's size in pixels, aspect, format or JPEG quality",
        synonyms=("format", "resolution", "aspect", "jpeg"),
        measure=measure,
        complexity=80,
    )
)
