"""Naming every unreadable image before any time is spent on the others."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from unconfound.console import printable, progress, warn
from unconfound.data.decode import UnreadableImage, verify
from unconfound.data.examples import Examples
from unconfound.data.images import Images, Inputs, take
from unconfound.data.sources import FileImages, JoinedImages, PilImages, map_files
from unconfound.errors import UnconfoundError

_FILES_AT_ONCE = 256


@dataclass(frozen=True)
class BadFile:
    index: int
    name: str
    reason: str


def find_bad(images: Images) -> list[BadFile]:
    """The images that are missing, damaged, too large or in a format that cannot be read."""
    reasons: dict[int, str | None] = {}
    with progress("Checking images", len(images)) as advance:
        for start in range(0, len(images), _FILES_AT_ONCE):
            indices = range(start, min(start + _FILES_AT_ONCE, len(images)))
            files = {}
            for index in indices:
                source = _source(images, index)
                if isinstance(source, Path):
                    files[index] = source
                elif source is not None:  # an open image is not safe to share between threads
                    reasons[index] = _fault(source)
            reasons.update(zip(files, map_files(_fault, list(files.values())), strict=True))
            advance(len(indices))
    return [
        BadFile(index, images.name(index), reason)
        for index, reason in sorted(reasons.items())
        if reason
    ]


def without_bad(examples: Examples, skip_bad: bool) -> Examples:
    rows = _good_rows(examples.inputs, skip_bad)
    return examples if rows is None else examples.subset(rows)


def readable(inputs: Inputs, skip_bad: bool) -> Inputs:
    rows = _good_rows(inputs, skip_bad)
    return inputs if rows is None else take(inputs, rows)


def _good_rows(inputs: Inputs, skip_bad: bool) -> np.ndarray | None:
    """None if all are good."""
    bad = find_bad(inputs) if isinstance(inputs, Images) else []
    if not bad:
        return None
    names = "".join(f"\n  {printable(file.name)}: {file.reason}" for file in bad)
    summary = f"{len(bad)} of {len(inputs)} images cannot be read:{names}"
    if len(bad) == len(inputs):
        raise UnconfoundError(
            f"{summary}\nThat is all of them, so --skip-bad cannot help. Check the files and "
            "their paths: in a list, they are absolute or relative to the list's own folder."
        )
    if not skip_bad:
        raise UnconfoundError(f"{summary}\nMend them, or go on without them with --skip-bad.")
    warn(f"{summary}\nGoing on without them.")
    return np.delete(np.arange(len(inputs)), [file.index for file in bad])


def _source(images: Images, index: int) -> Path | Image.Image | None:
    """What is still to be decoded. Arrays need no check, and a Dataset does its own decoding."""
    if isinstance(images, JoinedImages):
        return _source(*images.locate(index))
    if isinstance(images, FileImages):
        return images.paths[index]
    return images.image(index) if isinstance(images, PilImages) else None


def _fault(source: Path | Image.Image) -> str | None:
    try:
        verify(source)
    except UnreadableImage as error:
        return error.reason
    return None
