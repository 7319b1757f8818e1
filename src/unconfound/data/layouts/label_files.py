"""Label files in or beside the image folders, as Hugging Face, Roboflow and Kaggle write them."""

import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from unconfound.data.columns import NoSuchColumn, same_partition
from unconfound.data.formats import suffix_of
from unconfound.data.layouts.source import Source
from unconfound.data.listing import Listing
from unconfound.data.lists import read_list, read_subjects
from unconfound.data.names import NO_GROUP, some_of, split_mentioned, splits_among, whole_number
from unconfound.data.tables import LIST_SUFFIXES
from unconfound.data.walk import Survey
from unconfound.errors import UnconfoundError

_SAYS_LABELS = re.compile(r"metadata|label|classes|ground.?truth", re.IGNORECASE)
_SAYS_GUESSES = re.compile(r"submission|predict", re.IGNORECASE)
_MOST_TABLES_IN_A_FOLDER = 20  # more are annotations, one for each image
_DEEPEST_UNNAMED = 2


def read(source: Source) -> Listing | None:
    found, root = source.found, source.path
    if found is None or source.hints.levels or not (files := _candidates(found, root)):
        return None
    images = {_plain(image): image for paths in found.images.values() for image in paths}
    folder_splits = _folder_splits(found, root)
    lists: list[Listing] = []
    faults: list[UnconfoundError] = []
    for file in files:
        split = split_mentioned(file.stem) or folder_splits.get(file.parent)
        is_named = split or _SAYS_LABELS.search(file.name)
        try:
            listing = read_list(file, source.hints, partly_labelled=True, tree=found.images)
        except NoSuchColumn as fault:
            if split != "test" and (is_named or suffix_of(file.name) == ".csv"):
                faults.append(fault)
            continue
        except UnconfoundError as fault:
            if is_named:
                raise
            faults.insert(0, fault)
            continue
        own_paths = [images.get(_plain(path)) for path in listing.paths]
        if any(own_paths) and listing.confidences is None:  # `predict` writes only guesses
            paths = [own or path for own, path in zip(own_paths, listing.paths, strict=True)]
            lists.append(_with_splits(replace(listing, paths=paths), split, folder_splits))
    if not lists:
        if faults:
            raise faults[0]
        return None
    least = min(listing.doubt for listing in lists)
    listing = _merged([listing for listing in lists if listing.doubt == least], root)
    said = {*listing.paths, *(path for paths in listing.left_out.values() for path in paths)}
    unlisted = [image for image in images.values() if image not in said]
    return replace(
        listing,
        left_out=listing.left_out | {"that no label file names": unlisted},
        warnings=listing.warnings + [f"Not used: {fault}" for fault in faults[:3]],
    )


def with_subjects(listing: Listing, source: Source) -> Listing:
    """Where the folders give the labels, a table beside them may still name the subjects."""
    if source.found is None or listing.label_files:
        return listing
    known: dict[str, str] = {}
    files = []
    for file in _candidates(source.found, source.path):
        with suppress(UnconfoundError):  # it is then named among the files that were left out
            if subjects := read_subjects(file, source.hints, source.found.images):
                known |= {_plain(path): subject for path, subject in subjects.items()}
                files.append(file)
    column = [known.get(_plain(path), "") for path in listing.paths] if known else []
    if not any(column) or same_partition(column, listing.labels):
        return listing
    notes = [*listing.notes, f"The subjects are from {some_of(files, 3)}."]
    return replace(listing, subjects=column, label_files=files, notes=notes)


def _plain(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (`resolve` would make one image of two links)


def _candidates(found: Survey, root: Path) -> list[Path]:
    tables = [file for file in found.others if suffix_of(file.name) in LIST_SUFFIXES]
    crowd = Counter(file.parent for file in tables)

    def is_candidate(file: Path) -> bool:
        if _SAYS_GUESSES.search(file.name) or file.name.startswith("~$"):
            return False
        if file.stem.lower() in ("metadata", "_classes", "labels"):
            return True
        depth = len(file.parts) - len(root.parts) - 1
        if depth > _DEEPEST_UNNAMED or crowd[file.parent] > _MOST_TABLES_IN_A_FOLDER:
            return False
        is_named = _SAYS_LABELS.search(file.name) or split_mentioned(file.stem)
        return bool(is_named or depth == 0 or suffix_of(file.name) not in (".txt", ".json"))

    return [file for file in tables if is_candidate(file)]


def _folder_splits(found: Survey, root: Path) -> dict[Path, str]:
    """The split of each folder that lies in one."""
    folders = {names[:end] for names in found.images for end in range(1, len(names) + 1)}
    siblings: dict[tuple[str, ...], list[str]] = {}
    for names in sorted(folders):
        siblings.setdefault(names[:-1], []).append(names[-1])
    splits: dict[tuple[str, ...], str] = {}
    for parent, children in siblings.items():
        own = splits_among(children)
        if len(set(own.values())) < 2 and len(children) > len(own) + 1:
            own = {}  # a class called train
        for child in children:
            if split := splits.get(parent) or own.get(child):
                splits[*parent, child] = split
    return {root.joinpath(*names): split for names, split in splits.items()}


def _with_splits(listing: Listing, split: str | None, folder_splits: dict[Path, str]) -> Listing:
    """A split column counts first, then the file's name and place, then each image's folder."""
    if listing.splits:
        return listing
    splits = [split or folder_splits.get(path.parent, "") for path in listing.paths]
    return replace(listing, splits=splits)


def _merged(lists: list[Listing], root: Path) -> Listing:
    """Files may repeat each other, as `all.csv` does beside `train.csv`, but must agree."""
    first: dict[Path, tuple[str, Path]] = {}
    rows: dict[Path, dict[str, tuple[str, str, str]]] = {}
    recorded: dict[str, dict[Path, str]] = {}
    for listing in lists:
        for name, column in listing.attributes.items():
            recorded.setdefault(name, {}).update(zip(listing.paths, column, strict=True))
        (file,) = listing.label_files
        for row, (path, label) in enumerate(zip(listing.paths, listing.labels, strict=True)):
            earlier, where = first.setdefault(path, (label, file))
            if whole_number(earlier) != whole_number(label):
                raise UnconfoundError(
                    f"{path} is '{earlier}' in {where}, but '{label}' in {file}. "
                    f"Give the list that you mean in place of {root}."
                )
            group = listing.groups[row] if listing.groups else NO_GROUP
            subject = listing.subjects[row] if listing.subjects else ""
            split = listing.splits[row] if listing.splits else ""
            rows.setdefault(path, {}).setdefault(split, (label, group, subject))
    flat = [
        (path, *cells, split or "train")
        for path, by_split in rows.items()
        for split, cells in by_split.items()
        if split or len(by_split) == 1
    ]
    paths, labels, groups, subjects, splits = (list(column) for column in zip(*flat, strict=True))
    files = [file for listing in lists for file in listing.label_files]
    left_out: dict[str, list[Path]] = {}
    for listing in lists:
        for reason, images in listing.left_out.items():
            left_out.setdefault(reason, []).extend(image for image in images if image not in rows)
    names = some_of([file.relative_to(root) for file in files], 4)
    return Listing(
        paths,
        labels,
        groups if set(groups) != {NO_GROUP} else None,
        splits if any(split for by_split in rows.values() for split in by_split) else None,
        subjects if any(subjects) else None,
        attributes={name: [own.get(path, "") for path in paths] for name, own in recorded.items()},
        layout=f"images labelled by {names}, {'each ' * (len(files) > 1)}{lists[0].layout}",
        doubt=lists[0].doubt,
        label_files=files,
        left_out=left_out,
        notes=list(dict.fromkeys(note for listing in lists for note in listing.notes)),
        warnings=[warning for listing in lists for warning in listing.warnings],
    )
