"""Naming every unreadable image before any time is spent on the others."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from unconfound.console import printable, progress, warn
from unconfound.data.decoding import Decoding, Source, UnreadableImage, verify
from unconfound.data.examples import Examples
from unconfound.data.images import Images, Inputs, take
from unconfound.data.sources import map_files, still_encoded
from unconfound.errors import UnconfoundError

_FILES_AT_ONCE = 256
_MOST_NAMED = 50
_NAMED_OF_EACH_KIND = 10


@dataclass(frozen=True)
class BadFile:
    index: int
    name: str
    reason: str


def find_bad(images: Images) -> list[BadFile]:
    """The images that cannot be read as their decoding asks."""
    reasons: dict[int, str | None] = {}
    check = partial(_why_unreadable, decoding=images.decoding)
    with progress("Checking images", len(images)) as advance:
        for start in range(0, len(images), _FILES_AT_ONCE):
            indices = range(start, min(start + _FILES_AT_ONCE, len(images)))
            files = {}
            for index in indices:
                source = still_encoded(images, index)
                if isinstance(source, Path):
                    files[index] = source
                elif source is not None:  # an open image is not safe to share between threads
                    reasons[index] = check(source)
            reasons.update(zip(files, map_files(check, list(files.values())), strict=True))
            advance(len(indices))
    return [BadFile(row, images.name(row), why) for row, why in sorted(reasons.items()) if why]


def list_bad(bad: Sequence[BadFile], prefix: str = "") -> list[str]:
    """A line for each file, or for the first few of each kind of fault if there are many."""
    if len(bad) <= _MOST_NAMED:
        return [printable(f"{prefix}{file.name}: {file.reason}") for file in bad]
    by_kind = defaultdict(list)
    for file in bad:
        by_kind[re.sub(r"[\d.-]+| \(.*", "", file.reason)].append(file)
    lines = []
    for files in by_kind.values():
        lines += list_bad(files[:_NAMED_OF_EACH_KIND], prefix)
        if len(files) > _NAMED_OF_EACH_KIND:
            lines.append(f"and {len(files) - _NAMED_OF_EACH_KIND:,} more like these")
    return lines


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
    names = "".join(f"\n  {line}" for line in list_bad(bad))
    summary = f"{len(bad)} of {len(inputs)} images cannot be read:{names}"
    if len(bad) == len(inputs):
        raise UnconfoundError(
            f"{summary}\nThat is all of them, so --skip-bad cannot help."
            + " In a list, paths are absolute or relative to the list's own folder."
            * any(file.reason == "no such file" for file in bad)
        )
    if not skip_bad:
        raise UnconfoundError(f"{summary}\nMend them, or go on without them with --skip-bad.")
    warn(f"{summary}\nGoing on without them.")
    return np.delete(np.arange(len(inputs)), [file.index for file in bad])


def _why_unreadable(source: Source, decoding: Decoding) -> str | None:
    try:
        verify(source, decoding)
    except UnreadableImage as error:
        return error.reason
    return None
