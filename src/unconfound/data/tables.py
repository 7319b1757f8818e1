"""Delimited text as spreadsheets and people write it, read into named columns."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from unconfound.data.cells import from_spreadsheet_safe
from unconfound.data.formats import has_image_suffix
from unconfound.errors import UnconfoundError

# Without spaces or punctuation. Where a file has several, the earliest here is used.
HEADINGS = {
    "path": (
        *("path", "filepath", "imagepath", "imgpath", "relativepath", "filename", "imagefilename"),
        *("imgfilename", "file", "imagefile", "imagename", "fname", "image", "img"),
    ),
    "label": ("label", "classname", "class", "classlabel", "labelname", "category", "target", "y"),
    "group": ("group", "domain", "environment", "env", "groupname", "groupid"),
    "split": ("split", "set", "subset", "partition"),
}
_DELIMITERS = ",;\t|"
_ROWS_SEARCHED_FOR_HEADER = 50
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08]")
_LAST_LINE = "\x01"  # an unclosed quotation mark swallows it

Row = tuple[int, list[str]]  # line number, cells


@dataclass(frozen=True)
class Table:
    """`header` is empty if there is none. `positions` maps a key of HEADINGS to its columns."""

    header: list[str]
    positions: dict[str, list[int]]
    rows: list[Row]

    def column(self, role: str) -> list[str]:
        at = self.positions[role][0]
        return [from_spreadsheet_safe(row[at]) if at < len(row) else "" for _, row in self.rows]


def read_table(file: Path) -> Table:
    text = _read_text(file)
    try:
        table = _with_header(text) or _without_header(text)
    except csv.Error as error:
        raise UnconfoundError(f"Cannot read {file}: {error}. Check its quotation marks.") from error
    if table is None:
        raise UnconfoundError(
            f"{file} has no column of image paths. Begin it with the header line: path,label"
        )
    for line, cells in table.rows if table.header else ():
        if len(cells) > len(table.header):
            raise UnconfoundError(
                f"Line {line} of {file} has {len(cells)} cells under {len(table.header)} headings. "
                "Name every column, and put quotation marks around cells that hold the separator."
            )
    return table


def _read_text(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            start = stream.read(4096)
            encoding = _wide_encoding(start)
            is_text = not _CONTROL_CHARACTER.search(start.decode(encoding or "latin-1", "replace"))
            text = _decoded(start + stream.read(), encoding) if is_text else None
    except OSError as error:
        raise UnconfoundError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    if text is None or _CONTROL_CHARACTER.search(text):
        raise UnconfoundError(
            f"{file} is not a CSV or TSV file. Save a spreadsheet as CSV, and unpack an archive."
        )
    return text.replace("\ufeff", "").rstrip("\x1a")


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if start.startswith(mark):
            return encoding
    for offset, encoding in enumerate(("utf-16-be", "utf-16-le")):
        if start[offset::2].count(0) > len(start) / 4:
            return encoding
    return None


def _decoded(data: bytes, encoding: str | None) -> str:
    if encoding:
        return data.decode(encoding, "replace")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """The rows that hold anything, without padding or empty cells at the end."""
    lines = io.StringIO(f"{text}\n{_LAST_LINE}", newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    for row in reader:
        if row == [_LAST_LINE]:
            return
        if row and row[-1].endswith(_LAST_LINE):
            raise csv.Error(f"the quotation on line {line} never ends")
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield line, cells
        line = reader.line_num + 1


def _positions(cells: list[str]) -> dict[str, list[int]]:
    headings = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    positions = {}
    for role, synonyms in HEADINGS.items():
        for synonym in synonyms:
            if found := [
                at for at, name in enumerate(headings) if name in (synonym, f"{synonym}s")
            ]:
                positions[role] = found
                break
    return positions


def _header_candidates(text: str, delimiter: str) -> Iterator[Row]:
    try:
        for line, cells in islice(_rows(text, delimiter), _ROWS_SEARCHED_FOR_HEADER):
            if any(has_image_suffix(cell) for cell in cells):
                return
            if "path" in _positions(cells):
                yield line, cells
    except csv.Error:  # under the wrong delimiter, quotation marks need not pair up
        return


def _with_header(text: str) -> Table | None:
    """The header is the row above the data, and the delimiter, that name the most columns."""
    candidates = [
        (len(_positions(cells)), len(cells), line, delimiter, cells)
        for delimiter in _DELIMITERS
        for line, cells in _header_candidates(text, delimiter)
    ]
    if not candidates:
        return None
    _, _, header_line, delimiter, header = max(candidates, key=lambda found: found[:3])
    rows = [
        (line, cells)
        for line, cells in _rows(text, delimiter)
        if line > header_line and cells != header and not _is_comment(cells)
    ]
    return Table(header, _positions(header), rows)


def _without_header(text: str) -> Table | None:
    """One path on each line, perhaps followed by a label."""
    lines = [
        (number, line.strip())
        for number, line in enumerate(io.StringIO(text, newline=None), start=1)
        if line.strip() and not _is_comment([line.strip()])
    ]
    if not lines:
        return None
    if has_image_suffix(lines[0][1].strip('"')):
        return Table([], {"path": [0]}, [(number, [line.strip('"')]) for number, line in lines])
    for delimiter in _DELIMITERS + " ":
        if has_image_suffix(lines[0][1].split(delimiter)[0].strip('" ')):
            rows = [row for row in _rows(text, delimiter) if not _is_comment(row[1])]
            labelled = max((len(cells) for _, cells in rows), default=0) == 2
            return Table([], {"path": [0], "label": [1]} if labelled else {"path": [0]}, rows)
    return None


def _is_comment(cells: list[str]) -> bool:
    return len(cells) == 1 and cells[0].startswith(("#", "```")) and not has_image_suffix(cells[0])
