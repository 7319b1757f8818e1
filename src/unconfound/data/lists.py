"""Reading a list of image files, with or without labels."""

import os
from collections import Counter
from pathlib import Path

from unconfound.data import headings
from unconfound.data.columns import POOL, Columns, NoSuchColumn, same_partition
from unconfound.data.hints import NO_HINTS, Hints
from unconfound.data.labels import (
    check_class_count,
    combinations_among,
    lists_among,
    seems_garbled,
    unwrapped,
)
from unconfound.data.limits import LONGEST_NAME
from unconfound.data.listing import Doubt, Listing
from unconfound.data.locating import locate
from unconfound.data.names import NO_GROUP, composed, shortened, some_of, whole_number
from unconfound.data.tables import Table, read_table
from unconfound.data.tables.text import NAME_THE_ENCODING
from unconfound.data.walk import Tree
from unconfound.errors import UnconfoundError

_ERROR_CELLS = frozenset({"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!"})  # of a spreadsheet
_UNKNOWN_SUBJECTS = frozenset({"na", "n/a", "nan", "null", "none", "unknown", "-", "?", "-1"})


def read_paths(file: Path, hints: Hints = NO_HINTS) -> list[Path]:
    """The listed files in their order. No other column is looked at."""
    columns = Columns(read_table(file, hints), hints)
    return _located(columns, _path_cells(columns))[0]


def read_list(
    file: Path, hints: Hints = NO_HINTS, *, partly_labelled: bool = False, tree: Tree | None = None
) -> Listing:
    """Rows without a label go to `left_out`. Unless `partly_labelled`, only test rows may."""
    table = read_table(file, hints)
    columns = Columns(table, hints)
    cells = _path_cells(columns)
    columns.reserve_label()
    splits = columns.splits()
    subjects = _subjects(columns)
    groups = _names(table, columns.optional("group", headings.GROUP) or [], "group")
    confidences = _confidences(columns)
    try:
        labels = _labels(columns)
    except NoSuchColumn:
        _located(columns, cells)  # a table that lists no images has the greater fault
        raise
    paths, notes = _located(columns, cells, splits, labels, tree)
    if not partly_labelled and len(columns.roles["label"]) == 1:
        _require_labels(table, labels, splits)
    _require_one_label(table, paths, labels)
    if subjects and hints.subject_column is None and same_partition(subjects, labels):
        subjects = None  # they are the classes themselves, as in telling people apart
        del columns.roles["subject"]
    spare = [*columns.roles.get("group", []), *columns.unused()]
    attributes = {
        table.header[at]: [shortened(cell, LONGEST_NAME) for cell in table.column(at)]
        for at in spare
    }
    if unused := [shortened(table.header[at]) for at in columns.unused()]:
        notes.append(f"Attributes: {some_of(unused)}.")
    listing = Listing(
        paths,
        labels,
        [group or NO_GROUP for group in groups] if any(groups) else None,
        splits,
        subjects,
        confidences,
        attributes,
        layout=f"a list ({columns.account()})",
        doubt=Doubt.SOME if columns.label_is_guess else Doubt.NONE,
        label_files=[table.file],
        notes=columns.notes + notes,
        warnings=columns.warnings,
    )
    listing = listing.without([split == POOL for split in splits or ()], "marked as unlabelled")
    return listing.without([not label for label in listing.labels], "that have no label")


def read_subjects(file: Path, hints: Hints, tree: Tree) -> dict[Path, str]:
    """The subject of each listed image, for a table beside folders that give the labels."""
    columns = Columns(read_table(file, hints), hints)
    cells, subjects = _path_cells(columns), _subjects(columns)
    paths = _located(columns, cells, tree=tree)[0] if subjects else []
    return dict(zip(paths, subjects or (), strict=True))


def _path_cells(columns: Columns) -> list[str]:
    table, cells = columns.table, columns.paths()
    if not cells:
        raise NoSuchColumn(f"{table.file} lists no images. Add a line for each under the header.")
    if columns.path_is_guess and 2 * cells.count("") > len(cells):
        raise columns.no_paths()
    if not all(cells):
        where = table.where([not cell for cell in cells])
        raise UnconfoundError(f"{table.file} has no path on {where}. Add it, or remove the line.")
    return cells


def _located(
    columns: Columns,
    cells: list[str],
    splits: list[str] | None = None,
    labels: list[str] | None = None,
    tree: Tree | None = None,
) -> tuple[list[Path], list[str]]:
    """The files, and a note of where they were found if that is not where the list says."""
    file, folder = columns.table.file, columns.hints.image_folder
    paths, searched = locate(file, cells, splits, labels, folder, tree)
    if columns.path_is_guess and not any(map(os.path.isfile, paths)):
        raise columns.no_paths()
    if not searched:
        return paths, []
    folders = Counter(path.parent for path in paths if os.path.lexists(path))
    return paths, [f"The images of {file.name} are in {some_of(list(folders), 3)}."]


def _names(table: Table, cells: list[str], what: str) -> list[str]:
    if any(too_long := [len(cell) > LONGEST_NAME for cell in cells]):
        raise UnconfoundError(
            f"{table.file} has a {what} of more than {LONGEST_NAME} characters on "
            f"{table.where(too_long)}. Shorten it, or choose another column with --{what}-column."
        )
    return [composed(cell) for cell in cells]


def _labels(columns: Columns) -> list[str]:
    table = columns.table
    labels = _names(table, columns.labels(), "label")
    plain = {label: "" if label in _ERROR_CELLS else unwrapped(label) for label in set(labels)}
    labels, names = [plain[label] for label in labels], set(plain.values()) - {""}
    check_class_count(len(names), table.file)
    lists = lists_among(names)
    if several := lists or combinations_among(names):
        fact = (
            f"{table.file} seems to have several labels in a cell, such as '{several[0]}' on "
            f"{table.row_word} {table.rows[labels.index(several[0])][0]}."
        )
        if lists or columns.hints.label_column is None:
            way_out = "" if lists else " If each is one class, name the column with --label-column."
            raise UnconfoundError(f"{fact} One label per image is supported: keep one.{way_out}")
        columns.warnings.append(f"{fact} Each combination counts as a class of its own.")
    if table.encoding_is_guess and (foreign := sorted(n for n in names if not n.isascii())):
        fact = (
            f"{table.file} is not Unicode. As Windows-1252, it has labels such as '{foreign[0]}'."
        )
        if seems_garbled(foreign):
            raise UnconfoundError(f"{fact} {NAME_THE_ENCODING} If they are right, that is cp1252.")
        columns.warnings.append(f"{fact} If that is wrong, name its encoding with --encoding.")
    return labels


def _subjects(columns: Columns) -> list[str] | None:
    cells = _names(columns.table, columns.optional("subject", headings.SUBJECT) or [], "subject")
    subjects = ["" if cell.lower() in _UNKNOWN_SUBJECTS else whole_number(cell) for cell in cells]
    return subjects if any(subjects) else None


def _confidences(columns: Columns) -> list[float | None] | None:
    """None for a cell that holds no probability, such as one emptied when its label was mended."""

    def probability(cell: str) -> float | None:
        try:
            value = float(cell.replace(",", "."))
        except ValueError:
            return None
        return value if 0 <= value <= 1 else None

    cells = columns.optional("confidence", headings.CONFIDENCE)
    return None if cells is None else [probability(cell) for cell in cells]


def _require_labels(table: Table, labels: list[str], splits: list[str] | None) -> None:
    """Only test rows may lack a label, as they do in competitions."""
    excused = [split in ("test", POOL) for split in splits] if splits and any(labels) else None
    missing = [not label and not (excused and excused[row]) for row, label in enumerate(labels)]
    if any(missing):
        raise UnconfoundError(
            f"{table.file} has no label on {table.where(missing)}. Add it, or remove the line."
        )


def _require_one_label(table: Table, paths: list[Path], labels: list[str]) -> None:
    first: dict[Path, str] = {}
    for path, label in zip(paths, labels, strict=True):
        if label and whole_number(first.setdefault(path, label)) != whole_number(label):
            raise UnconfoundError(
                f"{table.file} gives {path} two labels, '{first[path]}' and '{label}', on "
                f"{table.where([other == path for other in paths])}. One label per image is "
                "supported: keep one of the rows."
            )
