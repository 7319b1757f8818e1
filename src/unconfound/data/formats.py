"""Which files count as images, and which library reads each format."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

INSTALL_FORMATS = 'pip install "unconfound[formats]"'

_HEIC_SUFFIXES = frozenset({".heic", ".heif", ".hif"})
DICOM_SUFFIXES = frozenset({".dcm", ".dicom"})
READABLE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".bmp", ".gif"}
    | {".tif", ".tiff", ".pbm", ".pgm", ".ppm", ".pnm"}
    | _HEIC_SUFFIXES
    | DICOM_SUFFIXES
)
CAMERA_RAW_SUFFIXES = frozenset(
    {".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".pef", ".srw"}
)
# These are found like any other image, so that the user hears why they cannot be used.
UNREADABLE_SUFFIXES = CAMERA_RAW_SUFFIXES | frozenset(
    {".jxl", ".jp2", ".psd", ".svg", ".eps", ".exr", ".tga"}
)
IMAGE_SUFFIXES = READABLE_SUFFIXES | UNREADABLE_SUFFIXES

HEADER_BYTES = 132
# Old DICOM files have no preamble, and begin with a tag of group 2 or 8.
# The first match counts: DICOM's free preamble may hold a TIFF header, and AVIF is a kind of HEIF.
_SIGNATURES = {
    "DICOM": rb".{128}DICM|(?:[\x02\x08]\0[\0-\x18]\0|\0\x08\0[\0-\x18])(?:UL|CS|UI|.\0\0\0)",
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "GIF": rb"GIF8[79]a",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WEBP": rb"RIFF....WEBP",
    "BMP": rb"BM....\0\0\0\0",
    "PPM": rb"P[1-6]\s+(?:#[^\n]*\s+)*\d+\s+\d+\s+(?:\d|[^P])",
    "AVIF": rb"....ftyp(?:....){0,5}avi[fs]",
    "HEIC": rb"....ftyp(?:hei[cxms]|hev[cxms]|m[is]f1)",
    "JXL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JP2": rb"\0\0\0\x0cjP  ",
    "PSD": rb"8BPS\0",
    "EXR": rb"v/1\x01",
}
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%b>%b)" % (name.encode(), start) for name, start in _SIGNATURES.items()),
    re.DOTALL,
)


def suffix_of(name: str) -> str:
    """The extension in lower case, with its dot. Several times quicker than `Path.suffix`."""
    _, dot, ending = name.rpartition(".")
    return dot + ending.lower() if dot else ""


def has_image_suffix(name: str) -> bool:
    return suffix_of(name) in IMAGE_SUFFIXES


def is_image(path: Path) -> bool:
    """By the extension, or else by the first bytes. Whether it can be read is another matter."""
    if has_image_suffix(path.name):
        return True
    # A DICOMDIR is a scanner's index of its images, itself in DICOM.
    return path.name.upper() != "DICOMDIR" and starts_like_an_image(path)


def starts_like_an_image(path: Path) -> bool:
    return format_of_file(path) is not None


def format_of_file(path: Path) -> str | None:
    return format_of(_header(path))


def may_be_raster(path: Path) -> bool:
    """Whether the file can hold more than 8 bits, or bands other than colours."""
    header = _header(path)
    name = format_of(header)
    is_deep_png = name == "PNG" and header[24:25] == b"\x10"
    return is_deep_png or name in ("TIFF", "DICOM", "PPM")


def _header(path: Path) -> bytes:
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(HEADER_BYTES)
    except OSError:
        return b""


def format_of(header: bytes) -> str | None:
    """The format that a file's first `HEADER_BYTES` announce, such as "JPEG" or "DICOM"."""
    match = _SIGNATURE.match(header)
    return match.lastgroup if match else None


def needs_extra(what: str) -> str:
    return f"{what} need the extra 'formats'; install it with {INSTALL_FORMATS}"


@cache
def is_installed(module: str) -> bool:
    return find_spec(module) is not None
