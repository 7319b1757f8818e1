"""The settings that decide which pixels a file gives. A model carries its own."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

from unconfound.errors import UnconfoundError

Range = tuple[float, float]  # the values that become black and white
Slice = Literal["first", "middle"]

# A model keeps the decoding that it was trained with.
# 1 applies no colour profile, takes a TIFF's first page, and scales by the brightest pixel.
# 2 ignores DICOM's BitsStored and functional groups, nclx colours, and what Pillow misses in TIFF.
VERSION = 3


@dataclass(frozen=True)
class Scale:
    """The range of each band, for the deep images that have this many bands of this type."""

    ranges: tuple[Range, ...]
    floats: bool = False


@dataclass(frozen=True)
class Decoding:
    scales: tuple[Scale, ...] = ()
    bands: tuple[int, ...] = ()  # counted from 1: one as grey, or those for red, green and blue
    version: int = VERSION
    slice: Slice | None = None  # of a volume or a film; with None, those are refused

    def __post_init__(self) -> None:
        if len(self.bands) > 3 or not all(type(n) is int and n > 0 for n in self.bands):
            raise UnconfoundError(
                "The setting 'bands' takes up to three band numbers, counted from 1, as in 4,3,2."
            )

    def scale_for(self, bands: int, floats: bool) -> Scale | None:
        matches = (s for s in self.scales if (len(s.ranges), s.floats) == (bands, floats))
        return next(matches, None)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        try:
            scales = tuple(
                Scale(tuple(map(_range, scale["ranges"])), bool(scale["floats"]))
                for scale in saved["scales"]
            )
            version, chosen = saved["version"], saved.get("slice")
            if version not in range(1, VERSION + 1) or chosen not in (None, *get_args(Slice)):
                raise ValueError("an unknown version or slice")
            return cls(scales, tuple(saved["bands"]), version, chosen)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise UnconfoundError(
                "The model's settings for decoding images are damaged, or from a newer release. "
                "Restore the model from a copy, or upgrade unconfound."
            ) from error


def _range(saved: Any) -> Range:
    black, white = map(float, saved)
    if not 0 < white - black < math.inf:
        raise ValueError("not a range")
    return black, white


DEFAULT_DECODING = Decoding()
FORMAT_1_DECODING = Decoding(version=1)
