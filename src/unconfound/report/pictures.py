"""Images as they are embedded in a page: few, small, and never a reason to fail."""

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
