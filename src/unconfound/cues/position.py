"""Position: where the object sits."""

import torch
from torch import Generator, Tensor

from unconfound.cues.cue import Cue, Transform, register_cue
from unconfound.cues.donors import Donors, uniform
from unconfound.cues.pixel_batch import PixelBatch, per_image
from unconfound.cues.sample import Sample

_JITTER = 0.04
_PHOTO_SHIFT = 0.2


def measure(batch: PixelBatch) -> Tensor:
    return batch.centre / 4  # a shift of 4% of the side is barely noticeable


class Move(Transform):
    """Moves the object by whole pixels, since resampling would leave a tell-tale blur."""

    def __init__(self, sample: Sample) -> None:
        centres = sample.map(lambda chunk: PixelBatch(chunk).centre)
        self.donors = Donors(centres, neutral=torch.tensor([0.5, 0.5]), jitter=_JITTER)

    def __call__(self, pixels: Tensor, generator: Generator) -> Tensor:
        batch = PixelBatch(pixels)
        rows, columns = _sources(pixels, self.donors.draw(pixels, generator) - batch.centre)
        height, width = pixels.shape[2:]
        # The backdrop wraps round, so that its grain has no padded edge. The object does not.
        layers = torch.cat([pixels, batch.silhouette], dim=1)
        moved, silhouette = _gather(layers, rows % height, columns % width).split(3, dim=1)
        wrapped = (rows % height != rows)[:, None, :, None] | (columns % width != columns)[
            :, None, None, :
        ]
        return torch.where(wrapped & (silhouette > 0), per_image(batch.backdrop), moved)


class Pan(Transform):
    """A photo has no outline to go by, so it is shifted at random and mirrored at the edges."""

    def __call__(self, pixels: Tensor, generator: Generator) -> Tensor:
        shift = [uniform(pixels, generator, -_PHOTO_SHIFT, _PHOTO_SHIFT) for _ in range(2)]
        rows, columns = _sources(pixels, torch.stack(shift, dim=1))
        return _gather(pixels, _mirror(rows, pixels.shape[2]), _mirror(columns, pixels.shape[3]))


def _sources(pixels: Tensor, shift: Tensor) -> list[Tensor]:
    """The row and the column that each output row and column comes from."""
    return [
        torch.arange(length, device=pixels.device) - (share * length).round().long()[:, None]
        for length, share in zip(pixels.shape[2:], shift.unbind(1), strict=True)
    ]


def _mirror(places: Tensor, length: int) -> Tensor:
    places = places % (2 * length)
    return places.minimum(2 * length - 1 - places)


def _gather(layers: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    places = (rows[:, :, None] * layers.shape[3] + columns[:, None, :]).flatten(1)
    return (
        layers.flatten(2).gather(2, places[:, None].expand(-1, layers.shape[1], -1)).view_as(layers)
    )


register_cue(
    Cue(
        name="position",
        description="where the object sits in the picture",
        synonyms=("location", "shift", "translation"),
        measure=measure,
        learn_transform=lambda sample: Move(sample) if sample.plain else Pan(),
        complexity=30,
        stage=60,
    )
)
