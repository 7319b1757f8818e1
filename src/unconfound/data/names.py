"""The names of classes, groups and splits."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# The group of an image that has none, in data where others have one.
NO_GROUP = "(none)"

_SPLIT_NAME = re.compile(
    r"(?:(?P<train>train|training)|(?P<val>val|valid|validation|validate|dev)"
    r"|(?P<test>test|testing|eval|evaluation))(?:[ _-]?(?:set|data|images|split))?"
)


@dataclass(frozen=True)
class Listing:
    """Labelled files, as a folder or a list describes them."""

    paths: list[Path]
    labels: list[str]
    groups: list[str] | None = None
    splits: list[str] | None = None


def composed(name: str) -> str:
    """One spelling for accented letters, which macOS and Windows store differently."""
    return unicodedata.normalize("NFC", name)


def split_named(name: str) -> str | None:
    """Which of train, val and test the name means, if any."""
    match = _SPLIT_NAME.fullmatch(name.strip().lower())
    return match.lastgroup if match else None


def natural_key(name: str) -> tuple[list[str | tuple[int, str]], str]:
    """Sorts runs of digits by their value, so that 2 comes before 10."""
    pieces = re.split(r"([0-9]+)", name)
    return [
        (len(piece.lstrip("0")), piece.lstrip("0")) if position % 2 else piece
        for position, piece in enumerate(pieces)
    ], name


def some_of(items: Sequence[object], most: int = 8) -> str:
    """The first few items, for a message."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"
