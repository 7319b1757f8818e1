"""From an image file to 8-bit RGB pixels. `reader` picks the format's reader: one file each."""

from unconfound.data.decoding.reader import (
    FileInMemory,
    Source,
    Traits,
    UnreadableImage,
    decode,
    opened,
    read_raster,
    read_traits,
    verify,
)
from unconfound.data.decoding.settings import DEFAULT_DECODING, FORMAT_1_DECODING, Decoding, Slice

__all__ = [
    "DEFAULT_DECODING",
    "FORMAT_1_DECODING",
    "Decoding",
    "FileInMemory",
    "Slice",
    "Source",
    "Traits",
    "UnreadableImage",
    "decode",
    "opened",
    "read_raster",
    "read_traits",
    "verify",
]
