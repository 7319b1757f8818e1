"""Labelled files as a list or a layout gives them, and the account that the user is shown."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unconfound.console import note, warn
from unconfound.data.names import NO_GROUP, SPLITS, natural_key, some_of


class ListingRow(NamedTuple):
    """What is written about one image. Empty text is not known."""

    path: Path
    # Text, or from columns of 0 and 1 a dict from name to bool. `with_task` reads the text.
    label: Any = ""
    group: str = ""
    split: str = ""
    subject: str = ""
    attributes: Mapping[str, str] = {}
    place: str = ""  # for messages, such as "line 4 of labels.csv"


@dataclass(frozen=True)
class Listing:
    rows: list[ListingRow]
    layout: str  # completes "Read DATA as ..."
    files: list[Path] = field(default_factory=list)  # the tables that were read
    task: str = "classes"
    label_names: list[str] = field(default_factory=list)  # the headings, or else all the labels
    left_out: dict[str, list[Path]] = field(default_factory=dict)  # images, by the reason
    notes: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[Path]:
        return [row.path for row in self.rows]

    @property
    def labels(self) -> list[Any]:
        return [row.label for row in self.rows]

    @property
    def groups(self) -> list[str] | None:
        return self._column("group", NO_GROUP)

    @property
    def splits(self) -> list[str] | None:
        return self._column("split", "train")

    @property
    def subjects(self) -> list[str] | None:
        return self._column("subject", "")

    def _column(self, name: str, unknown: str) -> list[str] | None:
        cells = [getattr(row, name) for row in self.rows]
        return [cell or unknown for cell in cells] if any(cells) else None

    def without(self, unwanted: Callable[[ListingRow], bool], reason: str) -> "Listing":
        left = self.left_out.get(reason, []) + [row.path for row in self.rows if unwanted(row)]
        kept = [row for row in self.rows if not unwanted(row)]
        return replace(self, rows=kept, left_out=self.left_out | {reason: left})

    def with_labels(self, labels: Iterable[Any]) -> "Listing":
        pairs = zip(self.rows, labels, strict=True)
        return replace(self, rows=[row._replace(label=label) for row, label in pairs])

    def with_note(self, message: str) -> "Listing":
        return replace(self, notes=[*self.notes, message])

    def label_array(self) -> np.ndarray:
        """As `Examples` holds the labels."""
        if self.task != "labels":
            return np.array(self.labels)
        rows = [[ticks.get(name, np.nan) for name in self.label_names] for ticks in self.labels]
        return np.array(rows, np.float32)

    def labels_line(self) -> str:
        if self.task == "number":
            name = some_of(self.label_names) or "the folders' names"
            return f"A number, {name}: from {min(self.labels):g} to {max(self.labels):g}"
        if self.task == "labels":
            present = (name for ticks in self.labels for name in ticks if ticks[name])
            return f"Any number of {counted(present, 'label', 'labels', 20)}"
        return counted(self.labels, "class", "classes", 20)

    def splits_line(self) -> str:
        counts = Counter(self.splits or ())
        return ", ".join(f"{name} ({counts[name]})" for name in SPLITS if counts[name]) or "none"


def say_what_was_read(source: Path, listing: Listing, subjects: Iterable[str]) -> None:
    note(f"Read {len(listing.rows)} images from {source} as {listing.layout}.")
    note(f"  {listing.labels_line()}")
    if groups := [row.group for row in listing.rows if row.group]:
        note(f"  {counted(groups, 'group', 'groups', 8)}")
    if count := len(set(subjects) - {""}):
        note(f"  {count} subjects")
    note(f"  Splits: {listing.splits_line()}")
    for message in listing.notes:
        note(f"  {message}")
    for reason, paths in listing.left_out.items():
        if paths:
            warn(f"Leaving out {len(paths)} image(s) {reason}, such as {paths[0]}.")


def counted(names: Iterable[str], one: str, several: str, most: int) -> str:
    counts = Counter(names)
    shown = [f"{name} ({counts[name]})" for name in sorted(counts, key=natural_key)]
    return f"{len(counts)} {one if len(counts) == 1 else several}: {some_of(shown, most)}"
