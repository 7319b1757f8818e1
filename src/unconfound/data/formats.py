"""Which files count as images."""

import re
from pathlib import Path

READABLE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".bmp", ".gif"}
    | {".tif", ".tiff", ".pbm", ".pgm", ".ppm", ".pnm"}
)
CAMERA_RAW_SUFFIXES = frozenset(
    {".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".pef", ".srw"}
)
# These are found like any other image, so that the user hears why they cannot be used.
UNREADABLE_SUFFIXES = CAMERA_RAW_SUFFIXES | frozenset(
    {".heic", ".heif", ".hif", ".jxl", ".jp2", ".dcm", ".psd", ".svg", ".eps", ".exr", ".tga"}
)
IMAGE_SUFFIXES = READABLE_SUFFIXES | UNREADABLE_SUFFIXES

_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0\0\0\0", re.DOTALL
)


def suffix_of(name: str) -> str:
    """The extension in lower case, with its dot. Several times quicker than `Path.suffix`."""
    _, dot, ending = name.rpartition(".")
    return dot + ending.lower() if dot else ""


def has_image_suffix(name: str) -> bool:
    return suffix_of(name) in IMAGE_SUFFIXES


def starts_like_an_image(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return _SIGNATURE.match(file.read(12)) is not None
    except OSError:
        return False
