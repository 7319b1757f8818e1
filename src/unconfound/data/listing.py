"""Labelled files as a layout reads them, and the account of them that the user is given."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import compress
from pathlib import Path
from typing import Any

from unconfound.console import note, warn
from unconfound.data.names import NO_GROUP, SPLITS, natural_key, some_of

_CLASSES_SHOWN = 20
_COLUMNS = ("paths", "labels", "groups", "splits", "subjects", "confidences")


class Doubt(IntEnum):
    """A reading gives way to any that is less in doubt."""

    NONE = 0
    SOME = 1  # such as labels from a column with an unknown heading
    MUCH = 2  # such as the classes `images` and `masks`


@dataclass(frozen=True)
class Listing:
    paths: list[Path]
    labels: list[str]
    groups: list[str] | None = None
    splits: list[str] | None = None
    subjects: list[str] | None = None  # empty where it is not known
    confidences: list[float | None] | None = None  # as `predict` writes them
    attributes: dict[str, list[str]] = field(default_factory=dict)
    layout: str = ""  # completes "Read DATA as ..."
    doubt: Doubt = Doubt.NONE
    label_files: list[Path] = field(default_factory=list)
    left_out: dict[str, list[Path]] = field(default_factory=dict)  # images, by the reason
    # These are said only if this reading is the one chosen.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def without(self, unwanted: Sequence[bool], reason: str) -> "Listing":
        if not any(unwanted):
            return self
        wanted = [not row for row in unwanted]
        columns = {name: getattr(self, name) for name in _COLUMNS}
        kept: dict[str, Any] = {
            name: rows and list(compress(rows, wanted)) for name, rows in columns.items()
        }
        kept["attributes"] = {
            name: list(compress(rows, wanted)) for name, rows in self.attributes.items()
        }
        left = [*self.left_out.get(reason, []), *compress(self.paths, unwanted)]
        return replace(self, **kept, left_out=self.left_out | {reason: left})

    def classes_line(self) -> str:
        return _counted(self.labels, "class", "classes", _CLASSES_SHOWN)

    def splits_line(self) -> str:
        counts = Counter(self.splits or ())
        return ", ".join(f"{name} ({counts[name]})" for name in SPLITS if counts[name]) or "none"


def say_what_was_read(source: Path, listing: Listing) -> None:
    note(f"Read {len(listing.paths)} images from {source} as {listing.layout}.")
    note(f"  {listing.classes_line()}")
    if listing.groups:
        note(f"  {_counted([g for g in listing.groups if g != NO_GROUP], 'group', 'groups', 8)}")
    if listing.subjects:
        note(f"  {len(set(listing.subjects) - {''})} subjects")
    note(f"  Splits: {listing.splits_line()}")
    for message in listing.notes:
        note(f"  {message}")
    for reason, paths in listing.left_out.items():
        if paths:
            warn(f"Leaving out {len(paths)} image(s) {reason}, such as {paths[0]}.")
    for message in listing.warnings:
        warn(message)


def _counted(names: list[str], one: str, several: str, most: int) -> str:
    counts = Counter(names)
    shown = [f"{name} ({counts[name]})" for name in sorted(counts, key=natural_key)]
    return f"{len(counts)} {one if len(counts) == 1 else several}: {some_of(shown, most)}"
