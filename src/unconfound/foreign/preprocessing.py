"""How someone else's ONNX classifier wants its images. The user says, as no graph does."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from PIL import Image

from unconfound.data.images import Size
from unconfound.errors import UnconfoundError, unknown_name

_LONGEST_SIDE = 4096
_REQUIRED = ("mean", "std", "resize")
_CHOICES = {"channels": ("rgb", "bgr"), "interpolation": ("bilinear", "bicubic", "nearest")}
_EXAMPLE = (
    "For most ImageNet models: --preprocess mean=0.485,0.456,0.406 "
    "--preprocess std=0.229,0.224,0.225 --preprocess resize=256. For pixels from 0 to 1, resized "
    "without a crop: mean=0, std=1 and resize=whole. In Python, give preprocess= a dict."
)


@dataclass(frozen=True)
class ImageSteps:
    """Resize, crop the centre, order the channels, then (pixels / 255 - mean) / std."""

    size: Size
    shorter_side: int | None  # before the crop; None resizes the whole image to `size`
    interpolation: Image.Resampling
    channels: str  # rgb, bgr or grey
    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def read(
        cls, name: str, given: Mapping[str, Any], size: Size | None, is_grey: bool
    ) -> "ImageSteps":
        """`size` is the one that the graph fixes, if it does."""
        for key in given.keys() - {*_REQUIRED, *_CHOICES, "size"}:
            raise unknown_name("preprocessing key", key, [*_REQUIRED, *_CHOICES, "size"])
        needed = _REQUIRED if size else (*_REQUIRED, "size")
        if lacking := [key for key in needed if key not in given]:
            raise UnconfoundError(
                f"{name} does not say how its images are prepared. Give --preprocess KEY=VALUE "
                f"for {', '.join(lacking)}. {_EXAMPLE}"
            )
        if "size" in given:
            sides = _sides(given, "size", most=2)
            if size not in (None, (sides[0], sides[-1])):
                raise UnconfoundError(f"{name} takes only the size {size}. Leave out size=.")
            size = sides[0], sides[-1]
        assert size is not None
        is_whole = str(given["resize"]).strip().lower() == "whole"
        shorter_side = None if is_whole else _sides(given, "resize", most=1)[0]
        if shorter_side and shorter_side < max(size):
            raise UnconfoundError(
                f"resize={shorter_side} leaves no room for a crop of {size[0]} x {size[1]}. "
                f"Give at least {max(size)}, or resize=whole."
            )
        mean, std = (_numbers(given, key, (1,) if is_grey else (1, 3)) for key in ("mean", "std"))
        if (std <= 0).any():
            raise UnconfoundError("The preprocessing's std must be above 0. For none, give 1.")
        interpolation = Image.Resampling[_choice(given, "interpolation").upper()]
        channels = "grey" if is_grey else _choice(given, "channels")
        return cls(size, shorter_side, interpolation, channels, mean, std)

    def __call__(self, image: Image.Image) -> np.ndarray:
        """H x W x C."""
        height, width = self.size
        if self.shorter_side is None:
            image = image.resize((width, height), self.interpolation)
        else:  # Only the part that the crop keeps is resized, however long the image is.
            scale = min(image.size) / self.shorter_side
            left, top = (image.width - width * scale) / 2, (image.height - height * scale) / 2
            box = max(left, 0), max(top, 0), image.width - max(left, 0), image.height - max(top, 0)
            image = image.resize((width, height), self.interpolation, box)
        pixels = np.atleast_3d(np.asarray(image.convert("L") if self.channels == "grey" else image))
        if self.channels == "bgr":
            pixels = pixels[..., ::-1]
        return (pixels / 255 - self.mean) / self.std


def _numbers(given: Mapping[str, Any], key: str, counts: tuple[int, ...]) -> np.ndarray:
    value = given[key]
    parts = value.split(",") if isinstance(value, str) else np.ravel(value).tolist()
    try:
        numbers = [float(Fraction(part) if "/" in str(part) else part) for part in parts]
    except (ValueError, TypeError, ArithmeticError):
        numbers = []
    if len(numbers) not in counts or not np.isfinite(numbers).all():
        how_many = " or ".join(map(str, counts))
        raise UnconfoundError(
            f"The preprocessing's {key} must be {how_many} number(s), not '{value}'. {_EXAMPLE}"
        )
    return np.array(numbers)


def _sides(given: Mapping[str, Any], key: str, most: int) -> list[int]:
    sides = _numbers(given, key, tuple(range(1, most + 1)))
    if not all(side.is_integer() and 1 <= side <= _LONGEST_SIDE for side in sides):
        raise UnconfoundError(
            f"The preprocessing's {key} must be in whole pixels, from 1 to {_LONGEST_SIDE}."
        )
    return [int(side) for side in sides]


def _choice(given: Mapping[str, Any], key: str) -> str:
    choice = str(given.get(key, _CHOICES[key][0])).strip().lower()
    if choice not in _CHOICES[key]:
        raise unknown_name(f"choice of {key}", choice, _CHOICES[key])
    return choice
