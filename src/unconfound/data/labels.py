"""Reading the labels as one class, several labels or a number, and finding out which."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from unconfound.data.limits import check_limit
from unconfound.data.listing import Listing, ListingRow
from unconfound.data.names import is_unlabelled, natural_key, some_of, whole_number
from unconfound.data.numbers import NO_NUMBER, parse_measurements, parse_numbers
from unconfound.errors import UnconfoundError

NO_LABEL = "that have no label"  # as a reason for leaving images out

_SPREADSHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!"}
_NO_LABELS = {"none", "no finding", "no findings"}
_PLACEHOLDERS = {"unknown", "none", "all", "?", "-1"}
_BRACKETED = re.compile(r"""\[\s*(?:(?:"[^"]*"|'[^']*'|-?[\d.]+)[,\s]*)*\]""")
_IN_BRACKETS = re.compile(r""""([^"]*)"|'([^']*)'|(-?[\d.]+)""")
_MANY_FRACTIONS = 10
_MARKED_IF_ONE_HOT = 0.9  # exports leave a few images without a class


def with_task(listing: Listing, task: str | None) -> Listing:
    """Each image once, with its class, its number, or a dict from its known labels to bools."""
    listing = _without_unlabelled_splits(listing)
    listing = replace(listing, task=task) if task else _inferred(listing)
    read = {"classes": _classes, "labels": _several, "number": _number}[listing.task]
    return _without_repeats(read(listing))


def check_not_counts(labels: Sequence[str], source: object) -> None:
    """Whole numbers that hardly repeat can be tested on, but they are no classes to learn."""
    names = {name.lstrip("0") or "0" for name in labels}
    are_counts = len(names) > max(20, 0.6 * len(labels)) and all(map(str.isdigit, names))
    if are_counts and not names <= set(map(str, range(len(names) + 1))):
        raise UnconfoundError(
            f"The labels of {source} look like measurements, not classes: {len(names)} different "
            f"numbers in {len(labels)} rows. Give --task number, or another --label-column."
        )


def _without_unlabelled_splits(listing: Listing) -> Listing:
    """Competitions leave the test labels empty, and some loaders need a class `unknown`."""
    names = defaultdict(set)
    for row in listing.rows:
        names[row.split or "train"].add(str(row.label or "").lower())
    trained = names.pop("train", set())
    placeholders = (_PLACEHOLDERS - trained) | {""}
    unused = {split for split in names if trained and names[split] <= placeholders}
    return listing.without(lambda row: row.split in unused, "of a split that has no labels")


def _inferred(listing: Listing) -> Listing:
    labels = listing.labels
    if any(isinstance(label, dict) for label in labels):
        counts = [sum(ticks.values()) for ticks in labels if isinstance(ticks, dict)]
        is_one_hot = max(counts) == 1 and sum(counts) >= _MARKED_IF_ONE_HOT * len(counts)
        return listing if is_one_hot else replace(listing, task="labels")
    cells, source = set(labels) - NO_NUMBER, some_of(listing.files)
    if not listing.files or not cells:
        return listing
    if len(values := parse_numbers(cells)) >= 0.9 * len(cells):
        fractions = sorted(cell for cell in values if not values[cell].is_integer())
        if len(fractions) >= _MANY_FRACTIONS:
            return replace(listing, task="number")
        if fractions:
            raise UnconfoundError(
                f"The labels of {source} are a few numbers, such as {some_of(fractions, 3)}. "
                "Give --task number if they measure something, or else --task classes."
            )
        advice = "If the labels measure something, give --task number."
        return listing.with_note(advice) if len(set(values.values())) > 2 else listing
    if sum(not v.is_integer() for v in parse_measurements(cells).values()) >= _MANY_FRACTIONS:
        return replace(listing, task="number")
    shares_a_name = _shared(cells, r"\s*[;|]\s*") or _combinations(cells, r"\s*,\s*")
    if shares_a_name or any(len(_in_brackets(cell) or ()) > 1 for cell in cells):
        return replace(listing, task="labels")
    if unsure := _combinations(cells, r"[\s+]+") or _shared(cells, r",(?! )"):
        raise UnconfoundError(
            f"'{unsure[0]}' on {listing.rows[labels.index(unsure[0])].place} could be several "
            "labels or the name of one class. Give --task labels or --task classes."
        )
    return listing


def _shared(cells: Collection[str], separator: str) -> list[str]:
    """The cells with several parts, one of which occurs in another cell too."""
    parts = {cell: set(re.split(separator, cell)) - {""} for cell in cells}
    uses = Counter(part for own in parts.values() for part in own)
    return sorted(c for c, own in parts.items() if len(own) > 1 and any(uses[p] > 1 for p in own))


def _combinations(cells: Collection[str], separator: str) -> list[str]:
    """The cells like `cat dog`, where `cat` and `dog` are cells too. `hot dog` is not one."""
    parts = {cell: set(re.split(separator, cell)) for cell in cells}
    return sorted(cell for cell, own in parts.items() if len(own) > 1 and own <= parts.keys())


def _in_brackets(cell: str) -> list[str] | None:
    """The names in a list as Python or JSON writes it."""
    if not _BRACKETED.fullmatch(cell):
        return None
    return ["".join(groups) for groups in _IN_BRACKETS.findall(cell)]


def _classes(listing: Listing) -> Listing:
    labels = list(map(_class_of, listing.rows))
    names = set(labels) - {""}
    check_limit(some_of(listing.files) or "The data", len(names), "classes")
    if any(whole_number(name) != name and whole_number(name) in names for name in names):
        labels = list(map(whole_number, labels))
    _refuse_lookalikes(set(labels))
    listing = replace(listing.with_labels(labels), label_names=[])
    return listing.without(lambda row: not row.label, NO_LABEL)


def _class_of(row: ListingRow) -> str:
    if isinstance(row.label, dict):  # Roboflow has a column `Unlabeled`
        names = [name for name in row.label if row.label[name] and not is_unlabelled(name)]
    elif (listed := _in_brackets(row.label)) is not None:
        names = listed
    else:
        return "" if row.label in _SPREADSHEET_ERRORS else row.label
    if len(names) > 1:
        raise UnconfoundError(
            f"There are several classes on {row.place}. Keep one, or give --task labels."
        )
    return "".join(names)


def _refuse_lookalikes(names: Collection[str]) -> None:
    """Single letters pass, since `A` and `a` are two classes of handwriting."""
    first: dict[str, str] = {}
    for name in sorted(names):
        other = first.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if other != name and len(name) > 1:
            raise UnconfoundError(
                f"The labels '{other}' and '{name}' look alike. Spell them the same if they are "
                "one, or rename one if they are two."
            )


def _number(listing: Listing) -> Listing:
    if len(listing.label_names) > 1:
        raise UnconfoundError("A number has one column. Name it with --label-column.")
    listing = listing.without(lambda row: row.label in NO_NUMBER, "that have no number")
    values = parse_numbers(set(listing.labels)) or parse_measurements(set(listing.labels))
    if wrong := [row for row in listing.rows if row.label not in values]:
        cells = some_of([f"'{row.label}' on {row.place}" for row in wrong], 5)
        raise UnconfoundError(
            f"These labels are not numbers: {cells}. Mend or empty them, put a unit in the "
            "heading, or choose another column with --label-column."
        )
    return listing.with_labels(values[label] for label in listing.labels)


def _several(listing: Listing) -> Listing:
    if any(isinstance(label, dict) for label in listing.labels):
        names = [name for name in listing.label_names if not is_unlabelled(name)]
        # Where no cell holds 0, the table is ticked, and an empty cell means no.
        has_zeros = not all(all(ticks.values()) for ticks in listing.labels if ticks)
        absent = {} if has_zeros else dict.fromkeys(names, False)
        listing = listing.with_labels(absent | (ticks or {}) for ticks in listing.labels)
        listing = listing.without(lambda row: not row.label, NO_LABEL)
        return replace(listing, label_names=names)
    listing = listing.without(lambda row: row.label in _SPREADSHEET_ERRORS, NO_LABEL)
    present = _names_in_cells(set(listing.labels))
    names = sorted({name for own in present.values() for name in own}, key=natural_key)
    check_limit(some_of(listing.files), len(names) * len(present), "cells")
    _refuse_lookalikes(names)
    ticks = {cell: {name: name in own for name in names} for cell, own in present.items()}
    return replace(listing.with_labels(map(ticks.get, listing.labels)), label_names=names)


def _names_in_cells(cells: set[str]) -> dict[str, list[str]]:
    """One separator holds for the whole column, so that names may contain the others."""
    text = "".join(cells)
    separator = r"\s*[;|]\s*" if re.search("[;|]", text) else r"\s*,\s*"
    if not re.search("[;|,]", text) and _combinations(cells, r"[\s+]+"):
        separator = r"[\s+]+"
    shared, names = set(_shared(cells, separator)), {}
    for cell in cells:
        # The parts of `salt, coarse` occur nowhere else.
        is_one = "," in separator and ", " in cell and cell not in shared
        parts = _in_brackets(cell)
        if parts is None:
            parts = [cell] if is_one else re.split(separator, cell)
        names[cell] = [part for part in parts if part and part.lower() not in _NO_LABELS]
    return names


def _without_repeats(listing: Listing) -> Listing:
    """A list may have a row for each box or finding. An image in two splits stays in both."""
    rows: dict[tuple[Any, str], ListingRow] = {}
    for row in listing.rows:
        first = rows.setdefault((row.path, row.split), row)
        if first.label == row.label:
            continue
        if listing.task != "labels":
            raise UnconfoundError(
                f"{row.path} has two labels: '{first.label}' on {first.place}, and '{row.label}' "
                f"on {row.place}. Keep one of the rows, or give --task labels."
            )
        ticked = {name: True for name in first.label if first.label[name]}
        rows[row.path, row.split] = first._replace(label=first.label | row.label | ticked)
    if repeats := len(listing.rows) - len(rows):
        listing = listing.with_note(f"{repeats} row(s) repeat an image, which counts once.")
    return replace(listing, rows=list(rows.values()))
