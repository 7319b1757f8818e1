"""A model's answers, matched with the images of the data."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unconfound.console import note, warn
from unconfound.data.examples import Examples
from unconfound.data.hints import Hints
from unconfound.data.images import Images
from unconfound.data.leaks import leaked_rows
from unconfound.data.lists import read_list
from unconfound.data.names import composed, some_of, split_named, whole_number
from unconfound.data.numbers import parse_numbers
from unconfound.data.sources import FileImages
from unconfound.errors import UnconfoundError


@dataclass(frozen=True)
class GivenPredictions:
    rows: np.ndarray  # of the examples
    labels: np.ndarray  # as text
    right: np.ndarray
    doubt: np.ndarray  # from 0 to 1: what the model gave to wrong classes, as far as it is known

    @classmethod
    def of(
        cls,
        examples: Examples,
        rows: np.ndarray,
        labels: Sequence[str],
        confidences: Sequence[float | None] | None = None,
    ) -> "GivenPredictions":
        said = np.array([whole_number(composed(label)) for label in labels])
        right = said == np.array([whole_number(label) for label in examples.labels[rows]])
        sure = np.array([1 if c is None else c for c in confidences or [None] * len(rows)], float)
        # A wrong answer got at least as much as the right one.
        doubt = np.where(right, 1 - sure, np.maximum(sure, 1 - sure))
        return cls(rows, np.array(labels), right, doubt)


def read_predictions(predictions: Any, examples: Examples, images: Images) -> GivenPredictions:
    """From a list, the result of `predict`, or one label for each example."""
    if examples.task != "classes":
        raise UnconfoundError(
            "Weak slices are looked for in the answers for classes. Leave out --predictions, and "
            "use evaluate --by to see where a model of a number or of several labels is weak."
        )
    confidences: Sequence[float | None] | None = None
    if isinstance(predictions, str | os.PathLike):
        paths, labels, confidences = _read(Path(predictions).expanduser())
        places = _matched(paths, images)
    elif hasattr(predictions, "confidences"):
        labels, confidences = predictions.labels, predictions.confidences
        places = _matched(list(map(Path, predictions.paths)), images)
    elif np.shape(predictions) == (len(examples),):
        labels = [str(label) for label in np.asarray(predictions).tolist()]
        places = {row: row for row in range(len(examples))}
    else:
        raise UnconfoundError(
            f"The predictions must be a list as predict writes it, or {len(examples):,} labels "
            "in the order of the images."
        )
    rows = _held_out(np.array(sorted(places)), examples)
    labels = [labels[places[row]] for row in rows]
    _check_classes(labels, examples)
    confidences = None if confidences is None else [confidences[places[row]] for row in rows]
    return GivenPredictions.of(examples, rows, labels, confidences)


def _read(file: Path) -> tuple[list[Path], list[str], list[float | None] | None]:
    try:
        # With no tree to search, a predicted class cannot decide between files of one name.
        listing = read_list(file, Hints(task="classes"), partly_labelled=True, tree={})
    except UnconfoundError as error:
        raise UnconfoundError(
            f"{error} (The predictions need the columns path and label, and may have confidence. "
            "The options on how to read a list apply to DATA only.)"
        ) from error
    if not listing.paths:
        raise UnconfoundError(f"{file} holds no answers. Fill in its label column.")
    # A cell may hold no probability, such as one emptied when its label was mended.
    cells = [row.attributes.get("confidence", "").replace(",", ".") for row in listing.rows]
    values = {cell: value for cell, value in parse_numbers(cells).items() if 0 <= value <= 1}
    return listing.paths, listing.labels, [values.get(cell) for cell in cells] if values else None


def _matched(paths: list[Path], images: Images) -> dict[int, int]:
    """For each row that has an answer, the place of that answer among `paths`.

    A file that is here matches itself or a copy. One that is not is known by its path's end.
    """
    own = [Path(images.name(row)) for row in range(len(images))]
    found = dict(zip(map(os.path.realpath, paths), range(len(paths)), strict=True))
    places = {row: found[p] for row, p in enumerate(map(os.path.realpath, own)) if p in found}
    rest = sorted(set(found.values()) - set(places.values()))
    unanswered = [row for row in range(len(images)) if row not in places]

    if here := [place for place in rest if os.path.isfile(paths[place])]:  # noqa: PTH113
        others = FileImages(paths, images.decoding)
        by_content = {others.digest(place): place for place in here}
        digests = ((row, images.digest(row)) for row in unanswered)
        places |= {row: by_content[digest] for row, digest in digests if digest in by_content}
    absent = {place: paths[place] for place in sorted(set(rest) - set(here))}
    places = _by_endings(absent, own) | places

    if not places:
        raise UnconfoundError(
            f"None of the predictions is for an image of the data. They begin with {paths[0]}, "
            f"and the data with {own[0]}. Run the model on these images."
        )
    if spare := sorted(set(found.values()) - set(places.values())):
        note(f"{len(spare):,} prediction(s) are not for the data, such as {paths[spare[0]]}.")
    if len(places) < len(images):
        note(f"{len(places):,} of the {len(images):,} images have a prediction.")
    return places


def _by_endings(paths: dict[int, Path], own: list[Path]) -> dict[int, int]:
    backwards = [tuple(map(composed, reversed(path.absolute().parts))) for path in own]
    endings = defaultdict(list)
    for row, (name, *folders) in enumerate(backwards if paths else ()):
        for first in {name, Path(name).stem}:
            for depth in range(len(folders) + 1):
                endings[first, *folders[:depth]].append(row)

    claims = defaultdict(list)
    for place, path in paths.items():
        parts, depth = tuple(map(composed, reversed(path.parts))), 0
        while depth < len(parts) and parts[: depth + 1] in endings:
            depth += 1
        rows = [
            row
            for row in endings.get(parts[:depth], ())
            if not _in_other_splits(parts[depth:], backwards[row][depth:])
        ]
        if len(rows) > 1:
            raise UnconfoundError(
                f"The prediction for {Path(*parts[:depth][::-1])} could be for {own[rows[0]]} or "
                f"{own[rows[1]]}. Write the paths with their folders."
            )
        for row in rows:
            claims[row].append((depth, place))

    places = {}
    for row, rivals in claims.items():
        (depth, places[row]), *others = sorted(rivals, reverse=True)
        if others and others[0][0] == depth:
            raise UnconfoundError(
                f"The predictions for {paths[places[row]]} and {paths[others[0][1]]} could both be "
                f"for {own[row]}. Remove one, or write the paths as they are here."
            )
    return places


def _in_other_splits(first: Sequence[str], second: Sequence[str]) -> bool:
    """train/cat/1.jpg is not test/cat/1.jpg. Both paths run backwards from where they part."""
    splits = {split_named(parts[0]) if parts else None for parts in (first, second)}
    return len(splits - {None}) == 2


def _held_out(rows: np.ndarray, examples: Examples) -> np.ndarray:
    if examples.splits is None:
        return rows
    trained = ((examples.splits == "train") | leaked_rows(examples))[rows]
    if trained.all():
        raise UnconfoundError(
            "All the predictions are for the train split, or for its copies and subjects, where a "
            "model hides its weaknesses. Run the model on the val or test split, and give those."
        )
    if trained.any():
        note(
            f"Leaving out the {trained.sum():,} predictions for the train split, "
            "its copies and its subjects."
        )
    return rows[~trained]


def _check_classes(labels: list[str], examples: Examples) -> None:
    classes = sorted(set(examples.labels.tolist()))
    known = set(map(whole_number, classes))
    unknown = sorted({name for name in labels if whole_number(composed(name)) not in known})
    if len(unknown) == len(set(labels)):
        raise UnconfoundError(
            f"The predictions have the classes {some_of(unknown)}, and the data has "
            f"{some_of(classes)}. Give both the same names."
        )
    if unknown:
        warn(f"The data has no class {some_of(unknown)}, so those predictions count as wrong.")
