"""Excel workbooks."""

import io
import warnings
import zipfile
from pathlib import Path
from typing import Any

from unconfound.data.formats import is_installed, needs_extra
from unconfound.data.hints import Hints
from unconfound.data.limits import check_limit
from unconfound.data.names import some_of, splits_among
from unconfound.data.tables.table import Line, Table, filled, find_header, under_header
from unconfound.errors import UnconfoundError


def read_workbook(file: Path, data: bytes, hints: Hints) -> Table:
    """The one sheet that lists images, or sheets that are called after the splits."""
    sheets = _sheets(file, data)
    headers = {name: header for name in sheets if (header := find_header(sheets[name], hints))}
    if not headers:
        return under_header(file, None, next(filter(None, sheets.values()), []), "row")
    tables = {name: under_header(file, headers[name], sheets[name], "row") for name in headers}
    first, *others = tables.values()
    if not others:
        return first
    if len(splits_among(tables)) < len(tables) or any(t.header != first.header for t in others):
        raise UnconfoundError(
            f"{file} has lists on several sheets: {some_of(list(tables))}. "
            "Save the one that you mean as a file of its own."
        )
    rows = [(n, [name, *cells]) for name, table in tables.items() for n, cells in table.rows]
    return Table(file, ["sheet", *first.header], rows, "row")


def _sheets(file: Path, data: bytes) -> dict[str, list[Line]]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            archive.getinfo("xl/workbook.xml")
            check_limit(file, sum(member.file_size for member in archive.infolist()) / 2**20, "MB")
        if not is_installed("openpyxl"):
            raise UnconfoundError(f"Cannot read {file}: {needs_extra('Excel workbooks')}.")
        from openpyxl import load_workbook

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it cannot keep
            values = load_workbook(io.BytesIO(data), data_only=True)
            formulas = load_workbook(io.BytesIO(data))
    except UnconfoundError:
        raise
    except Exception as error:  # a damaged workbook raises whatever its parser meets
        raise UnconfoundError(
            f"{file} is an archive or a damaged workbook, not a list. "
            "Save a spreadsheet as CSV or .xlsx, and unpack an archive."
        ) from error
    visible = [sheet for sheet in values.worksheets if sheet.sheet_state == "visible"]
    return {sheet.title: _rows(file, sheet, formulas[sheet.title]) for sheet in visible}


def _rows(file: Path, sheet: Any, formulas: Any) -> list[Line]:
    check_limit(file, sheet.max_row * sheet.max_column, "cells")
    rows = []
    for cells in sheet.iter_rows():
        rows.append(["" if cell.value is None else str(cell.value) for cell in cells])
        for cell in cells:
            # A formula whose result is empty text has another type.
            is_blank = cell.value is None and cell.data_type == "n"
            if is_blank and formulas.cell(cell.row, cell.column).data_type == "f":
                raise UnconfoundError(
                    f"The formula in cell {cell.coordinate} of {file} was never calculated. "
                    "Open the workbook in a spreadsheet program and save it."
                )
    for merged in sheet.merged_cells.ranges:  # only the top cell holds the value
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return list(filled(enumerate(rows, start=1)))
