"""Thumbnails and heat maps. They hold no text, so that names in any script stay in the page."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PureWindowsPath

import numpy as np
from PIL import Image

from unconfound.console import warn
from unconfound.data.images import Images

_LONGEST_SIDE = 192
_LONGEST_LOSSLESS_SIDE = 96  # up to here, single pixels are worth seeing
_MOST_OPAQUE = 0.7
_GAP = 4
# Lightness rises all the way, so the order survives printing and colour blindness.
_COLD_TO_HOT = np.array([(0, 0, 10), (80, 15, 110), (175, 45, 90), (240, 115, 30), (250, 220, 70)])


@dataclass(frozen=True)
class Picture:
    uri: str
    is_small: bool  # the page enlarges it without blur

    @classmethod
    def of(cls, image: Image.Image) -> "Picture":
        is_small = max(image.size) <= _LONGEST_LOSSLESS_SIDE
        kind, file = "png" if is_small else "jpeg", io.BytesIO()
        image.save(file, kind, quality=85)
        uri = f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
        return cls(uri, is_small)


def thumbnail(images: Images, row: int) -> np.ndarray:
    """H x W x 3, in the image's own proportions, and never larger than it is."""
    traits = images.traits(row)
    scale = min(1, _LONGEST_SIDE / max(traits.height, traits.width))
    size = max(1, round(traits.height * scale)), max(1, round(traits.width * scale))
    return images.pixels([row], size)[0].permute(1, 2, 0).numpy()


def pictures(images: Images, rows: Sequence[int]) -> list[Picture]:
    return [Picture.of(Image.fromarray(thumbnail(images, row))) for row in rows]


def overlay(pixels: np.ndarray, heat: np.ndarray) -> Image.Image:
    """H x W x 3 uint8 `pixels` in grey, under a `heat` map of any size from 0 to 1."""
    height, width = pixels.shape[:2]
    resized = Image.fromarray(heat.astype(np.float32)).resize(
        (width, height), Image.Resampling.BILINEAR
    )
    heat = np.asarray(resized).clip(0, 1)
    stops = np.linspace(0, 1, len(_COLD_TO_HOT))
    colours = np.stack([np.interp(heat, stops, channel) for channel in _COLD_TO_HOT.T], axis=-1)
    # The image loses its colour, so that a yellow object cannot pass for heat.
    grey = pixels.mean(2, keepdims=True)
    opacity = _MOST_OPAQUE * (0.6 + 0.4 * heat[..., None])
    return Image.fromarray(((1 - opacity) * grey + opacity * colours).round().astype(np.uint8))


def enlarged(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """`pixels` at height x width `size`. A tiny image keeps its square pixels."""
    is_tiny = max(pixels.shape[:2]) < 64
    resampling = Image.Resampling.NEAREST if is_tiny else Image.Resampling.BICUBIC
    return np.asarray(Image.fromarray(pixels).resize(size[::-1], resampling))


def sheet(rows: Sequence[Sequence[Image.Image | None]]) -> Image.Image:
    """Pictures of one size in a table, on white. None leaves a cell empty."""
    width, height = next(cell for row in rows for cell in row if cell).size
    across, down = width + _GAP, height + _GAP
    page = Image.new("RGB", (across * max(map(len, rows)) - _GAP, down * len(rows) - _GAP), "white")
    for y, row in enumerate(rows):
        for x, cell in enumerate(row):
            if cell:
                page.paste(cell, (x * across, y * down))
    return page


def short_path(name: str) -> str:
    """A file and its folder: enough to find it, and nothing about the computer that it is on."""
    path = PureWindowsPath(name)  # It reads both kinds of separator.
    return "/".join(path.parts[bool(path.anchor) :][-2:])


@contextmanager
def optional(part: str, missing: list[str]) -> Iterator[None]:
    """Leave `part` out if it fails: a report is not worth a trained model or a long evaluation."""
    try:
        yield
    except Exception as error:  # Users' own backbones and datasets can fail in any way.
        missing.append(part)
        warn(f"The report has no {part}: {error}")
