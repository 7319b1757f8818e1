"""Rows of text under headings, and how the headings are told from titles and data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, takewhile
from pathlib import Path

from unconfound.data.cells import from_spreadsheet_safe
from unconfound.data.formats import has_image_suffix
from unconfound.data.hints import Hints
from unconfound.data.limits import check_limit
from unconfound.data.names import some_of
from unconfound.data.tables import headings
from unconfound.errors import UnconfoundError

ROWS_SEARCHED_FOR_HEADER = 50

Line = tuple[int, list[str]]  # its number in the file, and its cells


class NotAList(UnconfoundError):
    """The file does not list images at all."""


@dataclass(frozen=True)
class Table:
    file: Path
    header: list[str]  # in a file without one, the numbers from 1
    rows: list[Line]
    row_word: str = "line"
    is_unicode: bool = True  # or else in an encoding that the user named

    def column(self, at: int, most: int | None = None) -> list[str]:
        rows = self.rows if most is None else self.rows[:most]
        return [from_spreadsheet_safe(row[at]) if at < len(row) else "" for _, row in rows]

    def where(self, wrong: Sequence[bool]) -> str:
        """The rows, for a message: "line 4, 9"."""
        return f"{self.row_word} {some_of([number for number, _ in compress(self.rows, wrong)])}"


def filled(rows: Iterable[Line]) -> Iterable[Line]:
    """The rows that hold anything but a comment, without padding or empty cells at the end."""
    for number, row in rows:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        is_remark = len(cells) == 1 and cells[0].startswith(("#", "```"))
        if cells and (not is_remark or names_an_image(cells)):
            yield number, cells


def names_an_image(cells: Iterable[str]) -> bool:
    return any(map(has_image_suffix, cells))


def known_headings(cells: Sequence[str], hints: Hints) -> int:
    given = {headings.heading_key(name) for name in hints.columns().values() if not name.isdigit()}
    keys = set(map(headings.heading_key, cells))
    return len((keys | {key.removesuffix("s") for key in keys}) & (headings.ALL | given))


def find_header(rows: Sequence[Line], hints: Hints) -> Line | None:
    """The row above the data with the most known headings, or else the one right above it."""
    above = list(takewhile(lambda row: not names_an_image(row[1]), rows[:ROWS_SEARCHED_FOR_HEADER]))
    if not above:
        return None
    has_images = len(above) < len(rows[:ROWS_SEARCHED_FOR_HEADER])
    # Among ids, the first such row is the header, as a later id may happen to spell a heading.
    candidates = reversed(above) if has_images else above
    best = max(candidates, key=lambda row: (known_headings(row[1], hints), len(row[1])))
    known = {cell for cell in best[1] if known_headings([cell], hints)}
    # In a list of ids without a header, a class may be called `target`.
    is_data = any(not known.isdisjoint(row) and row != best[1] for n, row in above if n > best[0])
    if known and (has_images or not is_data):
        return best
    fits = has_images and len(above[-1][1]) >= max(2, len(rows[len(above)][1]))
    return above[-1] if fits else None


def under_header(file: Path, header: Line | None, rows: Iterable[Line], row_word: str) -> Table:
    start, names = header or (0, [])
    rows = [(number, cells) for number, cells in rows if number > start and cells != names]
    widths = [len(cells) for _, cells in rows]
    names = names or [str(number + 1) for number in range(max(widths, default=0))]
    check_limit(file, len(rows) * len(names), "cells")
    table = Table(file, names, rows, row_word)
    if any(too_wide := [width > len(names) for width in widths]):
        raise UnconfoundError(
            f"{file} has {max(widths)} cells under {len(names)} headings on "
            f"{table.where(too_wide)}. Name every column, and put quotation marks around cells "
            "that hold the separator."
        )
    return table
