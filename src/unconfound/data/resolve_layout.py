"""Settling between layouts that all fit one folder."""

from dataclasses import replace
from pathlib import Path

from unconfound.data.columns import same_partition
from unconfound.data.listing import Listing
from unconfound.data.names import NO_GROUP
from unconfound.errors import UnconfoundError


def agreed(path: Path, readings: dict[str, Listing]) -> Listing:
    """The first reading, with what the others add to it. If they differ, the user chooses."""
    listing, *others = readings.values()
    for other in others:
        rows = {image: row for row, image in enumerate(listing.paths)}
        shared = [(rows[image], row) for row, image in enumerate(other.paths) if image in rows]
        ours, theirs = [listing.labels[a] for a, _ in shared], [other.labels[b] for _, b in shared]
        is_above = all(file.parent == path for file in other.label_files)
        if is_above and len(set(ours)) == 1 < len(set(theirs)):
            listing = other  # that "class" is the folder of all the labelled images
        elif _labels_differ(ours, theirs) or _splits_differ(listing, other, shared):
            choices = "".join(
                f"\n  --layout {name}: {each.classes_line()}; splits: {each.splits_line()}"
                for name, each in readings.items()
            )
            raise UnconfoundError(f"{path} can be read in different ways. Choose one:{choices}")
        elif ours == theirs:
            listing = _with_held_out_rows(listing, other)
    return listing


def _labels_differ(ours: list[str], theirs: list[str]) -> bool:
    """Calling the classes by their numbers is no difference, but swapping their names is."""
    return not same_partition(ours, theirs) or (ours != theirs and set(ours) == set(theirs))


def _splits_differ(first: Listing, second: Listing, shared: list[tuple[int, int]]) -> bool:
    if not shared:
        return second.splits is None or "train" in second.splits
    if second.splits is None or first.groups:  # <domain>/<class> often comes with unused lists
        return False
    return any(
        (first.splits[a] if first.splits else "train") != second.splits[b] for a, b in shared
    )


def _with_held_out_rows(listing: Listing, other: Listing) -> Listing:
    """Class folders may hold the training images, and a file the labels of a flat `test/`."""
    known, classes = set(listing.paths), set(listing.labels)
    rows = zip(other.paths, other.labels, other.splits or (), strict=False)
    added = [row for row in rows if row[0] not in known and row[2] != "train"]
    if not added or not {label for _, label, _ in added} <= classes:
        return listing
    paths, labels, splits = zip(*added, strict=True)
    labelled = set(paths)
    return replace(
        listing,
        paths=[*listing.paths, *paths],
        labels=[*listing.labels, *labels],
        groups=listing.groups and listing.groups + [NO_GROUP] * len(added),
        splits=[*(listing.splits or ["train"] * len(listing.paths)), *splits],
        subjects=listing.subjects and listing.subjects + [""] * len(added),
        attributes={name: own + [""] * len(added) for name, own in listing.attributes.items()},
        layout=f"{listing.layout}, and {other.layout}",
        label_files=other.label_files,
        left_out={
            reason: [image for image in images if image not in labelled]
            for reason, images in listing.left_out.items()
        },
    )
