"""A list's rows and headings, from delimited text, JSON or an Excel workbook."""

import re
from dataclasses import replace
from pathlib import Path

from unconfound.data.formats import suffix_of
from unconfound.data.hints import NO_HINTS, Hints
from unconfound.data.limits import check_limit
from unconfound.data.tables.delimited import read_delimited
from unconfound.data.tables.records import read_records
from unconfound.data.tables.table import NotAList, Table
from unconfound.data.tables.workbook import read_workbook
from unconfound.errors import UnconfoundError

__all__ = ["LIST_SUFFIXES", "NAME_THE_ENCODING", "NotAList", "Table", "read_table"]

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
LIST_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".lst", ".list", ".xlsx", ".xlsm"} | _JSON_SUFFIXES
NAME_THE_ENCODING = "Save it as UTF-8, or name its encoding, as in --encoding shift-jis."
# A list has too few words to tell more encodings apart than these and Windows-1252.
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


def read_table(file: Path, hints: Hints = NO_HINTS) -> Table:
    try:
        check_limit(file, file.stat().st_size / 2**20, "MB")
        data = file.read_bytes()
    except OSError as error:
        raise UnconfoundError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(file, data, hints)
    check_limit(file, data.count(b"\n"), "rows")
    text, encoding = decode_text(file, data, hints.encoding)
    if suffix_of(file.name) in _JSON_SUFFIXES or re.match(r'\s*(\[\s*)?{\s*"', text):
        table = read_records(file, text)
    else:
        table = read_delimited(file, text, hints)
    return replace(table, is_unicode=hints.encoding is not None or "1252" not in encoding)


def decode_text(file: Path, data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    if encoding is None:
        import chardet  # Most predictions read no list.

        found = chardet.detect(
            data, include_encodings=[*_UNICODE, "cp1252"], max_bytes=len(data) + 1
        )
        encoding = found["encoding"] or "utf-8"
    try:
        text = data.decode(encoding)
    except LookupError as error:
        raise UnconfoundError(f"There is no encoding '{encoding}'. Try cp1251 or gbk.") from error
    except UnicodeError as error:
        raise UnconfoundError(
            f"{file} is not text in {encoding}. {NAME_THE_ENCODING} Save an old .xls as .xlsx."
        ) from error
    if control := re.search(r"[\x00-\x08]", text):
        line = text.count("\n", 0, control.start()) + 1
        raise UnconfoundError(
            f"{file} is not plain text: line {line} has the control character {control[0]!r}. "
            "Save a spreadsheet as CSV or .xlsx, and unpack an archive."
        )
    return text.replace("\ufeff", "").rstrip("\x1a"), encoding
