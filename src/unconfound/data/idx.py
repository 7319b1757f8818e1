"""The idx files that MNIST comes in."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from unconfound.errors import UnconfoundError

_GZIP_START = b"\x1f\x8b"
_UNSIGNED_BYTES = b"\0\0\x08"
_MOST_DIMENSIONS = 4
_MOST_VALUES = 2**30


def read_idx(path: Path) -> np.ndarray:
    """An array of unsigned bytes, from a plain or gzipped file."""

    def unusable(reason: str) -> UnconfoundError:
        return UnconfoundError(f"Cannot read {path} as an idx file: {reason}. Download it again.")

    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_START) else raw
            kind, dimensions = struct.unpack(">3sB", file.read(4))
            if kind != _UNSIGNED_BYTES or not 1 <= dimensions <= _MOST_DIMENSIONS:
                raise unusable("it does not start as an array of unsigned bytes does")
            shape = struct.unpack(f">{dimensions}I", file.read(4 * dimensions))
            if math.prod(filter(None, shape)) > _MOST_VALUES:
                raise unusable(f"it claims more than {_MOST_VALUES:,} values")
            values = file.read(math.prod(shape) + 1)
    except (struct.error, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise unusable("it is damaged or cut short") from error
    except OSError as error:
        raise unusable(str(error.strerror).lower()) from error
    if len(values) != math.prod(shape):
        raise unusable(f"its length does not match its shape, {shape}")
    return np.frombuffer(values, dtype=np.uint8).reshape(shape).copy()
