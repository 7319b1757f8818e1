"""Labels, groups and subjects that are given in Python, with one entry for each input."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unconfound.data.arrays import as_numpy, is_torch
from unconfound.data.examples import Examples
from unconfound.data.labels import with_task
from unconfound.data.limits import LONGEST_NAME
from unconfound.data.listing import Listing, ListingRow
from unconfound.data.names import composed
from unconfound.errors import UnconfoundError


def with_labels(examples: Examples, y: Any, task: str | None) -> Examples:
    """Without a task, a matrix holds several labels, and anything else classes."""
    if y is None:
        raise UnconfoundError(
            "This requires y to be passed, but the target y is None. Give a label for each row."
        )
    values = _as_array(y.toarray() if hasattr(y, "toarray") else y)
    is_matrix = values.ndim == 2 and values.shape[1] > 1 and len(values) == len(examples)
    task = task or ("labels" if is_matrix else "classes")
    names = tuple(map(str, getattr(y, "columns", ())))
    if task == "classes":
        labels, names = as_text(values, "labels", len(examples)), ()
    elif task == "number":
        labels = _as_numbers(as_text(values, "labels", len(examples)))
        names = names or (str(getattr(y, "name", None) or "value"),)
    elif values.ndim == 2 and not any(isinstance(value, str) for value in values.flat):
        labels = _as_ticks(values, len(examples))
        names = names or tuple(map(str, range(values.shape[1])))
    else:
        labels, names = _from_names(values.tolist(), len(examples))
    return replace(examples, labels=labels, task=task, label_names=names)


def as_text(values: Any, what: str, count: int) -> np.ndarray:
    array = _as_array(values)
    if array.shape not in ((count,), (count, 1)):
        raise _wrong_shape(what, count, array.shape)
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


def _as_array(values: Any) -> np.ndarray:
    if isinstance(values, list | tuple):  # as objects, or NaN among text would turn into "nan"
        return np.array([v.tolist() if is_torch(v) else v for v in values], dtype=object)
    return as_numpy(values)


def _as_numbers(texts: np.ndarray) -> np.ndarray:
    try:
        return texts.astype(np.float64)
    except ValueError as error:
        raise UnconfoundError(f"The labels must be numbers: {error}.") from error


def _as_ticks(values: np.ndarray, count: int) -> np.ndarray:
    if len(values) != count:
        raise _wrong_shape("labels", count, values.shape)
    texts = values.astype(str)
    is_on, is_off = np.isin(texts, ("1", "1.0", "True")), np.isin(texts, ("0", "0.0", "False"))
    if (wrong := ~(is_on | is_off | np.isin(texts, ("nan", "None", "<NA>")))).any():
        raise UnconfoundError(
            f"A matrix of labels holds 0, 1, and NaN for unknown, but this one has "
            f"{texts[wrong][0]}. For classes or a number, give one column."
        )
    return np.where(is_on | is_off, is_on, np.nan).astype(np.float32)


def _from_names(cells: list[Any], count: int) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each entry is a collection of names, or text as a list's cell holds it."""
    if len(cells) != count:
        raise _wrong_shape("labels", count, (len(cells),))
    texts = [
        "".join(f"{name};" for name in cell) if isinstance(cell, list | tuple | set) else str(cell)
        for cell in cells
    ]
    rows = [ListingRow(Path(str(number)), composed(text)) for number, text in enumerate(texts)]
    listing = with_task(Listing(rows, "y"), "labels")
    return listing.label_array(), tuple(listing.label_names)


def _wrong_shape(what: str, count: int, shape: tuple[int, ...]) -> UnconfoundError:
    return UnconfoundError(
        f"There are {count} inputs, but the {what} have the shape {shape}. "
        "Give one name or number for each input."
    )
