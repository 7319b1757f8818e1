"""Reading a folder of labelled images, by its class folders or by its label files."""

from dataclasses import replace
from pathlib import Path

from unconfound.data.columns import same_partition
from unconfound.data.hints import NO_COLUMN, Hints
from unconfound.data.labels import with_task
from unconfound.data.layouts.class_folders import read_class_folders
from unconfound.data.layouts.label_files import Tables, merge_labelled, read_tables
from unconfound.data.listing import Listing, ListingRow
from unconfound.data.walk import Survey
from unconfound.errors import UnconfoundError


def read_folder(root: Path, found: Survey, hints: Hints) -> Listing:
    tables = read_tables(root, found, hints)
    if hints.levels is not None or hints.layout == "class-folders":
        listing = read_class_folders(root, found.images, hints)
    elif tables.faults:
        raise UnconfoundError(
            f"{tables.faults[0]} If that file holds no labels, move it away, or give --layout "
            "class-folders or the list that does."
        )
    elif tables.labelled:
        listing = with_task(merge_labelled(root, tables.labelled, found), hints.task)
        if hints.layout is None and hints.label_column is None:
            listing = _agreed_with_folders(root, listing, found, hints)
    elif hints.layout is not None and hints.are_binding:
        raise UnconfoundError(f"{root} has no label file. Leave out --layout.")
    else:
        listing = read_class_folders(root, found.images, hints)
    if not listing.files:
        listing = with_task(listing, hints.task)
    listing = _with_what_tables_add(listing, tables)
    for role, name in hints.columns().items():
        if hints.are_binding and name != NO_COLUMN and not listing.files:
            raise UnconfoundError(
                f"{root} has no label file with the column '{name}'. "
                f"Leave out --{role}-column, or say what the folders mean with --levels."
            )
    return listing


def _agreed_with_folders(root: Path, listed: Listing, found: Survey, hints: Hints) -> Listing:
    """Where the folders could be the classes too, both must agree, or the user chooses."""
    try:
        folders = read_class_folders(root, found.images, hints)
    except UnconfoundError:
        return listed
    own = {row.path: row for row in folders.rows}
    pairs = [(own[row.path], row) for row in listed.rows if row.path in own]
    ours, theirs = [a.label for a, _ in pairs], [b.label for _, b in pairs]
    holds_all = len(set(ours)) == 1 < len(set(theirs))  # that "class" is the folder of the images
    if listed.task != "classes" or len(set(folders.labels)) < 2 or holds_all:
        return listed
    # Calling the classes by their numbers is no difference, but swapping their names is.
    are_same = same_partition(ours, theirs) and (ours == theirs or set(ours) != set(theirs))
    # Domain folders often come with lists of splits that are not meant to be used.
    are_in_place = all(a.group or b.split in ("", a.split or "train") for a, b in pairs)
    added = [row for row in listed.rows if row.path not in own and row.split in ("val", "test")]
    if not (are_same and are_in_place and (pairs or added)):
        choices = "".join(
            f"\n  --layout {name}: {each.labels_line()}; splits: {each.splits_line()}"
            for name, each in (("class-folders", folders), ("label-files", listed))
        )
        raise UnconfoundError(f"{root} can be read in different ways. Choose one:{choices}")
    added = added if {row.label for row in added} <= set(folders.labels) else []
    paths = {row.path for row in added}
    left_out = {why: [p for p in left if p not in paths] for why, left in folders.left_out.items()}
    return replace(folders, rows=folders.rows + added, left_out=left_out)


def _with_what_tables_add(listing: Listing, tables: Tables) -> Listing:
    """Any table may give the images' groups, subjects and attributes."""
    for table in tables.labelled + tables.others:
        known = {row.path: row for row in table.rows}
        if not known.keys().isdisjoint(listing.paths):
            rows = [_completed(row, known.get(row.path, row)) for row in listing.rows]
            files = list(dict.fromkeys(listing.files + table.files))
            listing = replace(listing, rows=rows, files=files)
    return listing


def _completed(row: ListingRow, other: ListingRow) -> ListingRow:
    return row._replace(
        group=row.group or other.group,
        subject=other.subject or row.subject,
        attributes={**other.attributes, **row.attributes},
    )
