"""Class numbers, and the parts of the data that train, validate and test."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from unconfound.console import note
from unconfound.data.decoding import UnreadableImage
from unconfound.data.examples import Examples
from unconfound.data.images import Images, Size
from unconfound.data.names import NO_GROUP, natural_key, some_of, whole_number
from unconfound.errors import UnconfoundError

_HEADERS_SAMPLED = 200


def class_names(labels: Iterable[str]) -> list[str]:
    """The distinct labels in natural order: 2 comes before 10, and 007 stays 007."""
    return sorted((str(label) for label in set(labels)), key=natural_key)


def encode(labels: Sequence[str] | np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Each label's position in `classes`. `1.0` finds the class `1`, and the other way round."""
    numbers = {name: number for number, name in enumerate(classes)}
    by_value = {whole_number(str(name)): number for name, number in numbers.items()}
    for name in map(str, set(labels) - numbers.keys()):
        if whole_number(name) in by_value:
            numbers[name] = by_value[whole_number(name)]
    if unknown := [repr(name) for name in class_names(labels) if name not in numbers]:
        raise UnconfoundError(
            f"These labels are not among the model's classes: {some_of(unknown, 50)}. "
            f"It knows {some_of([repr(str(name)) for name in classes], 20)}. "
            "Rename or remove those images, or train with examples of them."
        )
    return np.array([numbers[str(label)] for label in labels], dtype=np.int64)


def evaluation_part(examples: Examples) -> Examples:
    """The test split if there is one, or else the val split, or else everything."""
    if examples.splits is None:
        return examples
    for split in ("test", "val"):
        if part := split_part(examples, split):
            note(f"Evaluating on the {split} split: {len(part)} of {len(examples)} images.")
            return part
    note(f"There is no test or val split: evaluating on all {len(examples)} images.")
    return examples


def typical_size(images: Images) -> Size:
    """The median height and width, from the headers of images spread evenly over the data."""
    count = min(len(images), _HEADERS_SAMPLED)
    sizes = []
    for index in np.linspace(0, len(images) - 1, count).round().astype(int):
        with suppress(UnreadableImage):
            traits = images.traits(int(index))
            sizes.append((traits.height, traits.width))
    if not sizes:
        raise UnconfoundError("None of the images can be read. Check the files and their paths.")
    height, width = np.quantile(sizes, 0.5, axis=0, method="lower")
    return int(height), int(width)


def split_part(examples: Examples, split: str) -> Examples | None:
    """The rows of one split, or None if it has none. Data without splits serves as any."""
    if examples.splits is None:
        return examples
    part = examples.subset(np.flatnonzero(examples.splits == split))
    has_groups = part.groups is not None and (part.groups != NO_GROUP).any()
    return replace(part, groups=part.groups if has_groups else None, splits=None) or None
