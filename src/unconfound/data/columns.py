"""Which column of a list holds what."""

import re
from collections.abc import Sequence
from functools import lru_cache

from unconfound.data.hints import NO_COLUMN, Hints
from unconfound.data.names import (
    is_unlabelled,
    shortened,
    some_of,
    split_mentioned,
    split_named,
    splits_among,
    whole_number,
    words,
)
from unconfound.data.numbers import NO_NUMBER
from unconfound.data.tables import NotAList, Table, headings
from unconfound.data.tables.table import names_an_image
from unconfound.errors import UnconfoundError

UNLABELLED = "unlabelled"  # in place of a split, for rows that the list itself calls so

_NUMBERED_SPLITS = {"0": "train", "1": "val", "2": "test"}  # as in Waterbirds and CelebA
_TICKS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_ROWS_SAMPLED = 20
_FEW = 10  # so many values may all differ by chance, and may be kinds and not identifiers


class Columns:
    """Gives each column at most one role. A role's column is given by a flag, or by its name."""

    def __init__(self, table: Table, hints: Hints) -> None:
        self.table, self.hints = table, hints
        self.keys = [headings.heading_key(name) for name in table.header]
        self.roles: dict[str, list[int]] = {}
        for role, name in hints.columns().items():
            if name.lower() == NO_COLUMN:
                self.roles[role] = []
            elif places := self._places_of(name, role):
                self.roles[role] = places
        self._find("path", headings.PATH)
        if "path" not in self.roles:
            self._find_image_names()
        self.path_is_guess = "path" not in self.roles
        self._find("path", headings.IMAGE_ID)
        self.roles.setdefault("path", [0])

    def find_roles(self) -> None:
        """Everything but the path, which is all that a list of unlabelled images needs."""
        self._find("label", headings.LABEL)
        self._find("split", headings.SPLIT)
        self._find("subject", headings.SUBJECT)
        self._find("group", headings.GROUP)
        self._find_other_label()
        if "split" not in self.roles:
            self._find_splits()
        self._find("subject", [key for key in headings.OTHER_SUBJECT if self._holds_ids(key)])
        self.label_is_named = "label" in self.roles
        spare = list(filter(self._could_be_label, self.spare()))
        ticks = [at for at in spare if self._holds_ticks(at)]
        if len(ticks) > 1 and (ticks == spare or self.hints.task in ("classes", "labels")):
            self.roles.setdefault("label", ticks)
        elif len(spare) == 1 and not self._holds_captions(spare[0]):
            self.roles.setdefault("label", spare)

    def spare(self) -> list[int]:
        used = {at for places in self.roles.values() for at in places}
        return [at for at, key in enumerate(self.keys) if key and at not in used]

    def headings(self, role: str) -> list[str]:
        return [self.table.header[at] for at in self.roles.get(role, [])]

    def cells(self, role: str) -> list[str]:
        places = self.roles.get(role)
        return self.table.column(places[0]) if places else [""] * len(self.table.rows)

    def account(self) -> str:
        names = {role: list(map(shortened, self.headings(role))) for role in self.roles}
        return "; ".join(f"{role}: {some_of(own, 4)}" for role, own in names.items() if own)

    def ticks(self, role: str) -> list[dict[str, bool]]:
        """For each row, the role's columns that hold 0 or 1 there, by their headings."""
        rows: list[dict[str, bool]] = [{} for _ in self.table.rows]
        for at in self.roles[role]:
            cells, name = self._filled(at), self.table.header[at]
            if any(strays := [bool(cell) and _tick(cell) is None for cell in cells]):
                raise UnconfoundError(
                    f"The column '{shortened(name)}' of {self.table.file} should hold 0 and 1, but "
                    f"has '{shortened(cells[strays.index(True)])}' on {self.table.where(strays)}. "
                    f"Mend that, or choose other columns with --{role}-column."
                )
            for row, cell in zip(rows, cells, strict=True):
                if cell:
                    row[name] = bool(_tick(cell))
        return rows

    def splits(self) -> list[str]:
        cells, names = self.cells("split"), self.headings("split")
        if names and _marked_split(names[0]) and self._holds_ticks(self.roles["split"][0]):
            rest = "test" if "train" in map(_marked_split, names) else "train"
            marked = [[_marked_split(n) for n in row if row[n]] for row in self.ticks("split")]
            return [next((s for s in ("test", "val", "train") if s in own), rest) for own in marked]
        meanings = {cell: _split_meant(cell) for cell in set(cells)}
        if any(cells) and (unknown := sorted(cell for cell in meanings if not meanings[cell])):
            raise UnconfoundError(
                f"{self.table.file} has the split {some_of([repr(shortened(c)) for c in unknown])} "
                f"on {self.table.where([cell in unknown for cell in cells])}. Use train, val or "
                f"test, or pass over the column '{names[0]}' with --split-column {NO_COLUMN}."
            )
        return [meanings[cell] for cell in cells]

    def _places_of(self, name: str, role: str) -> list[int]:
        header = self.table.header
        for names in ([name], name.split(",")):
            keys = [headings.heading_key(part) for part in names]
            if all(part in header for part in names):
                return [header.index(part) for part in names]
            if all(key and self.keys.count(key) == 1 for key in keys):
                return [self.keys.index(key) for key in keys]
        if not self.hints.are_binding:
            return []
        raise NotAList(
            f"{self.table.file} has no column '{name}'. Its columns are: "
            f"{some_of(header, 20)}. Give one of them to --{role}-column."
        )

    def _called(self, name: str) -> list[int]:
        return [at for at in self.spare() if self.keys[at] in (name, f"{name}s")]

    def _find(self, role: str, names: Sequence[str]) -> None:
        if role not in self.roles and (found := next(filter(None, map(self._called, names)), [])):
            self._take_one(role, found)

    def _take_one(self, role: str, found: list[int]) -> None:
        """Several columns will do if they differ only in what they call their values."""
        columns = [self.table.column(at) for at in found]
        if not all(same_partition(columns[0], other) for other in columns[1:]):
            readings = [
                f"'{shortened(self.table.header[at])}' ({some_of(sorted(set(cells)), 3)})"
                for at, cells in zip(found, columns, strict=True)
            ]
            raise UnconfoundError(
                f"The {role}s of {self.table.file} could be in {' or in '.join(readings)}. "
                f"Choose one with --{role}-column."
            )
        self.roles[role] = found[:1]

    def _find_image_names(self) -> None:
        found = list(filter(self._holds_image_names, range(len(self.keys))))
        if len(found) > 1:
            names = some_of([repr(self.table.header[at]) for at in found])
            raise UnconfoundError(
                f"{self.table.file} has image names under {names}. Choose one with --path-column."
            )
        if found:
            self.roles["path"] = found

    def _find_other_label(self) -> None:
        has_x = any(words(name).split()[-1:] == ["x"] for name in self.table.header)
        names = [name for name in headings.OTHER_LABEL if name != "y" or not has_x]
        found = [at for name in names for at in self._called(name)]
        if found and "label" not in self.roles:
            self._take_one("label", found)

    def _find_splits(self) -> None:
        """A column of the splits' names under any heading, or columns such as `is_valid`."""
        markers = []
        for at in self.spare():
            cells, name = self.table.column(at), self.table.header[at]
            values = set(cells) - {""}
            if len(values) <= _FEW and splits_among(values):
                self.roles["split"] = [at]
                return
            is_class = "label" not in self.roles and split_named(name)  # as in `bus,train`
            if _marked_split(name) and self._holds_ticks(at) and not is_class:
                # Where most rows are `valid`, the word is more likely to mean sound.
                is_common = 2 * sum(bool(_tick(cell)) for cell in cells) > len(cells)
                markers += [] if is_common and self.keys[at].endswith("valid") else [at]
        if markers:
            self.roles["split"] = markers

    def _filled(self, at: int) -> list[str]:
        return ["" if cell in NO_NUMBER else cell for cell in self.table.column(at)]

    def _could_be_label(self, at: int) -> bool:
        is_remark = self.keys[at].removesuffix("s") in headings.REMARK
        return any(self.table.column(at)) and not is_remark and not self._holds_image_names(at)

    def _holds_image_names(self, at: int) -> bool:
        return names_an_image(self.table.column(at, _ROWS_SAMPLED))

    def _holds_ticks(self, at: int) -> bool:
        """Whether most cells are 0 or 1, so that one stray value is a fault and not a reason."""
        cells = list(filter(None, self._filled(at)))
        return sum(_tick(cell) is not None for cell in cells) > 0.8 * len(cells)

    def _holds_ids(self, key: str) -> bool:
        """`lesion` is a subject if it holds L17, but not if it holds nevus, or 0 and 1."""
        values = {cell for at in self._called(key) for cell in self.table.column(at)} - {""}
        are_numbered = len(values) > 2 and all(re.search(r"\d", value) for value in values)
        could_be_label = "label" not in self.roles and len(self.spare()) == 1
        return (are_numbered or len(values) > _FEW) and not could_be_label

    def _holds_captions(self, at: int) -> bool:
        cells = self.table.column(at)
        are_words = 2 * sum(cell[:1].isalpha() for cell in cells) > len(cells)
        return are_words and len(set(cells)) == len(cells) > _FEW and self.hints.task != "labels"


def same_partition(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two columns differ only in what they call their values."""
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))


@lru_cache(maxsize=64)
def _tick(cell: str) -> bool | None:
    return _TICKS.get(whole_number(cell).lower())


def _marked_split(heading: str) -> str | None:
    """The split that a heading such as `is_valid` stands for."""
    return split_named(re.sub(r"^(is|in|for|use for) ?| (image|img|row|flag)$", "", words(heading)))


def _split_meant(cell: str) -> str:
    if is_unlabelled(cell):
        return UNLABELLED
    return _NUMBERED_SPLITS.get(whole_number(cell)) or split_mentioned(cell) or ""
