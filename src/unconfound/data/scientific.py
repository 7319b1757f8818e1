"""DICOM through pydicom, and TIFF beyond Pillow's reach through tifffile."""

import logging
import math
from abc import ABC, abstractmethod
from typing import IO, Any

import numpy as np

from unconfound.data import dicom_codecs
from unconfound.data.decoding import Range
from unconfound.data.formats import is_installed, needs_extra
from unconfound.data.rasters import Raster

MAX_BYTES = 2**30
MAX_BANDS = 512
GDAL_NO_DATA = 42113

_RGB_PHOTOMETRICS = (2, 6)  # tifffile gives JPEG's YCbCr as RGB
_MIN_IS_WHITE, _MIN_IS_BLACK, _PALETTE = 0, 1, 3

# Without a handler, Python would print these libraries' complaints, which name no file.
for _library in ("tifffile", "PIL.TiffImagePlugin"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class Unsupported(ValueError):
    """A file that is whole, but that cannot be used. The message says why."""


class ScientificFile(ABC):
    """An open file of which only the header has been read."""

    format: str
    height: int
    width: int
    orientation = 1

    @abstractmethod
    def read(self) -> Raster: ...


class DicomFile(ScientificFile):
    format = "DICOM"

    def __init__(self, file: IO[bytes]) -> None:
        import pydicom

        self.header = data = pydicom.dcmread(file, force=True, defer_size=2**16)
        has_pixels = any(f"{kind}PixelData" in data for kind in ("", "Float", "DoubleFloat"))
        if not has_pixels or "Rows" not in data:
            raise Unsupported("this DICOM file holds no image, or is cut short")
        if "TransferSyntaxUID" not in data.file_meta:  # a file from before there was a preamble
            is_implicit, is_little_endian = data.original_encoding
            explicit = "1.2.840.10008.1.2.1" if is_little_endian else "1.2.840.10008.1.2.2"
            syntax = "1.2.840.10008.1.2" if is_implicit else explicit
            data.file_meta.TransferSyntaxUID = pydicom.uid.UID(syntax)
        self.height, self.width = int(data.Rows), int(data.Columns)

    def read(self) -> Raster:
        import pydicom
        from pydicom import pixels

        data, syntax = self.header, self.header.file_meta.TransferSyntaxUID
        dicom_codecs.register()
        if syntax in dicom_codecs.DECODER_DEPENDENCIES and not is_installed("imagecodecs"):
            raise Unsupported(needs_extra("compressed DICOM files"))
        if (
            syntax not in pydicom.uid.AllTransferSyntaxes
            or syntax in pydicom.uid.MPEGTransferSyntaxes
        ):
            raise Unsupported(f"DICOM stored as {syntax.name} is not supported; decompress it")
        stored = pixels.pixel_array(data, index=0)
        left_out = "frame" if str(data.get("NumberOfFrames") or 1) not in ("0", "1") else None
        if data.PhotometricInterpretation == "PALETTE COLOR":
            stored = _palette_bytes(pixels.apply_color_lut(stored, data)[..., :3])
        if stored.ndim == 3:
            profile = data.get("ICCProfile")
            return Raster(stored, is_colour=True, profile=profile, left_out=left_out)
        floats = stored.dtype.kind == "f"
        values = self._in_units(stored)[..., None]
        return Raster(values, floats, no_data=self._padding(stored.dtype), left_out=left_out)

    def _in_units(self, stored: np.ndarray) -> np.ndarray:
        """Hounsfield units for CT, and always brighter for more."""
        from pydicom.pixels import apply_modality_lut

        data = self.header
        if data.get("BitsAllocated") == 1:
            return stored * np.uint8(255)
        if data.PhotometricInterpretation == "MONOCHROME1":
            is_unsigned = stored.dtype.kind == "u"
            stored = (2**data.BitsStored - 1 if is_unsigned else -1) - stored
        return stored if stored.dtype == np.uint8 else apply_modality_lut(stored, data)

    def _padding(self, dtype: np.dtype) -> Range | None:
        first = self.header.get("PixelPaddingValue")
        if not isinstance(first, int) or dtype == np.uint8:
            return None
        last = self.header.get("PixelPaddingRangeLimit")
        ends = np.array([first, last if isinstance(last, int) else first]).astype(dtype)
        low, high = np.sort(self._in_units(ends)).tolist()
        return low, high


class TiffFile(ScientificFile):
    format = "TIFF"

    def __init__(self, file: IO[bytes]) -> None:
        import tifffile

        # An OME file may name others. They stay unread, as the cache knows only this one's hash.
        everything = tifffile.TiffFile(file, _multifile=False).series
        first = everything[0]
        self._page: Any = first.keyframe
        self._series = [first]
        axes, shape = first.axes, first.shape
        if len(shape) == 2:  # pages that were written one at a time
            self._series = [s for s in everything if (s.shape, s.dtype) == (shape, first.dtype)]
        elif axes == "QYX" and shape[2] < shape[0]:  # an H x W x C array, saved with no names
            axes = "YXC"
        self._axes, self._shape = f"I{axes}", (len(self._series), *shape)
        self.height, self.width = (self._shape[self._axes.index(axis)] for axis in "YX")
        self.orientation = int(self._page.tags.valueof("Orientation", 1))

    def read(self) -> Raster:
        page = self._page
        if page.dtype is None or page.dtype.kind not in "buif":
            raise Unsupported(f"TIFF values of the type {page.dtype} are not supported")
        if page.photometric not in (_MIN_IS_WHITE, _MIN_IS_BLACK, _PALETTE, *_RGB_PHOTOMETRICS):
            raise Unsupported("this TIFF's colour model is not supported; convert it to RGB")
        if math.prod(self._shape) * page.dtype.itemsize > MAX_BYTES:
            raise Unsupported("its values take more than the limit of 1 GiB; cut it into parts")
        values, has_more = self._bands()
        if values.shape[2] > MAX_BANDS:
            raise Unsupported(f"it has more than the limit of {MAX_BANDS} bands; choose some")
        if values.dtype == np.bool_:
            values = values * np.uint8(255)
        if page.photometric == _MIN_IS_WHITE:
            values = -values if values.dtype.kind == "f" else ~values
        values, alpha = _without_alpha(values) if any(page.extrasamples) else (values, None)
        return Raster(
            values,
            floats=values.dtype.kind == "f",
            is_colour=page.photometric in _RGB_PHOTOMETRICS and values.shape[2] >= 3,
            no_data=no_data_range(page.tags.valueof(GDAL_NO_DATA)),
            alpha=alpha,
            profile=page.tags.valueof("InterColorProfile"),
            left_out="slice or frame" if has_more else None,
        )

    def _bands(self) -> tuple[np.ndarray, bool]:
        """H x W x bands at the first depth and time, and whether there are others."""
        values = np.stack([series.asarray() for series in self._series]).reshape(self._shape)
        # Samples, channels and wavelengths are bands. Failing those, so are unnamed pages.
        longer = [place for place, length in enumerate(self._shape) if length > 1]
        bands = next(([p] for axis in "SCEQI" for p in longer if self._axes[p] == axis), [])
        kept = [self._axes.index("Y"), self._axes.index("X"), *bands]
        others = [place for place in range(values.ndim) if place not in kept]
        first = values.transpose(*others, *kept)[(0,) * len(others)]
        return np.atleast_3d(first), first.size < values.size


def no_data_range(tag: Any) -> Range | None:
    """From GDAL's tag, which holds a number as text."""
    try:
        value = float(tag)
    except (TypeError, ValueError):
        return None
    slack = abs(value) * 1e-6  # the text is rounded
    return value - slack, value + slack


def _without_alpha(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Writers call any fourth band alpha. A true one is opaque in more than a few pixels."""
    last, opaque = values[..., -1], 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    if values.shape[2] not in (2, 4) or np.mean(last == opaque) < 0.01:
        return values, None
    alpha = np.rint(np.nan_to_num(last / opaque).clip(0, 1) * 255).astype(np.uint8)
    return values[..., :-1], alpha


def _palette_bytes(colours: np.ndarray) -> np.ndarray:
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
