"""JSON and JSON Lines, in the shapes that labels are commonly kept in."""

import json
import re
from pathlib import Path
from typing import Any

from unconfound.data.limits import check_limit
from unconfound.data.tables.headings import IMAGE_ID, PATH, heading_key
from unconfound.data.tables.table import NotAList, Table, names_an_image
from unconfound.errors import UnconfoundError

_NOT_SPACE = re.compile(r"\S")
_SHAPE = 'Give a list of records, such as [{"path": "a.jpg", "label": "cat"}], or a CSV file.'


def read_records(file: Path, text: str) -> Table:
    try:
        documents = _documents(text)
        records = _records(file, documents[0]) if len(documents) == 1 else documents
        return records_as_table(file, records)
    except json.JSONDecodeError as error:
        raise UnconfoundError(
            f"{file} is not valid JSON on line {error.lineno}: {error.msg}. {_SHAPE}"
        ) from error
    except RecursionError as error:
        raise UnconfoundError(f"{file} is nested too deeply. {_SHAPE}") from error


def records_as_table(file: Path, records: list[Any]) -> Table:
    check_limit(file, len(records), "rows")
    flat = [_flattened(record) for record in records]
    header = list(dict.fromkeys(key for record in flat for key in record))
    check_limit(file, len(flat) * len(header), "cells")
    rows = [(at + 1, [record.get(key, "") for key in header]) for at, record in enumerate(flat)]
    return Table(file, header, rows, "record")


def _documents(text: str) -> list[Any]:
    """One value, or several in a row. Numbers keep their spelling."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
    documents, at = [], 0
    while start := _NOT_SPACE.search(text, at):
        document, at = decoder.raw_decode(text, start.start())
        documents.append(document)
    return documents


def _records(file: Path, whole: Any) -> list[Any]:
    if isinstance(whole, list):
        return whole
    if not isinstance(whole, dict) or not whole:
        raise NotAList(f"{file} holds no records. {_SHAPE}")
    if {"images", "annotations"} <= whole.keys():
        raise NotAList(f"{file} holds COCO annotations, not the images' labels. {_SHAPE}")
    if {"columns", "data"} <= whole.keys() and _is_list_of(whole["data"], list):  # from pandas
        return [dict(zip(map(str, whole["columns"]), row, strict=False)) for row in whole["data"]]
    if "classes" in whole and isinstance(whole.get("labels"), dict):
        return _from_fiftyone(whole["classes"], whole["labels"])
    tables = {key: rows for key, rows in whole.items() if _is_list_of(rows, dict | list)}
    if len(tables) == 1 and not names_an_image(whole):
        return next(iter(tables.values()))
    if tables and all(_is_list_of(rows, dict) for rows in tables.values()):
        return [{"key": key} | row for key, rows in tables.items() for row in rows]  # by split
    if any(heading_key(key).removesuffix("s") in PATH + IMAGE_ID for key in whole):
        return _from_columns(whole)
    if all(_is_list_of(paths, str) and names_an_image(paths) for paths in whole.values()):
        return [{"path": path, "key": key} for key, paths in whole.items() for path in paths]
    return [
        {"id": key} | (value if isinstance(value, dict) else {"label": value})
        for key, value in whole.items()
    ]


def _from_fiftyone(classes: Any, labels: dict[str, Any]) -> list[Any]:
    """A label is a class's name or number, a record that holds one, or a list of those."""
    names = {str(at): name for at, name in enumerate(classes if isinstance(classes, list) else [])}

    def named(label: Any) -> Any:
        if isinstance(label, list):
            return [named(each) for each in label]
        value = label.get("label") if isinstance(label, dict) else label
        return names.get(str(value), value)

    return [{"id": stem, "label": named(label)} for stem, label in labels.items()]


def _from_columns(columns: dict[str, Any]) -> list[Any]:
    """Each key holds a column, as a list or by row number. Otherwise this is a single record."""
    if not all(isinstance(column, list | dict) for column in columns.values()):
        return [columns]
    records: dict[str, dict[str, Any]] = {}
    for name, column in columns.items():
        for row, value in column.items() if isinstance(column, dict) else enumerate(column):
            records.setdefault(str(row), {})[name] = value
    return list(records.values())


def _is_list_of(value: Any, kind: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)


def _flattened(record: Any, prefix: str = "") -> dict[str, str]:
    if not isinstance(record, dict):
        values = record if isinstance(record, list) else [record]
        return {str(at + 1): _cell(value) for at, value in enumerate(values)}
    cells: dict[str, str] = {}
    for key, value in record.items():
        name = prefix + key
        cells |= _flattened(value, f"{name}.") if isinstance(value, dict) else {name: _cell(value)}
    return cells


def _cell(value: Any) -> str:
    if value is None:
        return ""
    text = (
        value.strip()
        if isinstance(value, str)
        else json.dumps(value, ensure_ascii=False, default=str)
    )
    return text.replace("\0", "")  # the padding of fixed-width exports
