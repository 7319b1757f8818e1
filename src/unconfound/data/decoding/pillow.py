"""Everyday formats, HEIC and plain TIFF, through Pillow."""

import io
import re
import struct
import sys
import warnings
from functools import cache
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageFilter, PngImagePlugin
from PIL.AvifImagePlugin import AvifImageFile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.WebPImagePlugin import WebPImageFile

from unconfound.data.decoding import colours
from unconfound.data.decoding.raster import ImageFile, Raster, Size
from unconfound.data.decoding.settings import Decoding
from unconfound.data.decoding.tiff import GDAL_NO_DATA, is_transparency, no_data_range

SIDEWAYS = (5, 6, 7, 8)  # EXIF's orientations that swap height and width

# Pillow knows many more, some of them little used, and one that runs Ghostscript.
_DECODERS = (
    JpegImageFile,
    PngImagePlugin.PngImageFile,
    WebPImageFile,
    BmpImageFile,
    GifImageFile,
    PpmImageFile,
    AvifImageFile,
)
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_END_OF_JPEG = b"\xff\xd9"
_SLOW_TO_DECODE = 1_000_000  # pixels
_AVIF_HEADER_BYTES = 4096

# Photo editors write more than Pillow's 1 MB of XMP. Its limit on all of a file's text stays.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


def open_with_pillow(file: IO[bytes]) -> Image.Image | None:
    """As `Image.open`, but for its warning about sizes that are within our own limit."""
    start = file.read(16)
    file.seek(0)
    for decoder in _DECODERS:
        create, accepts = Image.OPEN[str(decoder.format)]
        if accepts and accepts(start) is True:
            return create(file, "")
    return None


class PillowFile(ImageFile):
    def __init__(self, image: Any, decoding: Decoding, file: IO[bytes] | None = None) -> None:
        """Without its `file`, the image is a caller's own, and stays as it is."""
        self._image, self._file, self.decoding = image, file, decoding
        self.format = "JPEG" if image.format == "MPO" else image.format
        self.width, self.height = image.size

    def raster(self) -> Raster | None:
        image, version = self._image, self.decoding.version
        if image.mode in colours.DEEP_MODES:
            values = _pixels(image)[..., None]
        elif self._deep_colour_mode() and (version, image.mode) != (1, "RGBA"):
            values = self._deep_colour()
        elif self._has_band_called_alpha():
            values = _pixels(image)
        else:
            return None
        has_alpha = values.dtype != np.uint8 and values.shape[2] == 4
        return Raster(
            values[..., :3] if has_alpha else values,
            floats=image.mode == "F",
            is_colour=values.shape[2] >= 3,
            no_data=no_data_range(getattr(image, "tag_v2", {}).get(GDAL_NO_DATA)),
            alpha=(values[..., 3] >> 8).astype(np.uint8) if has_alpha else None,
            profile=image.info.get("icc_profile"),
        )

    def picture(self, size: Size) -> Image.Image:
        if raster := self.raster():
            if self.decoding.version > 1:
                return raster.picture(self.decoding)
            values = colours.scaled_by_brightest(raster.values)
            return Image.fromarray(values if raster.is_colour else values[..., 0])
        if self._file and self.format == "JPEG":
            # Have libjpeg skip detail that resizing would discard, keeping twice the final size.
            height, width = size[::-1] if self.orientation() in SIDEWAYS else size
            if self.width >= 4 * width and self.height >= 4 * height:
                self._image.draft(None, (2 * width, 2 * height))
        _load(self._image)
        table = self._colour_table()
        return self._image if table is None else self._image.filter(table)

    def verify(self) -> None:
        if self._file and self.format == "JPEG":
            if self.width * self.height > _SLOW_TO_DECODE:
                marker = _JPEG_MARKER.search(self._file.read())
                if marker and marker.group() == _END_OF_JPEG:  # the scan runs unbroken to the end
                    return
            self._image.draft("L", (1, 1))
            _load(self._image)
        else:
            super().verify()

    def orientation(self) -> int:
        if self.format == "TIFF":  # Pillow turns these itself
            return 1
        try:
            return int(self._exif().get(ExifTags.Base.Orientation, 1))
        except Exception:  # damaged metadata is no reason to lose the picture
            return 1

    def jpeg_quality(self) -> int | None:
        """The libjpeg quality whose luminance table is nearest in coarseness to the image's."""
        table = getattr(self._image, "quantization", {}).get(0)
        return table and 1 + int(np.abs(_coarseness_by_quality() - sum(table)).argmin())

    def tags(self, dicom: tuple[str, ...], exif: tuple[str, ...]) -> dict[str, Any]:
        found = {**self._exif(), **self._exif().get_ifd(ExifTags.IFD.Exif)}
        return {name: found.get(ExifTags.Base[name]) for name in exif}

    def depends_on_decoding(self) -> bool:
        is_deep = self._image.mode in colours.DEEP_MODES or self._deep_colour_mode()
        has_profile = colours.srgb_transform(self._image) or self._colour_table()
        return bool(self.format == "TIFF" or is_deep or has_profile)

    def _exif(self) -> Image.Exif:
        # The base class's method, since PNG's own decodes the whole file in search of EXIF.
        return Image.Image.getexif(self._image)

    def _has_band_called_alpha(self) -> bool:
        if self.format != "TIFF" or self.decoding.version < 3:
            return False
        mode = self._image.mode
        return mode in ("RGBA", "LA") and not is_transparency(_pixels(self._image)[..., -1])

    def _colour_table(self) -> ImageFilter.Color3DLUT | None:
        """For HEIC and AVIF, which may declare their colours by numbers in place of a profile."""
        info = self._image.info
        if self.decoding.version < 3 or info.get("icc_profile") or "RGB" not in self._image.mode:
            return None
        if nclx := info.get("nclx_profile"):
            return colours.nclx_to_srgb(nclx["color_primaries"], nclx["transfer_characteristics"])
        if self._file and self.format == "AVIF":  # Pillow does not pass the numbers on
            self._file.seek(0)
            if numbers := self._file.read(_AVIF_HEADER_BYTES).partition(b"colrnclx")[2]:
                return colours.nclx_to_srgb(*struct.unpack_from(">HH", numbers))
        return None

    def _deep_colour_mode(self) -> str | None:
        """The raw mode of a file with 16 bits for each colour."""
        if not (self._file and self._image.tile):
            return None
        arguments = self._image.tile[0].args
        mode = str(arguments[0] if isinstance(arguments, tuple) else arguments)
        return mode if re.fullmatch("RGBA?;16[BLN]", mode) else None

    def _deep_colour(self) -> np.ndarray:
        """Pillow keeps the high bytes. Told the other byte order, it gives the low ones."""
        mode = self._deep_colour_mode()
        assert mode and self._file
        high_bytes, low_mode = _pixels(self._image), mode[:-1] + _OTHER_BYTE[mode[-1]]
        self._file.seek(0)
        again = type(self._image)(self._file)
        again.tile = [
            tile._replace(args=low_mode if tile.args == mode else (low_mode, *tile.args[1:]))
            for tile in again.tile
        ]
        return high_bytes.astype(np.uint16) << 8 | _pixels(again)


def _pixels(image: Image.Image) -> np.ndarray:
    _load(image)
    return np.asarray(image)


def _load(image: Any) -> None:
    if image.format != "TIFF" or not image.tile:
        image.load()
        return
    # Given a file's name, Pillow maps it into memory, with its sides swapped if it is turned.
    name, image.filename = image.filename, ""
    try:
        if image.width * image.height > (Image.MAX_IMAGE_PIXELS or sys.maxsize):
            with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
                image.load()
        image.load()
    finally:
        image.filename = name


@cache
def _coarseness_by_quality() -> np.ndarray:
    def coarseness(quality: int) -> int:
        file = io.BytesIO()
        Image.new("L", (8, 8)).save(file, "JPEG", quality=quality)
        saved: Any = Image.open(file)
        return sum(saved.quantization[0])

    return np.array([coarseness(quality) for quality in range(1, 101)])
