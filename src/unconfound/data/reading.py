"""From whatever the user passes as X to inputs and examples."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from unconfound.console import progress
from unconfound.data.arrays import as_embeddings, as_numpy, is_one_image, is_torch
from unconfound.data.examples import Examples
from unconfound.data.formats import has_image_suffix, starts_like_an_image, suffix_of
from unconfound.data.hints import NO_HINTS, Hints
from unconfound.data.images import Images, Inputs
from unconfound.data.layouts import read_layout
from unconfound.data.limits import LONGEST_NAME
from unconfound.data.listing import Listing
from unconfound.data.lists import read_paths
from unconfound.data.names import NO_GROUP, composed
from unconfound.data.sources import ArrayImages, DatasetImages, FileImages, in_memory, join
from unconfound.data.tables import LIST_SUFFIXES
from unconfound.data.walk import find_images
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
        X = _read_data(Path(X).expanduser(), hints)
    elif hints.are_binding and (given := replace(hints, task=None).arguments()):
        raise UnconfoundError(
            f"{next(iter(given))} says how to read a folder or a list, and the data is neither. "
            "Leave it out."
        )
    if isinstance(X, Examples):
        examples = X if y is None else replace(X, labels=_as_text(y, "labels", len(X)))
    else:
        inputs = read_unlabelled(X)
        if y is None and _is_dataset(X):
            y, own_groups = _dataset_labels(X)
            groups = own_groups if groups is None else groups
        if y is None:
            raise UnconfoundError(
                "This requires y to be passed, but the target y is None. Give a label for each row."
            )
        examples = Examples(
            inputs, _as_text(y, "labels", len(inputs)), task=hints.task or "classes"
        )
    if groups is not None:
        groups = _as_text(groups, "groups", len(examples))
        attributes = {**examples.attributes, "group": groups}
        examples = replace(examples, groups=groups, attributes=attributes)
    if subjects is not None:
        examples = replace(examples, subjects=_as_text(subjects, "subjects", len(examples)))
    return examples


def examples_of(listing: Listing) -> Examples:
    optional = (listing.groups, listing.splits, listing.subjects)
    columns = [None if column is None else np.array(column) for column in optional]
    examples = Examples(FileImages(listing.paths), np.array(listing.labels), *columns)
    attributes = {name: np.array(column) for name, column in listing.attributes.items()}
    if examples.groups is not None and not attributes:
        attributes["domain"] = np.where(examples.groups == NO_GROUP, "", examples.groups)
    return replace(examples, attributes=attributes)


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
    return examples_of(read_layout(path, hints))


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
            paths = [Path(item).expanduser() for item in run]
            parts.append(FileImages([file for path in paths for file in _files(path, len(items))]))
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


def _files(path: Path, among: int) -> list[Path]:
    """The images that a file, a folder or a list stands for."""
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        return find_images(path)
    if suffix_of(path.name) in LIST_SUFFIXES and not starts_like_an_image(path):
        return read_paths(path)
    if among == 1 and not has_image_suffix(path.name) and not os.path.lexists(path):
        raise UnconfoundError(f"{path} does not exist. Give an image, a folder or a list of paths.")
    return [path]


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


def _as_text(values: Any, what: str, count: int) -> np.ndarray:
    if isinstance(values, list | tuple):  # as objects, or NaN among text would turn into "nan"
        plain = [value.tolist() if is_torch(value) else value for value in values]
        array = np.array(plain, dtype=object)
    else:
        array = as_numpy(values)
    if array.shape not in ((count,), (count, 1)):
        raise UnconfoundError(
            f"There are {count} inputs, but the {what} have the shape {array.shape}. "
            "Give one name or number for each input."
        )
    texts = []
    for row, value in enumerate(array.ravel()):
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        if not text or (not isinstance(value, str) and text in ("None", "nan", "<NA>", "NaT")):
            raise UnconfoundError(
                f"The {what} are empty or NaN in row {row}. Fill that in, or remove the row."
            )
        if len(text) > LONGEST_NAME:
            raise UnconfoundError(
                f"Row {row} of the {what} has more than {LONGEST_NAME} characters. Shorten it."
            )
        texts.append(composed(text))
    return np.array(texts)


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_image_or_path(item: Any) -> bool:
    return _is_path(item) or isinstance(item, Image.Image) or getattr(item, "ndim", 0) > 1


def _is_dataset(X: Any) -> bool:
    """A torch Dataset, or a plain list of (image, label)."""
    if isinstance(X, list) and X and isinstance(X[0], tuple) and X[0]:
        return _is_image_or_path(X[0][0])
    return is_torch(X, "Dataset")
