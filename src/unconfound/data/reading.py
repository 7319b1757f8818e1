"""From whatever the user passes as X to inputs and examples."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from unconfound.console import note, progress
from unconfound.data.arrays import as_embeddings, as_numpy, is_one_image, is_torch
from unconfound.data.examples import Examples
from unconfound.data.formats import has_image_suffix, starts_like_an_image, suffix_of
from unconfound.data.hints import NO_COLUMN, NO_HINTS, Hints
from unconfound.data.images import Images, Inputs
from unconfound.data.label_arrays import as_text, with_labels
from unconfound.data.labels import NO_LABEL
from unconfound.data.layouts import read_folder
from unconfound.data.listing import Listing, say_what_was_read
from unconfound.data.lists import read_list, read_paths
from unconfound.data.packed import PACKED_SUFFIXES, read_packed, read_packed_images
from unconfound.data.sources import ArrayImages, DatasetImages, FileImages, in_memory, join
from unconfound.data.subjects import with_subjects
from unconfound.data.tables import LIST_SUFFIXES
from unconfound.data.tags import read_tags
from unconfound.data.walk import Survey, find_images, survey
from unconfound.errors import UnconfoundError

_DATA_HINT = "Give a folder of class folders, or a CSV file with the columns path and label."


def read_labelled(
    X: Any, y: Any = None, groups: Any = None, *, subjects: Any = None, hints: Hints = NO_HINTS
) -> Examples:
    """`y`, `groups` and `subjects`, if given, take the place of those that `X` holds."""
    if _is_path(X):
        if y is not None:
            raise UnconfoundError(
                f"The labels come from {X}. Leave out y, or give X as a list of image paths."
            )
        examples = _read_data(Path(X).expanduser(), hints)
    elif isinstance(X, Examples):
        examples = X if y is None else with_labels(X, y, hints.task)
    else:
        _refuse_reading_flags(hints)
        inputs = read_unlabelled(X)
        if y is None and _is_dataset(X):
            y, own_groups = _dataset_labels(X)
            groups = own_groups if groups is None else groups
        unlabelled = Examples(inputs, np.full(len(inputs), ""))
        examples = _with_tags(with_labels(unlabelled, y, hints.task), hints)
    if groups is not None:
        groups = as_text(groups, "groups", len(examples))
        attributes = {**examples.attributes, "group": groups}
        examples = replace(examples, groups=groups, attributes=attributes)
    if subjects is not None:
        examples = replace(examples, subjects=as_text(subjects, "subjects", len(examples)))
    return examples


def read_partly_labelled(given: Any, hints: Hints) -> Examples:
    """Any labelled data, or a list that someone has filled in. Its blank rows are left out."""
    is_list = _is_path(given) and suffix_of(os.fspath(given)) in LIST_SUFFIXES
    if not (is_list and (path := Path(given).expanduser()).is_file()):
        return read_labelled(*(given if isinstance(given, tuple) else [given]), hints=hints)
    listing = read_list(path, hints, partly_labelled=True)
    if not listing.paths:
        raise UnconfoundError(f"{given} has no labels yet. Fill them in, or leave the list out.")
    if listing.task == "labels" and listing.left_out.get(NO_LABEL):
        raise UnconfoundError(
            f"In {given}, a blank row could be an image with no label, or one that nobody has "
            "looked at. Write 'none' for the first kind, and delete the rows of the second."
        )
    skipped = sum(map(len, listing.left_out.values()))
    note(f"Read {len(listing.paths)} label(s) from {given}; {skipped} row(s) have none.")
    return examples_of(listing)


def examples_of(
    listing: Listing, inputs: Inputs | None = None, hints: Hints = NO_HINTS
) -> Examples:
    """The inputs are the listed files, unless they are given."""
    optional = (listing.groups, listing.splits, listing.subjects)
    groups, splits, subjects = (None if cells is None else np.array(cells) for cells in optional)
    names = dict.fromkeys(name for row in listing.rows for name in row.attributes)
    examples = Examples(
        FileImages(listing.paths) if inputs is None else inputs,
        listing.label_array(),
        groups,
        splits,
        subjects,
        attributes={
            n: np.array([row.attributes.get(n, "") for row in listing.rows]) for n in names
        },
        task=listing.task,
        label_names=tuple(listing.label_names),
    )
    return _with_tags(examples, hints)


def _with_tags(examples: Examples, hints: Hints) -> Examples:
    """Adds what the files themselves say: attributes in their tags, and subjects."""
    tags = read_tags(examples.inputs)
    examples = replace(examples, attributes={**tags.acquisition, **examples.attributes})
    if hints.subject_column == NO_COLUMN:
        return replace(examples, subjects=None)
    return with_subjects(examples, tags.patients)


def _refuse_reading_flags(hints: Hints) -> None:
    given = [name for name, value in hints.arguments().items() if value != NO_COLUMN]
    if hints.are_binding and (unused := [name for name in given if name != "task"]):
        raise UnconfoundError(
            f"{unused[0]} says how to read a folder or a list, and the data is neither. "
            "Leave it out."
        )


def read_unlabelled(X: Any) -> Inputs:
    """Missing image files keep their place, for `find_bad` to name."""
    inputs = _read_inputs(X)
    if len(inputs) == 0:
        raise UnconfoundError("The input is empty. Give at least one image or row of embeddings.")
    return inputs


def _read_inputs(X: Any) -> Inputs:
    if isinstance(X, Examples):
        return X.inputs
    if isinstance(X, Images):
        return X
    if _is_path(X) or isinstance(X, Image.Image):
        return _read_items([X])
    if _is_dataset(X):
        return _read_dataset(X)
    if hasattr(X, "toarray"):
        raise UnconfoundError("Sparse input is not supported. Convert it with X.toarray().")
    if hasattr(X, "__array__"):
        return _read_array(as_numpy(X))
    if isinstance(X, Iterable) and not (
        isinstance(X, bytes | Mapping) or is_torch(X, "DataLoader")
    ):
        return _read_items(list(X))
    raise UnconfoundError(
        f"Cannot read images from a {type(X).__name__}. "
        "Give a path, a list of paths or images, an array or a torch Dataset."
    )


def _read_data(path: Path, hints: Hints) -> Examples:
    if not os.path.exists(path):  # noqa: PTH110 (never raises)
        raise UnconfoundError(f"{path} does not exist. {_DATA_HINT}")
    if starts_like_an_image(path):
        raise UnconfoundError(f"{path} is a single image. {_DATA_HINT}")
    found = survey(path, may_be_empty=True) if path.is_dir() else None
    if hints.levels is not None and found is None and hints.are_binding:
        raise UnconfoundError(f"--levels is for folders, and {path} is a file. Leave it out.")
    inputs = None
    if packed := _packed_files(path, found):
        listing, inputs = read_packed(packed, hints)
    elif found is None:
        listing = read_list(path, hints)
    else:
        listing = read_folder(path, found if found.images else survey(path), hints)
    if not listing.rows:
        raise UnconfoundError(f"No image of {path} has a label. Fill them in. {_DATA_HINT}")
    examples = examples_of(listing, inputs, hints)
    say_what_was_read(path, listing, () if examples.subjects is None else examples.subjects)
    if found is not None:
        found.say_what_was_left_out(used=listing.files)
    return examples


def _packed_files(path: Path, found: Survey | None) -> list[Path]:
    """The file itself if it is one, or else the Parquet files of a folder without images."""
    if found is None:
        return [path] if suffix_of(path.name) in PACKED_SUFFIXES else []
    return [] if found.images else [f for f in found.others if suffix_of(f.name) == ".parquet"]


def _read_array(array: np.ndarray) -> Inputs:
    is_one_column = array.ndim > 0 and array.size == len(array) > 0
    if is_one_column and _is_image_or_path(array.flat[0]):
        return _read_items(array.ravel().tolist())
    if is_one_image(array):
        return ArrayImages(array[None])
    return ArrayImages(array) if array.ndim > 2 else as_embeddings(array)


def _read_items(items: list[Any]) -> Inputs:
    if not any(_is_image_or_path(item) for item in items):
        return _read_array(_stacked(items)) if items else FileImages([])
    parts: list[Inputs] = []
    for are_paths, run in groupby(items, key=_is_path):
        if are_paths:
            parts += [_files(Path(item).expanduser(), len(items)) for item in run]
        else:
            parts.append(_read_images(list(run)))
    return join(parts)


def _stacked(rows: list[Any]) -> np.ndarray:
    return as_numpy([as_numpy(row) for row in rows])


def _read_images(images: list[Any]) -> Images:
    if all(hasattr(image, "shape") for image in images):
        arrays = [as_numpy(image) for image in images]
        if len({(array.shape, array.dtype) for array in arrays}) == 1:
            return ArrayImages(np.stack(arrays))  # one range for all, so a dark image stays dark
    return in_memory(images)


def _files(path: Path, among: int) -> Inputs:
    """The images that a file, a folder or a list stands for."""
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        return FileImages(find_images(path))
    if suffix_of(path.name) in PACKED_SUFFIXES:
        return read_packed_images(path)
    if suffix_of(path.name) in LIST_SUFFIXES and not starts_like_an_image(path):
        return FileImages(read_paths(path))
    if among == 1 and not has_image_suffix(path.name) and not os.path.lexists(path):
        raise UnconfoundError(f"{path} does not exist. Give an image, a folder or a list of paths.")
    return FileImages([path])


def _read_dataset(dataset: Any) -> Inputs:
    images = DatasetImages(dataset)
    if len(images) and getattr(images.item(0), "ndim", None) == 1:
        return as_embeddings(_stacked([images.item(index) for index in range(len(images))]))
    if len(images):
        images.traits(0)  # refuse unusable items now, not in the middle of training
    return images


def _dataset_labels(dataset: Any) -> tuple[list[Any], list[Any] | None]:
    # torchvision's own classes list their labels, which saves decoding every image.
    is_stock = type(dataset).__module__.startswith("torchvision.")
    if is_stock and hasattr(dataset, "targets") and not getattr(dataset, "target_transform", None):
        return list(dataset.targets), None
    labels: list[Any] = []
    groups: list[Any] = []
    with progress("Reading labels", len(dataset)) as advance:
        for index in range(len(dataset)):
            item = dataset[index]
            if not isinstance(item, tuple | list) or len(item) not in (2, 3):
                raise UnconfoundError(
                    f"Item {index} of the Dataset has no label. "
                    "Return (image, label) or (image, label, group), or pass y."
                )
            labels.append(item[1])
            groups.extend(item[2:])
            advance(1)
    return labels, groups or None


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_image_or_path(item: Any) -> bool:
    return _is_path(item) or isinstance(item, Image.Image) or getattr(item, "ndim", 0) > 1


def _is_dataset(X: Any) -> bool:
    """A torch Dataset, or a plain list of (image, label)."""
    if isinstance(X, list) and X and isinstance(X[0], tuple) and X[0]:
        return _is_image_or_path(X[0][0])
    return is_torch(X, "Dataset")
