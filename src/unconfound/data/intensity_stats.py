"""Learning from a set of training images how its deep and many-band ones are to be decoded."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from unconfound.console import note, warn
from unconfound.data.colours import DEEP_MODES
from unconfound.data.decode import UnreadableImage, read_raster
from unconfound.data.decoding import DEFAULT_DECODING, Decoding, Scale
from unconfound.data.formats import may_be_raster
from unconfound.data.images import Images, Inputs
from unconfound.data.names import some_of
from unconfound.data.opening import Source
from unconfound.data.ranges import Extent, shared_ranges
from unconfound.data.rasters import MissingBand, Raster, channels_of
from unconfound.data.sources import ArrayImages, origin, still_encoded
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


def learn_decoding(inputs: Inputs, bands: tuple[int, ...] = ()) -> Decoding:
    """One scale for each kind of deep image among `inputs`. Says what it found."""
    if not isinstance(inputs, Images):
        return DEFAULT_DECODING
    chosen = Decoding(bands=bands).bands
    kinds: dict[tuple[int, bool], _Kind] = {}
    for name, raster in _some_rasters(inputs):
        kind = kinds.setdefault((raster.bands, raster.floats), _Kind(name, raster.is_colour))
        if raster.is_deep:
            kind.names.append(name)
            kind.extents.append(raster.extents())
    if chosen and all(count == 1 for count, _ in kinds):
        raise UnconfoundError(
            "The setting 'bands' chooses among the bands of scientific images, and these are "
            "ordinary pictures or have one band. Leave it out."
        )
    scales = []
    for (count, floats), kind in sorted(kinds.items()):
        if count > 1 and (chosen or count > 3 or not kind.is_colour):
            note(_bands_sentence(kind, count, chosen))
        if kind.extents:
            scales.append(Scale(tuple(shared_ranges(kind.extents, floats, kind.is_colour)), floats))
            note(_scale_sentence(kind, scales[-1]))
            _warn_of_faint_images(kind, scales[-1])
    return Decoding(tuple(scales), chosen)


def _some_rasters(images: Images) -> Iterator[tuple[str, Raster]]:
    rows = [row for row in range(len(images)) if _is_candidate(images, row)]
    # At random, since even steps can fall in with the order of the classes.
    for row in sorted(np.random.default_rng(0).permutation(rows)[:MOST_SURVEYED].tolist()):
        part, index = origin(images, row)
        if isinstance(part, ArrayImages):
            yield images.name(row), part.raster(index)
        elif (source := still_encoded(part, index)) and (raster := _if_readable(source)):
            yield images.name(row), raster


def _if_readable(source: Source) -> Raster | None:
    try:
        return read_raster(source)
    except UnreadableImage:
        return None  # the check of all images names it


def _is_candidate(images: Images, row: int) -> bool:
    part, index = origin(images, row)
    if isinstance(part, ArrayImages):
        return part.is_deep
    source = still_encoded(part, index)
    if isinstance(source, Path):
        return may_be_raster(source)
    return source is not None and source.mode in DEEP_MODES


def _bands_sentence(kind: _Kind, count: int, chosen: tuple[int, ...]) -> str:
    try:
        channels = channels_of(count, kind.is_colour, chosen)
    except MissingBand as error:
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
