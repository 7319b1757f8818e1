"""Which values of deep images become black and white, whatever a few pixels or files hold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unconfound.data.decoding.colours import to_bytes, white_level
from unconfound.data.decoding.settings import Range

# What instruments and GIS programs write for "no data", often without declaring it.
_FILL_VALUES = (0, -999, -9999, -99999, -32767, -32768, 32767, 65535)
_FILL_BEYOND = 2e9
_FLATTENING = 10  # fill values are left out when they would widen the range this many times
_ODD_IMAGES = 0.02  # the share at each end that may be clipped
_HEADROOM = 0.1


@dataclass(frozen=True)
class Extent:
    """One band's lowest and highest value, or NaN if it has none."""

    whole: Range
    without_fill: Range


def extent_of(band: np.ndarray) -> Extent:
    is_fill = np.isin(band, _FILL_VALUES) | (np.abs(band) > _FILL_BEYOND)
    return Extent(value_range(band), value_range(np.where(is_fill, np.nan, band)))


def value_range(band: np.ndarray) -> Range:
    """The extremes that two adjacent pixels both reach, which a hot or a dead pixel is not."""
    pairs = [(band[1:], band[:-1]), (band[:, 1:], band[:, :-1])]
    lows = [np.fmin.reduce(np.maximum(*pair), axis=None, initial=np.nan) for pair in pairs]
    highs = [np.fmax.reduce(np.minimum(*pair), axis=None, initial=np.nan) for pair in pairs]
    low, high = np.fmin(*lows), np.fmax(*highs)
    if not low < high:  # the lone pixels are all that there is to see
        low, high = np.fmin.reduce(band, axis=None), np.fmax.reduce(band, axis=None)
    return float(low), float(high)


def shared_ranges(images: Sequence[Sequence[Extent]], floats: bool, colour: bool) -> list[Range]:
    """A range for each band, from the extents of each image's bands."""
    spans = [_span(band) for band in zip(*images, strict=True)]
    of_all = _filled_usual_range(_union(spans), floats) if colour else None  # keeps white balance
    ranges = [of_all or _filled_usual_range(span, floats) or _with_headroom(span) for span in spans]
    # A dark control image must not pass for one in other units.
    if any(is_outside([band.whole for band in image], ranges) for image in images):
        return [_with_headroom(span) for span in spans]
    return ranges


def own_range(bands: Sequence[Extent], floats: bool) -> Range:
    """For an image on its own: the narrowest usual range that holds it, or else its extent."""
    if usual := _usual_range(_union([band.whole for band in bands]), floats):
        return usual
    low, high = _union([_span([band]) for band in bands])
    return (low, high) if low < high else _with_headroom((low, high))


def stretch(values: np.ndarray, limits: Range) -> np.ndarray:
    """From `limits` to uint8."""
    black, white = limits
    values = np.nan_to_num(values, nan=black).clip(black, white)
    if limits in ((0, 4095), (0, 65535)):  # drop the low bits, so that 8-bit data comes back exact
        return to_bytes(values, int(white))
    return to_bytes((values - black) / (white - black), white=1)


def is_outside(bands: Sequence[Range], ranges: Sequence[Range]) -> bool:
    """Whether an image varies, but each of its bands comes out all black or all white."""
    levels = [stretch(np.array(band), limits) for band, limits in zip(bands, ranges, strict=True)]
    varies = any(low < high for low, high in bands)
    return varies and all(high == 0 or low == 255 for low, high in levels)


def _span(extents: Sequence[Extent]) -> Range:
    low, high = _across_images([extent.whole for extent in extents])
    inner_low, inner_high = _across_images([extent.without_fill for extent in extents])
    if 0 < _FLATTENING * (inner_high - inner_low) < high - low:
        return inner_low, inner_high
    return low, high


def _across_images(spans: Sequence[Range]) -> Range:
    known = np.array([span for span in spans if np.isfinite(span).all()])
    if not len(known):
        return 0.0, 0.0
    lows, highs = np.sort(known, axis=0).T
    odd = min(int(np.ceil(_ODD_IMAGES * len(known))), len(known) // 10)
    return float(lows[odd]), float(highs[-1 - odd])


def _union(spans: Sequence[Range]) -> Range:
    lows, highs = zip(*spans, strict=True)
    return float(np.fmin.reduce(lows)), float(np.fmax.reduce(highs))


def _usual_range(span: Range, floats: bool) -> Range | None:
    white = white_level(np.array(span))
    if white is None:
        return None
    return 0.0, float(white if floats else max(white, 255))


def _filled_usual_range(span: Range, floats: bool) -> Range | None:
    """Data that fills half of 8, 12 or 16 bits keeps them, and so matches its 8-bit copies."""
    usual = _usual_range(span, floats)
    return usual if usual and span[1] - span[0] >= usual[1] / 2 else None


def _with_headroom(span: Range) -> Range:
    low, high = span
    margin = _HEADROOM * (high - low or abs(high) or 1)
    return low - margin, high + margin
