"""TIFF beyond Pillow's reach, through tifffile."""

import logging
import math
import re
import sys
from typing import IO, Any

import numpy as np
from PIL import TiffImagePlugin as Tag

from unconfound.data.decoding.raster import ImageFile, Raster, Unsupported
from unconfound.data.decoding.settings import Decoding, Range
from unconfound.data.formats import is_installed, needs_extra

MAX_BYTES = 2**30
MAX_BANDS = 512
GDAL_NO_DATA = 42113

_SUBFILE_TYPE, _PREVIEW = 254, 1
_RGB_PHOTOMETRICS = (2, 6)  # tifffile gives JPEG's YCbCr as RGB
_MIN_IS_WHITE, _MIN_IS_BLACK, _PALETTE = 0, 1, 3
_UNSIGNED, _SIGNED, _FLOAT = 1, 2, 3
_DEEP_GREYS = ((_UNSIGNED, 12), (_UNSIGNED, 16), (_SIGNED, 16), (_SIGNED, 32), (_FLOAT, 32))
_WEBP = 50001  # a compression that Pillow names, and that its libtiff lacks
_PAGES_BEHIND_ONE_HEADER = re.compile(r'(?s)ImageJ=.*\nimages=(?!1\n)|\{.*"truncated": true')
_FEW_BANDS = 16

# Without a handler, Python would print these libraries' complaints, which name no file.
for _library in ("tifffile", "PIL.TiffImagePlugin"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def pillow_reads_all_of(image: Tag.TiffImageFile, version: int) -> bool:
    """Whether Pillow gives this file's whole content, so that it does not need the extra."""
    if version == 1:
        return True
    tags = image.tag_v2
    samples, bits = tags.get(Tag.SAMPLESPERPIXEL, 1), tags.get(Tag.BITSPERSAMPLE, (1,))[0]
    number = tags.get(Tag.SAMPLEFORMAT, (_UNSIGNED,))[0]
    if version > 2 and (
        tags.get(_SUBFILE_TYPE, 0) & _PREVIEW
        or _PAGES_BEHIND_ONE_HEADER.match(str(tags.get(Tag.IMAGEDESCRIPTION)))
        or (bits > 8 and tags.get(Tag.PHOTOMETRIC_INTERPRETATION) == _MIN_IS_WHITE)
    ):
        return False
    if samples != len(image.getbands()) or tags.get(Tag.COMPRESSION) == _WEBP or _has_pages(image):
        return False
    if number == _UNSIGNED and bits <= 8:
        return True
    if samples == 1:
        # Through libtiff, Pillow swaps the bytes of a compressed file from another kind of machine.
        is_native = (tags.prefix == b"II") == (sys.byteorder == "little")
        return (number, bits) in _DEEP_GREYS and (is_native or number == _UNSIGNED)
    return image.mode in ("RGB", "CMYK") and tags.get(Tag.PLANAR_CONFIGURATION) != 2


def _has_pages(image: Tag.TiffImageFile) -> bool:
    """Whether there is a second page that is more than a preview of the first."""
    if not image.is_animated:
        return False
    first = image.size, image.mode
    try:
        image.seek(1)
        return (image.size, image.mode) == first
    except Exception:  # masks and previews come in kinds that Pillow does not know
        return False
    finally:
        image.seek(0)


class TiffFile(ImageFile):
    format = "TIFF"

    def __init__(self, file: IO[bytes], decoding: Decoding) -> None:
        import tifffile

        # An OME file may name others. They stay unread, as the cache knows only this one's hash.
        everything: Any = tifffile.TiffFile(file, _multifile=False).series
        first = next((s for s in everything if not s.keyframe.is_reduced), everything[0])
        self.decoding, self._page, self._series = decoding, first.keyframe, [first]
        axes, shape = first.axes, first.shape
        if axes in ("YX", "YXS"):  # pages that were written one at a time
            self._series = [s for s in everything if (s.shape, s.dtype) == (shape, first.dtype)]
        elif axes == "QYX":
            axes = _axes_of_unnamed_cube(shape, decoding.version)
        self._axes, self._shape = f"I{axes}", (len(self._series), *shape)
        self.height, self.width = (self._shape[self._axes.index(axis)] for axis in "YX")

    def orientation(self) -> int:
        return int(self._page.tags.valueof("Orientation", 1))

    def raster(self) -> Raster:
        self._check()
        page, values = self._page, self._bands()
        if page.photometric == _PALETTE and values.shape[2] == 1:
            colours = page.colormap.T[values[..., 0].astype(int)]
            return Raster((colours >> 8).astype(np.uint8), is_colour=True)
        if values.dtype == np.bool_:
            values = values * np.uint8(255)
        if page.photometric == _MIN_IS_WHITE:
            values = -values if values.dtype.kind == "f" else ~values
        alpha = None
        if (
            any(page.extrasamples)
            and values.shape[2] in (2, 4)
            and is_transparency(values[..., -1])
        ):
            share = np.nan_to_num(values[..., -1] / _opaque(values)).clip(0, 1)
            values, alpha = values[..., :-1], np.rint(share * 255).astype(np.uint8)
        return Raster(
            values,
            floats=values.dtype.kind == "f",
            is_colour=page.photometric in _RGB_PHOTOMETRICS and values.shape[2] >= 3,
            no_data=no_data_range(page.tags.valueof(GDAL_NO_DATA)),
            alpha=alpha,
            profile=page.tags.valueof("InterColorProfile"),
        )

    def _check(self) -> None:
        import tifffile

        page = self._page
        if page.dtype is None or page.dtype.kind not in "buif":
            raise Unsupported(f"TIFF values of the type {page.dtype} are not supported")
        if page.photometric not in (_MIN_IS_WHITE, _MIN_IS_BLACK, _PALETTE, *_RGB_PHOTOMETRICS):
            raise Unsupported("this TIFF's colour model is not supported; convert it to RGB")
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            if not is_installed("imagecodecs"):
                raise Unsupported(needs_extra("compressed TIFF files"))
            raise Unsupported("this TIFF's compression is not supported; save it without")
        if math.prod(self._shape) * page.dtype.itemsize > MAX_BYTES:
            raise Unsupported("its values take more than the limit of 1 GiB; cut it into parts")

    def _bands(self) -> np.ndarray:
        """H x W x bands of the chosen slice."""
        # Samples, channels and wavelengths are bands. Failing those, so are unnamed pages.
        names = "S" if self._page.photometric == _PALETTE and "C" not in self._axes else "SCEQI"
        longer = [place for place, length in enumerate(self._shape) if length > 1]
        bands = next(([p] for axis in names for p in longer if self._axes[p] == axis), [])
        if bands and self._shape[bands[0]] > MAX_BANDS:
            raise Unsupported(f"it has more than the limit of {MAX_BANDS} bands; choose some")
        kept = [self._axes.index("Y"), self._axes.index("X"), *bands]
        others = [place for place in range(len(self._shape)) if place not in kept]
        chosen = tuple(self._chosen_slice(self._shape[place]) for place in others)
        values = np.stack([series.asarray() for series in self._series]).reshape(self._shape)
        return np.atleast_3d(values.transpose(*others, *kept)[chosen])


def _axes_of_unnamed_cube(shape: tuple[int, ...], version: int) -> str:
    """The bands are beside the sides of a square, or else along the end that has few."""
    first, middle, last = shape
    if version > 2 and (first == middle) != (middle == last):
        return "YXC" if first == middle else "CYX"
    if version > 2 and min(first, last) > _FEW_BANDS:
        raise Unsupported(
            f"it does not say which axis of {first} x {middle} x {last} holds the bands; save it "
            "with their names, as with tifffile's metadata={'axes': 'YXC'} or 'CYX'"
        )
    return "YXC" if last < first else "CYX"


def no_data_range(tag: Any) -> Range | None:
    """From GDAL's tag, which holds a number as text."""
    try:
        value = float(tag)
    except (TypeError, ValueError):
        return None
    slack = abs(value) * 1e-6  # the text is rounded
    return value - slack, value + slack


def is_transparency(band: np.ndarray) -> bool:
    """Writers call any fourth band alpha. In a true one, most of what shows at all is opaque."""
    return bool(np.count_nonzero(band == _opaque(band)) > np.count_nonzero(band) / 2)


def _opaque(values: np.ndarray) -> int:
    return 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
