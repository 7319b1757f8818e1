"""Reading a list of image files, with or without labels."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import compress
from pathlib import Path

from unconfound.console import note, warn
from unconfound.data.names import NO_GROUP, Listing, composed, some_of, split_named
from unconfound.data.tables import Table, read_table
from unconfound.errors import UnconfoundError

LIST_SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".txt", ".lst", ".list"})

_NUMBERED_SPLITS = {"0": "train", "1": "val", "2": "test"}  # as in Waterbirds and CelebA
_PATHS_TRIED_FOR_BASE = 20


def read_paths(file: Path) -> list[Path]:
    """The listed files in their order. No other column is looked at."""
    return _paths(read_table(file), file)


def read_list(file: Path) -> Listing:
    table = read_table(file)
    if "label" not in table.positions:
        found = f"Its columns are: {some_of(table.header, 20)}. " if table.header else ""
        raise UnconfoundError(
            f"{file} has no label column. {found}Name the columns in a header line: "
            "path, label and, if you have them, group and split."
        )
    paths = _paths(table, file)
    labels = [composed(label) for label in _column(table, "label", file)]
    groups = [composed(group) or NO_GROUP for group in _column(table, "group", file)]
    splits = _splits(table, file)
    _require_labels(table, labels, splits, file)
    _warn_of_lookalikes(labels, "classes", file)
    _warn_of_lookalikes(groups, "groups", file)
    return Listing(
        list(compress(paths, labels)),
        list(compress(labels, labels)),
        list(compress(groups, labels)) if set(groups) - {NO_GROUP} else None,
        list(compress(splits, labels)) if splits else None,
    )


def _column(table: Table, role: str, file: Path) -> list[str]:
    if role not in table.positions:
        return []
    if len(table.positions[role]) > 1:
        raise UnconfoundError(f"{file} has more than one {role} column. Rename all but one.")
    return table.column(role)


def _lines(table: Table, wrong: Sequence[bool]) -> str:
    return some_of([line for line, _ in compress(table.rows, wrong)])


def _splits(table: Table, file: Path) -> list[str] | None:
    cells = _column(table, "split", file)
    if not any(cells):
        return None
    if set(cells) <= _NUMBERED_SPLITS.keys():
        note(f"Reading the splits 0, 1 and 2 in {file} as train, val and test.")
        return [_NUMBERED_SPLITS[cell] for cell in cells]
    meanings = {cell: split_named(cell) or "" for cell in set(cells)}
    if unknown := sorted(repr(cell) for cell, split in meanings.items() if not split):
        raise UnconfoundError(
            f"{file} has the split {some_of(unknown)} on line "
            f"{_lines(table, [not meanings[cell] for cell in cells])}. Use train, val or test."
        )
    return [meanings[cell] for cell in cells]


def _require_labels(table: Table, labels: list[str], splits: list[str] | None, file: Path) -> None:
    """Only test rows may lack a label, as they do in competitions."""
    excused = [split == "test" for split in splits] if splits and any(labels) else None
    missing = [not label and not (excused and excused[row]) for row, label in enumerate(labels)]
    if any(missing):
        raise UnconfoundError(
            f"{file} has no label on line {_lines(table, missing)}. Add it, or remove the line."
        )
    if count := labels.count(""):
        warn(f"Leaving out {count} test row(s) of {file} that have no label.")


def _warn_of_lookalikes(names: list[str], what: str, file: Path) -> None:
    spellings = defaultdict(list)
    for name in sorted(set(names)):
        spellings[unicodedata.normalize("NFKC", name).casefold().rstrip(".")].append(name)
    if alike := [" and ".join(same) for same in spellings.values() if len(same) > 1]:
        warn(f"In {file}, these look alike but count as separate {what}: {some_of(alike)}.")


def _paths(table: Table, file: Path) -> list[Path]:
    cells = _column(table, "path", file)
    if not cells:
        raise UnconfoundError(f"{file} lists no images. Add a line for each one under the header.")
    if not all(cells):
        lines = _lines(table, [not cell for cell in cells])
        raise UnconfoundError(f"{file} has no path on line {lines}. Add it, or remove the line.")
    spellings = cache(_spellings)
    base = file.parent
    # `predict` writes paths as they were typed, which is relative to the working folder.
    for folder in (file.parent, Path()):
        if any(_exists(_locate(folder, cell, spellings)) for cell in cells[:_PATHS_TRIED_FOR_BASE]):
            base = folder
            break
    return [_locate(base, cell, spellings) for cell in cells]


def _locate(base: Path, cell: str, spellings: Callable[[Path], dict[str, list[str]]]) -> Path:
    """The file that a cell means, though it was written on another system. It may be missing."""
    if _exists(exact := base / cell):
        return exact
    written = Path(cell.replace("\\", "/"))
    found = base
    for part in written.parts:
        if not _exists(found / part):
            matches = spellings(found).get(composed(part).casefold(), [])
            matches = [name for name in matches if composed(name) == composed(part)] or matches
            if len(matches) != 1:
                return base / written
            part = matches[0]
        found /= part
    return found


def _spellings(folder: Path) -> dict[str, list[str]]:
    """The names in a folder, by what is left of them without case and Unicode form."""
    names = defaultdict(list)
    try:
        for path in folder.iterdir():
            names[composed(path.name).casefold()].append(path.name)
    except (OSError, ValueError):
        return {}
    return names


def _exists(path: Path) -> bool:
    return os.path.lexists(path)  # unlike Path.exists, never raises on an overlong name
