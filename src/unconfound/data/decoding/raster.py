"""Images that are more than 8-bit pictures, and the interface of every format's reader."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from unconfound.data.decoding.scales import (
    Extent,
    extent_of,
    is_outside,
    own_range,
    stretch,
    value_range,
)
from unconfound.data.decoding.settings import Decoding, Range

Size = tuple[int, int]  # height, width


class Unsupported(ValueError):
    """An image that is whole, but that cannot be used. The message says why."""


@dataclass(frozen=True)
class Raster:
    """An image's values as they were measured: deep ones, or any number of bands."""

    values: np.ndarray  # H x W x bands
    floats: bool = False  # as stored, before any change of units
    is_colour: bool = False  # the file calls its first three bands red, green and blue
    no_data: Range | None = None  # values from the first to the second were not measured
    alpha: np.ndarray | None = None  # H x W, uint8
    profile: bytes | None = None

    @property
    def bands(self) -> int:
        return self.values.shape[2]

    @property
    def is_deep(self) -> bool:
        return self.values.dtype != np.uint8

    def band(self, index: int) -> np.ndarray:
        """H x W floats, with NaN where nothing was measured."""
        stored = self.values[..., index]
        band = stored.astype(np.result_type(stored.dtype, np.float32))
        missing = ~np.isfinite(band)
        if self.no_data is not None:
            missing |= (band >= self.no_data[0]) & (band <= self.no_data[1])
        band[missing] = np.nan
        return band

    def extents(self) -> list[Extent]:
        return [extent_of(self.band(index)) for index in range(self.bands)]

    def ranges(self, decoding: Decoding) -> tuple[Range, ...]:
        """The values that become black and white in each band."""
        if not self.is_deep:
            return ((0, 255),) * self.bands
        if not decoding.scales:
            return (own_range(self.extents(), self.floats),) * self.bands
        # The same measurements may be stored as whole numbers in one file and as floats in another.
        scale = decoding.scale_for(self.bands, self.floats)
        scale = scale or decoding.scale_for(self.bands, not self.floats)
        if scale is None:
            raise Unsupported(
                f"it has {self.bands} band(s), and the deep training images have "
                f"{len(decoding.scales[0].ranges)}; convert it to match them"
            )
        held = [value_range(self.band(index)) for index in range(self.bands)]
        if is_outside(held, scale.ranges):
            raise Unsupported(
                "its values, {:.6g} to {:.6g}, come out blank on the training images' scale, "
                "{:.6g} to {:.6g}; convert it to their units".format(*held[0], *scale.ranges[0])
            )
        return scale.ranges

    def picture(self, decoding: Decoding) -> Image.Image:
        """An 8-bit image. What was not measured is black."""
        ranges, planes = self.ranges(decoding), []
        for group in channels_of(self.bands, self.is_colour, decoding.bands):
            total = np.zeros(self.values.shape[:2], dtype=np.float32)
            for index in group:
                total += stretch(self.band(index), ranges[index])
            planes.append(Image.fromarray(np.rint(total / max(1, len(group))).astype(np.uint8)))
        picture = planes[0] if len(planes) == 1 else Image.merge("RGB", planes)
        if self.alpha is not None:
            picture.putalpha(Image.fromarray(self.alpha))
        if not decoding.bands:
            picture.info["icc_profile"] = self.profile
        return picture


def channels_of(bands: int, is_colour: bool, chosen: tuple[int, ...]) -> list[list[int]]:
    """The bands, counted from 0, that are averaged into grey, or into red, green and blue."""
    if bands == 1:
        return [[0]]
    if not chosen:
        used = np.arange(3 if is_colour else bands)
    elif max(chosen) <= bands:
        used = np.array(chosen) - 1
    else:
        raise Unsupported(f"it has {bands} bands, and band {max(chosen)} is asked for")
    return [group.tolist() for group in np.array_split(used, 1 if len(used) == 1 else 3)]


class ImageFile(ABC):
    """An open file of which only the header has been read."""

    decoding: Decoding
    format: str | None
    height: int
    width: int

    @abstractmethod
    def raster(self) -> Raster | None:
        """None for an ordinary 8-bit picture."""

    def picture(self, size: Size) -> Image.Image:
        """In 8 bits, as stored. Detail beyond what `size` needs may be left out."""
        raster = self.raster()
        assert raster is not None
        return raster.picture(self.decoding)

    def verify(self) -> None:
        """Raise what `picture` would, if possible at a lower cost."""
        self.picture((self.height, self.width))

    def orientation(self) -> int:
        """As EXIF numbers it."""
        return 1

    def jpeg_quality(self) -> int | None:
        return None

    def tags(self, dicom: tuple[str, ...], exif: tuple[str, ...]) -> dict[str, Any]:
        """The values of the named tags of the file's own kind. None where it has none."""
        return {}

    def depends_on_decoding(self) -> bool:
        """False for an ordinary 8-bit picture in sRGB, whose pixels no setting changes."""
        return True

    def _chosen_slice(self, count: int) -> int:
        if count > 1 and self.decoding.slice is None:
            raise Unsupported(
                f"it holds {count} slices or frames, and a model sees one picture; save the one "
                "that matters as its own file, or fit with --set slice=middle or slice=first"
            )
        return count // 2 if self.decoding.slice == "middle" else 0
