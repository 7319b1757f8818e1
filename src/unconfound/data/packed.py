"""Data sets whose images lie inside the file: Hugging Face's Parquet and MedMNIST's .npz."""

import json
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unconfound.data.columns import Columns
from unconfound.data.formats import is_installed, needs_extra, suffix_of
from unconfound.data.hints import NO_HINTS, Hints
from unconfound.data.images import Inputs, take
from unconfound.data.labels import with_task
from unconfound.data.listing import Listing
from unconfound.data.lists import find_paths, read_rows, require_label
from unconfound.data.names import SPLITS, split_mentioned
from unconfound.data.sources import ArrayImages, EncodedImages, FileImages, join
from unconfound.data.tables.records import records_as_table
from unconfound.errors import UnconfoundError

PACKED_SUFFIXES = (".parquet", ".npz")


class _Part(NamedTuple):
    file: Path
    images: Inputs
    records: list[dict[str, Any]]  # what else is written about each image
    split: str


def read_packed_images(file: Path) -> Inputs:
    return join([part.images for part in _parts(file, NO_HINTS)])


def read_packed(files: Sequence[Path], hints: Hints) -> tuple[Listing, Inputs]:
    """The labelled rows, and their images. A row's path ends in its number among all rows."""
    parts, rows, count = [part for file in files for part in _parts(file, hints)], [], 0
    for part in parts:
        records = [record | {"path": count + at} for at, record in enumerate(part.records)]
        columns = Columns(records_as_table(part.file, records), replace(hints, path_column=None))
        columns.find_roles()
        require_label(columns)
        listing = read_rows(columns, [part.file / cell for cell in columns.cells("path")])
        rows += [row._replace(split=row.split or part.split) for row in listing.rows]
        count += len(records)
    del columns.roles["path"]
    layout = f"{suffix_of(files[0].name)} data ({columns.account()})"
    listing = with_task(replace(listing, rows=rows, layout=layout, files=list(files)), hints.task)
    images = join([part.images for part in parts])
    return listing, take(images, [int(path.name) for path in listing.paths])


def _parts(file: Path, hints: Hints) -> list[_Part]:
    try:
        parts = list(_npz(file)) if suffix_of(file.name) == ".npz" else [_parquet(file, hints)]
    except UnconfoundError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UnconfoundError(f"Cannot read {file}: {error}. Save or fetch it again.") from error
    if not parts:
        raise UnconfoundError(
            f"{file} has no NumPy arrays called images and labels, nor train_images, train_labels "
            "and so on. Rename its arrays, or pass them to Classifier.fit."
        )
    return parts


def _npz(file: Path) -> Iterator[_Part]:
    with np.load(file, allow_pickle=False) as arrays:
        names = dict(enumerate(arrays.get("classes", np.array([])).astype(str).tolist()))
        for split in ("", *SPLITS):
            prefix = f"{split}_" if split else ""
            if f"{prefix}images" not in arrays:
                continue
            images = ArrayImages(arrays[f"{prefix}images"])
            labels = arrays.get(f"{prefix}labels", np.full(len(images), ""))
            if len(labels) != len(images):
                raise ValueError(f"it has {len(images)} {prefix}images, but {len(labels)} labels")
            # One column holds classes or numbers, and several hold 0 and 1.
            records = [
                {"label": names.get(row[0], row[0])}
                if len(row) == 1
                else {names.get(at, str(at)): tick for at, tick in enumerate(row)}
                for row in labels.reshape(len(labels), -1).tolist()
            ]
            yield _Part(file, images, records, split)


def _parquet(file: Path, hints: Hints) -> _Part:
    if not is_installed("pyarrow"):
        raise UnconfoundError(f"Cannot read {file}: {needs_extra('Parquet files')}.")
    from pyarrow import parquet

    table = parquet.read_table(file)
    described = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    features, rows = described.get("info", {}).get("features", {}), table.to_pylist()
    encoded = [name for name in table.column_names if any(_bytes_in(row[name]) for row in rows)]
    records = [
        {name: _named(row[name], features.get(name)) for name in row if name not in encoded}
        for row in rows
    ]
    split = split_mentioned(file.stem) or split_mentioned(file.parent.name) or ""
    if not encoded:  # it only lists image files
        paths = find_paths(Columns(records_as_table(file, records), hints))
        return _Part(file, FileImages(paths), records, split)
    column = next((name for name in (hints.path_column, "image") if name in encoded), encoded[0])
    names = [f"row {number} of {file}" for number in range(1, len(rows) + 1)]
    images = EncodedImages([_bytes_in(row[column]) for row in rows], names)
    return _Part(file, images, records, split)


def _named(value: Any, feature: Any) -> Any:
    """Hugging Face stores a class as its number, with -1 for none, and the names apart."""
    if isinstance(value, list) and isinstance(feature, dict):
        return [_named(each, feature.get("feature")) for each in value]
    if isinstance(value, int) and isinstance(feature, dict) and "names" in feature:
        return feature["names"][value] if 0 <= value < len(feature["names"]) else None
    return value


def _bytes_in(value: Any) -> bytes:
    content = value.get("bytes") if isinstance(value, dict) else value
    return content if isinstance(content, bytes) else b""
