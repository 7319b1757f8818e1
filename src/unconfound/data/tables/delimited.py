"""CSV and its relatives, as spreadsheets and people write them."""

import csv
import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from unconfound.data.formats import IMAGE_SUFFIXES, has_image_suffix
from unconfound.data.hints import Hints
from unconfound.data.limits import LONGEST_LINE
from unconfound.data.tables.table import (
    ROWS_SEARCHED_FOR_HEADER,
    Line,
    Table,
    filled,
    find_header,
    known_headings,
    names_an_image,
    under_header,
)
from unconfound.errors import UnconfoundError

_DELIMITERS = ",;\t|"
_LAST_LINE = "\x01"  # an unclosed quotation mark swallows it
_ANY_SUFFIX = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))
_END_OF_PATH = re.compile(rf'(?:{_ANY_SUFFIX})"?(?=\s|$)', re.IGNORECASE)


def read_delimited(file: Path, text: str, hints: Hints) -> Table:
    lines = io.StringIO(text, newline=None).read().split("\n")
    if long := [number for number, line in enumerate(lines, 1) if len(line) > LONGEST_LINE]:
        raise UnconfoundError(
            f"Line {long[0]} of {file} is longer than {LONGEST_LINE:,} characters. "
            "Give a list with one image on each line, and without very long cells."
        )
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    delimiter = max(_DELIMITERS, key=lambda mark: _merit(text, mark, hints))
    try:
        if any(_merit(text, delimiter, hints)) and not _is_a_file(file, lines[0]):
            rows = list(filled(_rows(text, delimiter)))
        else:
            rows = _spaced_rows(file, lines, hints)
    except csv.Error as error:
        raise UnconfoundError(f"Cannot read {file}: {error}. Check its quotation marks.") from error
    return under_header(file, find_header(rows, hints), rows, "line")


def _merit(text: str, delimiter: str, hints: Hints) -> tuple[int, bool, bool]:
    """A delimiter is better if it gives known headings, sets a path apart, or divides all rows."""
    rows: list[Line] = []
    with suppress(csv.Error):  # under the wrong delimiter, quotation marks need not pair up
        start = filled(_rows(text[: 4 * LONGEST_LINE], delimiter))
        rows.extend(islice(start, ROWS_SEARCHED_FOR_HEADER))
    header = find_header(rows, hints)
    divided = [cells for _, cells in rows if len(cells) > 1]
    has_paths = bool(divided) and any(_END_OF_PATH.search(" ".join(row)) for row in divided)
    is_common = 2 * len(divided) > len(rows)
    return (
        known_headings(header[1], hints) * len(header[1]) if header else 0,
        is_common and any(map(names_an_image, divided)),
        is_common and not has_paths,
    )


def _is_a_file(file: Path, line: str) -> bool:
    """`cat,a.png` could also be the name of a file, and then that file is there."""
    return has_image_suffix(line) and os.path.lexists(file.parent / line)


def _rows(text: str, delimiter: str) -> Iterator[Line]:
    lines = io.StringIO(f"{text}\n{_LAST_LINE}", newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    for row in reader:
        if row == [_LAST_LINE]:
            return
        if row and row[-1].endswith(_LAST_LINE):
            raise csv.Error(f"the quotation on line {line} never ends")
        inner = (part for cell in row for part in cell.splitlines()[1:] if delimiter in part)
        if reader.line_num > line and any(_is_row(part, delimiter, row) for part in inner):
            raise csv.Error(f"the quotation on line {line} runs on over the rows below it")
        yield line, row
        line = reader.line_num + 1


def _is_row(text: str, delimiter: str, outer: list[str]) -> bool:
    """Whether a line inside a quoted cell is really a row of the list."""
    cells = text.split(delimiter)
    if names_an_image(outer):
        return names_an_image(cells)
    return len(cells) == len(outer) and " " not in cells[0]


def _spaced_rows(file: Path, lines: list[str], hints: Hints) -> list[Line]:
    """A path and a label may both hold spaces, so each space divides only if there is a reason."""
    rows = list(filled((number, [line]) for number, line in enumerate(lines, 1)))
    if len({len(line.split()) for _, (line,) in rows}) == 1:
        first = rows[0][1][0]
        path = _path_and_label(first)[0]
        # As in `17 scan.png ill`, unless there is a file called `17 scan.png`.
        starts_with_id = re.match(r"[\w-]*\d[\w-]*\s", path) and not _is_a_file(file, path)
        is_header = known_headings(first.split(), hints) > 1
        if starts_with_id or is_header or any(map(str.isdigit, hints.columns().values())):
            return [(number, line.replace('"', "").split()) for number, (line,) in rows]
    return [(number, _path_and_label(line)) for number, (line,) in rows]


def _path_and_label(line: str) -> list[str]:
    """The path ends with its extension, or else at the last space."""
    if has_image_suffix(line.strip('"')):
        return [line.strip('"')]
    if not (match := _END_OF_PATH.search(line)):
        return [cell.strip('"') for cell in line.rsplit(maxsplit=1)]
    path, rest = line[: match.end()].strip('"'), line[match.end() :].strip()
    are_numbers = re.fullmatch(r"[-\d.\s]+", rest)  # such as a label and a box
    return [path, *(rest.split() if are_numbers else [rest.strip('"')])]
