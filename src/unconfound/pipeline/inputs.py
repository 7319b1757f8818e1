"""Reading and checking everything that a fit will use, before any of it is trained on."""

import hashlib
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unconfound.console import note
from unconfound.data.checking import readable, without_bad
from unconfound.data.clusters import cluster_numbers, copy_numbers
from unconfound.data.examples import Examples, join_examples
from unconfound.data.file_changes import Watch
from unconfound.data.hints import Hints
from unconfound.data.images import Images, Inputs, decoded_with
from unconfound.data.intensity_stats import learn_decoding
from unconfound.data.labels import check_not_counts
from unconfound.data.leaks import (
    leak_sentence,
    leaked_rows,
    say_what_stays_together,
    with_groups_as_subjects,
)
from unconfound.data.masks.render import read_masks
from unconfound.data.names import composed
from unconfound.data.reading import (
    read_labelled,
    read_partly_labelled,
    read_unlabelled,
)
from unconfound.data.sources import ArrayImages, join
from unconfound.data.splits import split_part
from unconfound.errors import UnconfoundError
from unconfound.pipeline.config import Config
from unconfound.pipeline.settings import FitSettings
from unconfound.pipeline.thresholds import aims_of, check_aims, share_to_hold_out
from unconfound.settings import resolve
from unconfound.stats.folds import held_out_rows
from unconfound.targets import TASKS, Target, task_of

MOST_HELD_OUT = 5000  # More would add little to the estimate, and take images from training.


@dataclass(frozen=True)
class Fold:
    """Rows of the labelled examples."""

    name: str
    train: Tensor
    val: Tensor


@dataclass(frozen=True)
class FitData:
    examples: Examples  # the training and the validation rows
    task: Target
    fold: Fold
    validation_was_given: bool
    target: Inputs | None
    target_labels: Examples | None = None  # a few labelled images from where the model will run
    label_values: list[int | float | str] | None = None  # the classes, as they were given

    @property
    def classes(self) -> list[str]:
        return list(self.task.names)

    @cached_property
    def label(self) -> Tensor:
        """y, as the task encodes it."""
        return torch.from_numpy(self.task.encode(self.examples.labels))

    @cached_property
    def strata(self) -> Tensor:
        """Each row's class, its number's quantile or its rarest label."""
        return torch.from_numpy(self.task.strata(self.label.numpy()))

    @cached_property
    def clusters(self) -> np.ndarray:
        """A number for each row, shared by copies and by one subject's images."""
        return cluster_numbers(self.examples)

    @property
    def images(self) -> Images:
        if not isinstance(self.examples.inputs, Images):
            raise UnconfoundError(
                "Cues are measured on pixels, so ignore and adjust need images, "
                "not embeddings. Leave them out, or give the images."
            )
        return self.examples.inputs

    @property
    def has_images(self) -> bool:
        return isinstance(self.examples.inputs, Images)

    @cached_property
    def masks(self) -> Images | None:
        return None if self.examples.masks is None else ArrayImages(self.examples.masks)

    def cells(self, rows: Tensor) -> Tensor | None:
        """Each row's class x group cell, numbered among those that occur in `rows`."""
        if self.examples.groups is None:
            return None
        _, groups = np.unique(self.examples.groups[rows.numpy()], return_inverse=True)
        pairs = torch.from_numpy(groups) * (self.strata.max() + 1) + self.strata[rows]
        return pairs.unique(return_inverse=True)[1]

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.classes, self.fold.val.tolist())).encode())
        for names in (self.examples.labels, self.examples.groups, self.examples.subjects):
            digest.update(repr(None if names is None else names.tolist()).encode())
        parts = [self.examples.inputs, self.target, self.examples.masks]
        if self.target_labels is not None:
            digest.update(repr(self.target_labels.labels.tolist()).encode())
            parts.append(self.target_labels.inputs)
        for inputs in parts:
            digest.update(b"next")
            if isinstance(inputs, Images):
                digest.update(inputs.fingerprint().encode())
            elif inputs is not None:
                digest.update(inputs.tobytes())
        return digest.hexdigest()


def read_data(
    X: Any,
    y: Any,
    config: Config,
    *,
    groups: Any = None,
    subjects: Any = None,
    val: Any = None,
    target: Any = None,
    target_labels: Any = None,
    tasks: Collection[str] = TASKS,
) -> FitData:
    """`val` and `target_labels` are anything that carries its own labels, or a pair (X, y)."""
    skip_bad = config.skip_bad
    settings = resolve(FitSettings, "features", config.settings)
    everything = read_labelled(X, y, groups, subjects=subjects, hints=config.reading)
    training = _read_training(everything, X, config.reading)
    if training.task not in tasks:
        raise UnconfoundError(
            f"The labels were read as the task '{training.task}'. For a number use Regressor, and "
            "else Classifier, with task='classes' if the labels only look like numbers."
        )
    hints = replace(config.reading, task=training.task).where_they_fit()
    validation = _read_validation(everything, val, hints)
    unlabelled = None if target is None else read_unlabelled(target)
    few = None if target_labels is None else read_target_labels(target_labels, hints)
    _check_same_kind(training.inputs, validation and validation.inputs, "validation")
    _check_same_kind(training.inputs, unlabelled, "target")
    _check_same_kind(training.inputs, few and few.inputs, "labelled target")
    decoding, watch = learn_decoding(training.inputs, settings.bands, settings.slice), Watch()

    def decoded(part: Examples) -> Examples:
        return replace(part, inputs=decoded_with(part.inputs, decoding))

    few = few and without_bad(decoded(few), skip_bad)
    unlabelled = None if unlabelled is None else decoded_with(unlabelled, decoding)
    training, validation, unlabelled = _readable(
        decoded(training), validation and decoded(validation), unlabelled, skip_bad
    )
    task = task_of(training)
    if config.masks and training.masks is None:
        masks = read_masks(Path(config.masks).expanduser(), training.inputs)
        training = replace(training, masks=masks)

    def ready(part: Examples) -> Examples:
        return replace(task.aligned(part), inputs=watch.over(part.inputs))

    training, validation = ready(training), validation and ready(validation)
    few, unlabelled = few and ready(few), None if unlabelled is None else watch.over(unlabelled)
    examples, is_pinned = _without_leaks(training, validation, few)
    is_val = np.arange(len(examples)) >= len(training)
    aims = aims_of(config)
    encoded, clusters = task.encode(examples.labels), cluster_numbers(examples)
    if not (was_given := bool(is_val.any())):
        fraction = min(settings.val_fraction, MOST_HELD_OUT / len(training))
        if "val_fraction" not in config.settings:
            fraction = max(fraction, share_to_hold_out(aims, task, encoded, clusters))
        is_val = held_out_rows(examples.labels, clusters, fraction, config.seed, examples.groups)
        is_val &= ~is_pinned
        say_what_stays_together(examples, is_val)
    check_aims(aims, task, encoded[is_val], clusters[is_val])
    examples = replace(examples, splits=np.where(is_val, "val", "train"))
    fold = Fold("main", *(torch.from_numpy(np.flatnonzero(mask)) for mask in (~is_val, is_val)))
    values = _label_values(y, task.names) if task.name == "classes" else None
    return FitData(examples, task, fold, was_given, unlabelled, few, values)


def _label_values(y: Any, classes: Sequence[str]) -> list[int | float | str] | None:
    """Each class's label as it was given, where that is not simply its name."""
    given = {} if y is None else {composed(str(label)): label for label in np.unique(y).tolist()}
    values: list[Any] = [given.get(name) for name in classes]
    are_plain = all(isinstance(value, int | float | str) for value in values)
    return values if are_plain and values != list(classes) else None


def _read_training(everything: Examples, X: Any, hints: Hints) -> Examples:
    training = split_part(everything, "train")
    if training is None:
        raise UnconfoundError(
            "The data has no training split. Add one called train, or give the folder of the "
            "split that you want to train on."
        )
    is_list = isinstance(X, str | os.PathLike) and not os.path.isdir(X)  # noqa: PTH112 (never raises)
    if is_list and training.task == "classes" and hints.task is None:
        check_not_counts(training.labels.tolist(), X)
    return training if hints.subject_column else with_groups_as_subjects(training)


def _read_validation(everything: Examples, val: Any, hints: Hints) -> Examples | None:
    if val is None:
        return None if everything.splits is None else split_part(everything, "val")
    given = read_labelled(*(val if isinstance(val, tuple) else [val]), hints=hints)
    validation = split_part(given, "val")
    if validation is None:
        raise UnconfoundError(
            "The validation data has splits, but none called val. "
            "Give the folder or list of the images that you want to validate on."
        )
    return validation


def read_target_labels(given: Any, hints: Hints) -> Examples:
    examples = read_partly_labelled(given, hints)
    if (part := split_part(examples, "train")) is None:
        raise UnconfoundError(
            "The target labels have splits, but none called train. "
            "Give the folder or list of the images that you want to learn from."
        )
    return part


def _check_same_kind(training: Inputs, other: Any, name: str) -> None:
    def kind(inputs: Inputs) -> str:
        return "images" if isinstance(inputs, Images) else f"embeddings of length {inputs.shape[1]}"

    if other is not None and kind(other) != kind(training):
        raise UnconfoundError(
            f"The training data is {kind(training)}, but the {name} data is {kind(other)}. "
            "Give both in the same form."
        )


def _readable(
    training: Examples, validation: Examples | None, target: Inputs | None, skip_bad: bool
) -> tuple[Examples, Examples | None, Inputs | None]:
    if skip_bad:
        return (
            without_bad(training, skip_bad),
            None if validation is None else without_bad(validation, skip_bad),
            None if target is None else readable(target, skip_bad),
        )
    # One check of all three, so that one error names every bad file.
    parts = (training.inputs, None if validation is None else validation.inputs, target)
    if isinstance(training.inputs, Images):
        readable(join([part for part in parts if part is not None]), skip_bad)
    return training, validation, target


def _without_leaks(
    training: Examples, validation: Examples | None, few: Examples | None
) -> tuple[Examples, np.ndarray]:
    """The training rows, then the validation rows that repeat nothing learnt, their copies known.

    The mask is of the rows that repeat one of the `few` labelled target images.
    """
    parts = [part for part in (training, validation, few) if part]
    whole = join_examples(parts)
    rows, used = np.arange(len(whole)), len(whole) - len(few or ())
    is_val = (rows >= len(training)) & (rows < used)
    whole = replace(
        whole, splits=np.where(is_val, "val", "train"), copies=copy_numbers([whole.inputs])
    )
    if (is_leaked := leaked_rows(whole)).any():
        note(leak_sentence(is_leaked.sum(), is_val.sum(), "validation"))
    clusters, kept = cluster_numbers(whole), np.flatnonzero(~is_leaked[:used])
    examples = whole if len(kept) == len(whole) else whole.subset(kept)
    return examples, np.isin(clusters[kept], clusters[used:])
