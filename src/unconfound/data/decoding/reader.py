"""Decoding an image with the reader of its format, and saying why that fails."""

import io
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

from unconfound.data import formats
from unconfound.data.decoding.colours import in_srgb, to_rgb
from unconfound.data.decoding.dicom import DicomFile
from unconfound.data.decoding.pillow import SIDEWAYS, PillowFile, open_with_pillow
from unconfound.data.decoding.raster import ImageFile, Raster, Size, Unsupported
from unconfound.data.decoding.settings import DEFAULT_DECODING, Decoding
from unconfound.data.decoding.tiff import TiffFile, pillow_reads_all_of
from unconfound.errors import UnconfoundError

MAX_PIXELS = 150_000_000


_TOO_LARGE = f"more than the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
# How the decoders word a valid file that is beyond them.
_BEYOND_THE_DECODER = re.compile("cannot handle|unsupported|not supported|too (large|much)", re.I)


class UnreadableImage(UnconfoundError):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name, self.reason = name, reason

    def __str__(self) -> str:
        return f"Cannot read the image {self.name}: {self.reason}."


@dataclass(frozen=True)
class FileInMemory:
    """The bytes of an image file. Its name is never opened."""

    filename: str
    content: bytes


Source = Path | FileInMemory | Image.Image


@dataclass(frozen=True)
class Traits:
    """What an image's header says, after EXIF rotation."""

    height: int
    width: int
    format: str | None = None
    jpeg_quality: int | None = None


def decode(source: Source, size: Size, decoding: Decoding = DEFAULT_DECODING) -> np.ndarray:
    """The whole image, upright and resized to `size`, as uint8 RGB, H x W x 3."""
    height, width = size
    with opened(source, decoding) as file:
        image = file.picture(size)
        image = to_rgb(image if decoding.version == 1 else in_srgb(image))
        image = _upright(image, file.orientation())
        if image.size != (width, height):
            image = image.resize((width, height), Image.Resampling.BICUBIC)
        return np.array(image)


def read_traits(source: Source, decoding: Decoding = DEFAULT_DECODING) -> Traits:
    with opened(source, decoding) as file:
        height, width = (file.height, file.width)[:: -1 if file.orientation() in SIDEWAYS else 1]
        return Traits(height, width, file.format, file.jpeg_quality())


def read_raster(source: Source, decoding: Decoding = DEFAULT_DECODING) -> Raster | None:
    """The values as they were measured. None for an ordinary 8-bit picture."""
    with opened(source, decoding) as file:
        return file.raster()


def verify(source: Source, decoding: Decoding = DEFAULT_DECODING) -> None:
    """Raise `UnreadableImage` if `decode` would."""
    with opened(source, decoding) as file:
        file.verify()


@contextmanager
def opened(source: Source, decoding: Decoding = DEFAULT_DECODING) -> Iterator[ImageFile]:
    """Check the header, and turn whatever a decoder raises in the block into our own error."""
    name = getattr(source, "filename", "" if isinstance(source, Image.Image) else str(source))
    name = name or "in memory"
    try:
        if isinstance(source, Image.Image):
            yield _within_limit(PillowFile(source, decoding))
        else:
            with _binary_file(source) as file:
                yield _within_limit(_open(file, formats.suffix_of(name), decoding))
    except (UnreadableImage, MemoryError):
        raise
    except Exception as error:  # damaged files raise anything from SyntaxError to struct.error
        raise UnreadableImage(name, _reason(error)) from error


def _binary_file(source: Path | FileInMemory) -> IO[bytes]:
    if isinstance(source, FileInMemory):
        return io.BytesIO(source.content)
    if not stat.S_ISREG(Path(source).stat().st_mode):
        raise Unsupported("not a file")
    return Path(source).open("rb")


def _open(file: IO[bytes], suffix: str, decoding: Decoding) -> ImageFile:
    if not (header := file.read(formats.HEADER_BYTES)):
        raise Unsupported("the file is empty")
    kind = formats.format_of(header)
    file.seek(0)
    if kind == "DICOM":
        _require("pydicom", "DICOM files")
        return DicomFile(file, decoding)
    if kind == "HEIC":
        _require("pillow_heif", "HEIC files")
        from pillow_heif import HeifImageFile

        return PillowFile(HeifImageFile(file), decoding, file)
    # Camera RAW is TIFF inside, of which only a thumbnail would be read.
    if kind == "TIFF" and suffix not in formats.CAMERA_RAW_SUFFIXES:
        # These mean a kind that Pillow does not know, or damage that tifffile will meet too.
        with suppress(SyntaxError, OSError, ValueError, KeyError):
            tiff = TiffImagePlugin.TiffImageFile(file)
            if pillow_reads_all_of(tiff, decoding.version):
                return PillowFile(tiff, decoding, file)
        _require("tifffile", "TIFF files with several bands, several pages or unusual values")
        file.seek(0)
        return TiffFile(file, decoding)
    if image := open_with_pillow(file):
        return PillowFile(image, decoding, file)
    if suffix in formats.UNREADABLE_SUFFIXES or kind:
        name = suffix[1:].upper() if suffix in formats.UNREADABLE_SUFFIXES else kind
        raise Unsupported(f"{name} files are not supported; convert it to JPEG or PNG")
    raise Unsupported("its content is not a JPEG, PNG, WebP, BMP, TIFF, GIF, HEIC or DICOM image")


def _require(module: str, what: str) -> None:
    if not formats.is_installed(module):
        raise Unsupported(formats.needs_extra(what))


def _within_limit(file: ImageFile) -> ImageFile:
    if file.width * file.height > MAX_PIXELS:
        raise Unsupported(f"{file.width} x {file.height} is {_TOO_LARGE}")
    if file.width * file.height == 0:
        raise Unsupported("it has no pixels")
    return file


def _reason(error: Exception) -> str:
    if isinstance(error, Unsupported):
        return str(error)
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return "no such file"
    if isinstance(error, Image.DecompressionBombError):
        return _TOO_LARGE
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    words = " ".join(str(error).split())[:200]
    if isinstance(error, NotImplementedError) or _BEYOND_THE_DECODER.search(words):
        return f"this variant of its format is not supported ({words}); convert it to plain PNG"
    return f"damaged ({words})"


def _upright(image: Image.Image, orientation: int) -> Image.Image:
    if orientation != 1:
        image = image.copy()
        image.info.clear()  # Pillow would write the file's other tags anew, and fails on odd ones
        image.getexif()[ExifTags.Base.Orientation] = orientation
        ImageOps.exif_transpose(image, in_place=True)
    return image
