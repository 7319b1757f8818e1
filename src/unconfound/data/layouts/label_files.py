"""Label files in or beside the image folders, as Hugging Face, Roboflow and Kaggle write them."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from unconfound.data.columns import Columns
from unconfound.data.formats import suffix_of
from unconfound.data.hints import Hints
from unconfound.data.layouts.class_folders import find_folder_splits
from unconfound.data.listing import Listing, ListingRow
from unconfound.data.lists import find_paths, read_rows, require_label
from unconfound.data.names import some_of, split_mentioned, split_named, whole_number, words
from unconfound.data.tables import LIST_SUFFIXES, NotAList, read_table
from unconfound.data.walk import Survey
from unconfound.errors import UnconfoundError

_SAYS_LABELS = re.compile(r"label|classes|ground.?truth|annotation", re.IGNORECASE)
_SAYS_GUESSES = re.compile(r"submission|predict|suspect-labels|to-label|^~\$", re.IGNORECASE)
# A column with one of these words describes an image, and is not meant as its label.
_DESCRIBES = re.compile(
    r"\b(?:site|hospital|clinic|cent(?:er|re)|lab|scanner|camera|device|source|date|time|year|age"
    r"|sex|gender|width|height|size|text|caption|description|note|comment|url|licen[sc]e|author"
    r"|owner|photographer|batch|fold|id)s?\b"
)
_MOST_TABLES_IN_A_FOLDER = 20  # more are annotations, one for each image
_DEEPEST_UNNAMED = 2


@dataclass
class Tables:
    """What the tables in a folder say."""

    labelled: list[Listing] = field(default_factory=list)
    others: list[Listing] = field(default_factory=list)  # of subjects and attributes alone
    faults: list[UnconfoundError] = field(default_factory=list)  # of those that may hold labels


def read_tables(root: Path, found: Survey, hints: Hints) -> Tables:
    images = {_absolute(image): image for image in found.paths}
    folder_splits = find_folder_splits(root, found.images)
    tables = Tables()
    for file in _candidates(root, found):
        folder = file.parent.relative_to(root).name
        split = split_mentioned(file.stem) or split_named(folder) or ""
        says_labels = bool(split_mentioned(file.stem) or _SAYS_LABELS.search(file.name))
        is_table = says_labels or suffix_of(file.name) not in (".txt", ".json")
        columns = None
        try:
            columns = Columns(read_table(file, hints), hints)
            if columns.table.header[:3] == ["path", "label", "confidence"]:
                continue  # as `predict` writes it
            columns.find_roles()
            paths = [
                images.get(_absolute(path), path) for path in find_paths(columns, found.images)
            ]
            if set(images.values()).isdisjoint(paths):
                raise NotAList(f"None of the images that {file} lists is in {root}.")
            listing = read_rows(columns, paths)
        except NotAList as fault:
            if is_table and columns and _may_label_them(columns, len(images)):
                tables.faults.append(fault)
            continue
        except UnconfoundError as fault:
            tables.faults += [fault] if is_table or columns else []
            continue
        rows = [
            row._replace(split=row.split or split or folder_splits.get(row.path.parent, ""))
            for row in listing.rows
        ]
        _file_under(tables, replace(listing, rows=rows), columns, says_labels and split != "test")
    return tables


def _file_under(tables: Tables, listing: Listing, columns: Columns, says_labels: bool) -> None:
    names = columns.headings("label")
    if columns.label_is_named or not all(_DESCRIBES.search(words(name)) for name in names):
        tables.labelled.append(listing)
        return
    recorded = [
        row._replace(label="", attributes={**row.attributes, **dict.fromkeys(names, row.label)})
        for row in listing.rows
    ]
    tables.others.append(replace(listing, rows=recorded if len(names) == 1 else listing.rows))
    # Folders with numbers for names, such as s01, are no better a source of labels.
    are_numbered = all(re.search(r"\d", path.parent.name) for path in listing.paths)
    if (says_labels or are_numbered) and _unknown_columns(columns):
        try:
            require_label(columns)
        except UnconfoundError as fault:
            tables.faults.append(fault)


def _unknown_columns(columns: Columns) -> list[int]:
    return [at for at in columns.spare() if not _DESCRIBES.search(words(columns.table.header[at]))]


def _may_label_them(columns: Columns, images: int) -> bool:
    """Whether a table without usable paths has a row for most images, and values that recur."""
    table = columns.table
    places = columns.roles.get("label", []) + _unknown_columns(columns)
    recurs = any(1 < len(set(table.column(at))) <= len(table.rows) / 2 for at in places)
    return recurs and 2 * len(table.rows) > images


def merge_labelled(root: Path, lists: list[Listing], found: Survey) -> Listing:
    """Files may repeat each other, as `all.csv` does beside `train.csv`, but must agree."""
    in_splits = {row.path for listing in lists for row in listing.rows if row.split}
    first: dict[Path, tuple[ListingRow, Listing]] = {}
    owners: dict[tuple[Path, str], Listing] = {}
    rows = []
    for listing in lists:
        for row in listing.rows:
            earlier, where = first.setdefault(row.path, (row, listing))
            labels = {whole_number(str(own.label)) for own in (earlier, row)}
            if where is not listing and len(labels) > 1:
                raise UnconfoundError(
                    f"{row.path} is '{earlier.label}' on {earlier.place}, but '{row.label}' on "
                    f"{row.place}. Give the list that you mean in place of {root}."
                )
            is_new = owners.setdefault((row.path, row.split), listing) is listing
            if is_new and (row.split or row.path not in in_splits):
                rows.append(row)
    files = [listing.files[0] for listing in lists]
    names = some_of([file.relative_to(root) for file in files], 4)
    splits = Counter(split for own in lists for split in {row.split for row in own.rows} if split)
    if max(splits.values(), default=0) > 1 and len({(r.path, r.split) for r in rows}) > len(first):
        raise UnconfoundError(
            f"The lists in {root} put one image in several splits, as the folds of a "
            f"cross-validation do: {names}. Give the list that you mean, and --val for another."
        )
    headings = [name for own in lists if len(own.label_names) > 1 for name in own.label_names]
    return Listing(
        rows,
        f"images labelled by {names}, {'each ' * (len(files) > 1)}{lists[0].layout}",
        files,
        label_names=list(dict.fromkeys(headings)) or lists[0].label_names,
        left_out={"that no label file labels": [path for path in found.paths if path not in first]},
        notes=list(dict.fromkeys(message for listing in lists for message in listing.notes)),
    )


def _absolute(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (`resolve` would make one image of two links)


def _candidates(root: Path, found: Survey) -> list[Path]:
    tables = [file for file in found.others if suffix_of(file.name) in LIST_SUFFIXES]
    crowd = Counter(file.parent for file in tables)

    def is_candidate(file: Path) -> bool:
        is_near = len(file.parent.relative_to(root).parts) <= _DEEPEST_UNNAMED
        is_named = _SAYS_LABELS.search(file.name) or file.stem.lower() == "metadata"
        is_alone = crowd[file.parent] <= _MOST_TABLES_IN_A_FOLDER
        return bool(is_named or (is_near and is_alone)) and not _SAYS_GUESSES.search(file.name)

    return list(filter(is_candidate, tables))
