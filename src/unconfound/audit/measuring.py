"""The cues' label-free measurements, streamed at a bounded resolution."""

from collections.abc import Iterable

import numpy as np
import torch
from torch.nn import functional as F

from unconfound.console import progress
from unconfound.cues import cue_names, get_cue
from unconfound.cues.pixel_batch import PixelBatch
from unconfound.cues.sample import Sample, chunk_length
from unconfound.data.images import Images, Size

_LONGEST_SIDE = 128
_SHORTEST_SIDE = 8
_HEADERS_READ = 101


def working_size(images: Images, longest: int = _LONGEST_SIDE) -> Size:
    """The images' usual size, shrunk if need be to `longest` pixels a side."""
    rows = np.unique(np.linspace(0, len(images) - 1, _HEADERS_READ).astype(int))
    sides = np.median([(t.height, t.width) for t in map(images.traits, rows.tolist())], axis=0)
    return _shrink((int(sides[0]), int(sides[1])), longest)


def measure_cues(images: Images, size: Size | None = None) -> dict[str, np.ndarray]:
    """N x d measurements for each cue that has any. Sets to be compared must share a `size`."""
    size = size or working_size(images)
    step = max(32, chunk_length(size))
    chunks = []
    with progress("Measuring cues", len(images)) as advance:
        for start in range(0, len(images), step):
            rows = range(start, min(start + step, len(images)))
            pixels = images.pixels(rows, size).contiguous() / 255
            chunks.append(
                _measure(PixelBatch(pixels, [images.traits(row) for row in rows]), cue_names())
            )
            advance(len(rows))
    return _join(chunks)


def measure_sample(sample: Sample, names: Iterable[str]) -> dict[str, np.ndarray]:
    """The same measurements, of pixels already in memory."""
    size = _shrink(sample.size, _LONGEST_SIDE)
    chunks = []
    for pixels in sample.chunks():
        if size != sample.size:
            pixels = F.interpolate(pixels, size, mode="bilinear", antialias=True)
        chunks.append(_measure(PixelBatch(pixels), names))
    return _join(chunks)


def _shrink(size: Size, longest: int) -> Size:
    factor = min(1, longest / max(size))
    height, width = (max(_SHORTEST_SIDE, round(side * factor)) for side in size)
    return height, width


def _measure(batch: PixelBatch, names: Iterable[str]) -> dict[str, torch.Tensor]:
    return {cue.name: cue.measure(batch) for cue in map(get_cue, names) if cue.measure}


def _join(chunks: list[dict[str, torch.Tensor]]) -> dict[str, np.ndarray]:
    return {name: torch.cat([chunk[name] for chunk in chunks]).numpy() for name in chunks[0]}
