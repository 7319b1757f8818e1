"""Learning from a set of training images how its deep and many-band ones are to be decoded."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image

from unconfound.console import note, warn
from unconfound.data.decoding import (
    DEFAULT_DECODING,
    Decoding,
    Slice,
    Source,
    UnreadableImage,
    read_raster,
)
from unconfound.data.decoding.colours import DEEP_MODES
from unconfound.data.decoding.raster import Raster, Unsupported, channels_of
from unconfound.data.decoding.scales import Extent, shared_ranges
from unconfound.data.decoding.settings import Scale
from unconfound.data.formats import may_be_raster
from unconfound.data.images import Images, Inputs
from unconfound.data.names import some_of
from unconfound.data.sources import InMemoryImages, origin, still_encoded
from unconfound.errors import UnconfoundError

MOST_SURVEYED = 500
_FAINT = 1 / 16  # the share of 16 bits that 12 bits reach


@dataclass
class _Kind:
    """The images that have one number of bands and one type of value."""

    example: str
    is_colour: bool
    names: list[str] = field(default_factory=list)  # of the deep ones
    extents: list[list[Extent]] = field(default_factory=list)


def learn_decoding(
    inputs: Inputs, bands: tuple[int, ...] = (), slice: Slice | None = None
) -> Decoding:
    """One scale for each kind of deep image among `inputs`. Says what it found."""
    if not isinstance(inputs, Images):
        return DEFAULT_DECODING
    asked = Decoding(bands=bands, slice=slice)
    kinds: dict[tuple[int, bool], _Kind] = {}
    for name, raster in _some_rasters(inputs, asked):
        kind = kinds.setdefault((raster.bands, raster.floats), _Kind(name, raster.is_colour))
        if raster.is_deep:
            kind.names.append(name)
            kind.extents.append(raster.extents())
    if bands and all(count == 1 for count, _ in kinds):
        raise UnconfoundError(
            "The setting 'bands' chooses among the bands of scientific images, and these are "
            "ordinary pictures or have one band. Leave it out."
        )
    scales = []
    for (count, floats), kind in sorted(kinds.items()):
        if count > 1 and (bands or count > 3 or not kind.is_colour):
            note(_bands_sentence(kind, count, bands))
        if kind.extents:
            scales.append(Scale(tuple(shared_ranges(kind.extents, floats, kind.is_colour)), floats))
            note(_scale_sentence(kind, scales[-1]))
            _warn_of_faint_images(kind, scales[-1])
    return replace(asked, scales=tuple(scales))


def _some_rasters(images: Images, decoding: Decoding) -> Iterator[tuple[str, Raster]]:
    """The deep and many-band images, in random order, since the given one follows the classes."""
    looked_at = 0
    for row in np.random.default_rng(0).permutation(len(images)).tolist():
        part, index = origin(images, row)
        raster = part.deep_values(index) if isinstance(part, InMemoryImages) else None
        source = still_encoded(part, index)
        is_candidate = source is not None and _may_be_raster(source)
        if source and is_candidate:
            with suppress(UnreadableImage):  # the check of all images names it
                raster = read_raster(source, decoding)
        if raster:
            yield images.name(row), raster
        looked_at += is_candidate or raster is not None
        if looked_at == MOST_SURVEYED:
            return


def _may_be_raster(source: Source) -> bool:
    if isinstance(source, Image.Image):
        return source.mode in DEEP_MODES
    return not isinstance(source, Path) or may_be_raster(source)


def _bands_sentence(kind: _Kind, count: int, chosen: tuple[int, ...]) -> str:
    try:
        channels = channels_of(count, kind.is_colour, chosen)
    except Unsupported as error:
        raise UnconfoundError(f"Cannot use {kind.example}: {error}. Choose other bands.") from None
    colours = ("grey",) if len(channels) == 1 else ("red", "green", "blue")
    uses = [
        f"{colour} is band {group[0] + 1}"
        if len(group) == 1
        else f"{colour} is the mean of bands {group[0] + 1} to {group[-1] + 1}"
        for colour, group in zip(colours, channels, strict=True)
        if group
    ]
    hint = "" if chosen else " To choose others, fit with a setting such as --set bands=3,2,1."
    return f"Images such as {kind.example} have {count} bands: {', '.join(uses)}.{hint}"


def _warn_of_faint_images(kind: _Kind, scale: Scale) -> None:
    black, white = np.array(scale.ranges).T
    brightest = np.array([[band.whole[1] for band in image] for image in kind.extents])
    faint = np.flatnonzero((brightest - black < _FAINT * (white - black)).all(axis=1))
    if len(faint) > len(kind.names) / 10:
        warn(
            f"{len(faint)} of {len(kind.names)} deep images, such as {kind.names[faint[0]]}, are "
            "nearly black on the scale that all share. If they have other units or fewer bits "
            "than the rest, convert them to match."
        )


def _scale_sentence(kind: _Kind, scale: Scale) -> str:
    ranges = [f"{black:.6g} to {white:.6g}" for black, white in scale.ranges]
    shown = ranges[0] if len(set(ranges)) == 1 else f"by band, {some_of(ranges, most=4)}"
    return f"Deep images such as {kind.example} share one scale from black to white: {shown}."
