"""Keeping a split from testing a model on what it was trained on."""

from dataclasses import replace

import numpy as np

from unconfound.console import note, warn
from unconfound.data.checking import find_bad
from unconfound.data.clusters import cluster_numbers, copy_numbers
from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.data.subjects import are_like_subjects


def leaked_rows(examples: Examples) -> np.ndarray:
    """A mask of the validation and test rows that repeat a training image or subject."""
    if examples.splits is None:
        return np.zeros(len(examples), bool)
    clusters, is_trained = cluster_numbers(examples), examples.splits == "train"
    return ~is_trained & np.isin(clusters, clusters[is_trained])


def with_copies(examples: Examples) -> Examples:
    """The same, with `copies` known. A file that cannot be read is a copy of none."""
    inputs, rows = examples.inputs, np.arange(len(examples))
    bad = [file.index for file in find_bad(inputs)] if isinstance(inputs, Images) else []
    copies, good = len(rows) + rows, np.delete(rows, bad)
    if len(good):
        copies[good] = copy_numbers([examples.subset(good).inputs])
    return replace(examples, copies=copies)


def warn_of_leaks(examples: Examples) -> None:
    if count := leaked_rows(examples).sum():
        warn(
            f"The split leaks: {count:,} validation or test images repeat a training image or "
            "subject. fit and evaluate leave them out, but other tools will score too high."
        )


def leak_sentence(count: int, total: int, split: str) -> str:
    return (
        f"Left out {count:,} of {total:,} {split} images, which repeat a training image or subject."
    )


def with_groups_as_subjects(examples: Examples) -> Examples:
    """Many small groups of one class each are patients or videos, whatever their column's name."""
    if examples.groups is None or examples.subjects is not None or examples.task != "classes":
        return examples
    groups, labels = examples.groups.tolist(), examples.labels.tolist()
    if not are_like_subjects(groups, labels):
        return examples
    note(
        f"Each of the {len(set(groups)):,} groups has one class, so they count as subjects. "
        "If they are none, add --subject-column none."
    )
    return replace(examples, subjects=examples.groups)


def say_what_stays_together(examples: Examples, is_held: np.ndarray) -> None:
    """The account of a hold-out that the fit made itself."""
    if examples.copies is not None:
        sizes = np.unique(examples.copies, return_counts=True)[1]
        if (sets := sizes[sizes > 1]).size:
            note(
                f"{sets.sum()} images are duplicates or near-duplicates, in {len(sets)} set(s). "
                "Each set stays on one side of the validation split."
            )
    if examples.subjects is not None:
        held = set(examples.subjects[is_held].tolist()) - {""}
        note(f"Holding out {len(held)} whole subject(s) for validation.")
