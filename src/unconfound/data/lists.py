"""Reading a list of image files, with or without labels."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from unconfound.data.columns import UNLABELLED, Columns
from unconfound.data.hints import NO_HINTS, Hints
from unconfound.data.labels import NO_LABEL, with_task
from unconfound.data.limits import LONGEST_NAME
from unconfound.data.listing import Listing, ListingRow
from unconfound.data.locating import locate
from unconfound.data.names import composed, shortened, some_of
from unconfound.data.tables import NAME_THE_ENCODING, NotAList, read_table
from unconfound.data.walk import Tree
from unconfound.errors import UnconfoundError


def read_paths(file: Path, hints: Hints = NO_HINTS) -> list[Path]:
    """The listed files in their order. No other column is looked at."""
    return find_paths(Columns(read_table(file, hints), hints))


def read_list(
    file: Path, hints: Hints = NO_HINTS, *, partly_labelled: bool = False, tree: Tree | None = None
) -> Listing:
    """Rows without a label go to `left_out`. For classes, only test rows may, unless told."""
    columns = Columns(read_table(file, hints), hints)
    columns.find_roles()
    paths = find_paths(columns, tree)
    listing = read_rows(columns, paths)
    require_label(columns)
    if partly_labelled:
        return with_task(listing.without(lambda row: not row.label, NO_LABEL), hints.task)
    read = with_task(listing, hints.task)
    if read.task == "classes" and len(listing.label_names) == 1:
        lacking = set(read.left_out[NO_LABEL])
        wrong = [
            path in lacking and split != "test"
            for path, split in zip(paths, columns.splits(), strict=True)
        ]
        if any(wrong):
            raise UnconfoundError(
                f"{file} has no label on {columns.table.where(wrong)}. Add it, or remove the line."
            )
    return read


def find_paths(columns: Columns, tree: Tree | None = None) -> list[Path]:
    """Each row's file, which may be missing."""
    table, cells = columns.table, columns.cells("path")
    if not cells:
        raise NotAList(f"{table.file} lists no images. Add a line for each, under: path,label")
    folder = columns.hints.image_folder
    paths = locate(table.file, cells, columns.splits(), columns.cells("label"), folder, tree)
    if columns.path_is_guess and not any(map(os.path.isfile, paths)):
        raise NotAList(
            f"{table.file} has no column of image paths, or of ids that name images near it. "
            "Add a column called path, or give --path-column or --image-folder."
        )
    if not all(cells):
        where = table.where([not cell for cell in cells])
        raise UnconfoundError(f"{table.file} has no path on {where}. Add it, or remove the line.")
    return paths


def require_label(columns: Columns) -> None:
    table = columns.table
    if not columns.roles.get("label"):
        firsts = table.rows[0][1] + [""] * len(table.header)
        shown = [f"{n} ({shortened(c, 20)})" for n, c in zip(table.header, firsts, strict=False)]
        raise UnconfoundError(
            f"{table.file} has no label column. Its columns are: {some_of(shown, 20)}. Call one of "
            "them label, or name it with --label-column. For columns of 0 and 1, give --task "
            "classes or --task labels."
        )


def read_rows(columns: Columns, paths: list[Path]) -> Listing:
    """The labels stay as they are written, for `with_task` to read."""
    table, spare = columns.table, columns.spare()
    recorded = {
        table.header[at]: [shortened(cell, LONGEST_NAME) for cell in table.column(at)]
        for at in [*columns.roles.get("group", []), *spare]
    }
    attributes = [{name: recorded[name][row] for name in recorded} for row in range(len(paths))]
    places = [f"{table.row_word} {number} of {table.file}" for number, _ in table.rows]
    groups, subjects = _names(columns, "group"), _names(columns, "subject")
    cells = (paths, _labels(columns), groups, columns.splits(), subjects, attributes, places)
    rows = [ListingRow(*row) for row in zip(*cells, strict=True)]
    listing = Listing(rows, f"a list ({columns.account()})", [table.file])
    listing = replace(listing, label_names=columns.headings("label"))
    if spare:
        listing = listing.with_note(f"Attributes: {some_of([table.header[at] for at in spare])}.")
    return listing.without(lambda row: row.split == UNLABELLED, "marked as unlabelled")


def _labels(columns: Columns) -> list[Any]:
    headings, labels = columns.headings("label"), _names(columns, "label")
    # Western words are mostly ASCII. Other scripts, read as Windows-1252, are half or less.
    names = set(headings if len(headings) > 1 else labels)
    foreign = [] if columns.table.is_unicode else [name for name in names if not name.isascii()]
    letters = "".join(foreign)
    if foreign and 2 * sum(map(str.isascii, letters)) <= len(letters):
        raise UnconfoundError(
            f"{columns.table.file} is not Unicode. As Windows-1252, it has labels such as "
            f"'{min(foreign)}'. {NAME_THE_ENCODING} If they are right, that is cp1252."
        )
    return columns.ticks("label") if len(headings) > 1 else labels


def _names(columns: Columns, role: str) -> list[str]:
    table, cells = columns.table, columns.cells(role)
    if any(too_long := [len(cell) > LONGEST_NAME for cell in cells]):
        raise UnconfoundError(
            f"{table.file} has a {role} of more than {LONGEST_NAME} characters on "
            f"{table.where(too_long)}. Shorten it, or choose another column with --{role}-column."
        )
    return [composed(cell) for cell in cells]
