"""Attributes, such as the site or the age: finding one by its name, and grouping its values."""

import re
from dataclasses import dataclass

import numpy as np

from unconfound.data.examples import Examples
from unconfound.data.names import folded, natural_key, some_of, words
from unconfound.data.tags import DICOM_TAGS, EXIF_TAGS
from unconfound.errors import UnconfoundError
from unconfound.stats.folds import quantile_bins

UNKNOWN, OTHER = "(unknown)", "(other)"
_MOST_NUMBERS = 10  # that are taken one by one, as years or grades would be
_BANDS = 5
_FEWEST_SUBJECTS = 4  # A rarer value is as good as an identifier.
_MOST_GROUPS = 100
_DATE = re.compile(r"\d{4}([-/:.])\d\d\1\d\d")  # from the year down, so that its text sorts
_SITES = ("site", "hospital", "clinic", "centre", "center", "institution", "laboratory", "lab")
_EQUIPMENT = ("device", "scanner", "camera", "microscope", "machine", "vendor", "batch")
_FILLER = {"id", "name", "number", "code", "source", "study"}


def find_attribute(name: str, examples: Examples) -> str | None:
    """The attribute's own spelling."""
    alike = (own for own in examples.attributes if folded(own) == folded(name))
    return name if name in examples.attributes else next(alike, None)


def attribute_named(name: str, examples: Examples, flag: str) -> str:
    if found := find_attribute(name, examples):
        return found
    known = list(examples.attributes)
    others = f"Choose from {some_of(known, 20)}." if known else "Add it to a list, as a column."
    raise UnconfoundError(f"{flag} {name}: the data has no such attribute. {others}")


def site_attribute(examples: Examples) -> str | None:
    """The attribute that names the site, as `Hospital ID` does and `body_site` does not."""
    cores = {name: _core(name) for name in examples.attributes}
    found = (name for site in (*_SITES, "domain") for name in cores if cores[name] == site)
    return next(found, None)


def names_an_origin(name: str) -> bool:
    """Whether the name says where or how an image was taken, which is never its label."""
    return name in (*DICOM_TAGS, *EXIF_TAGS) or _core(name) in (*_SITES, *_EQUIPMENT, "domain")


def _core(name: str) -> str:
    return " ".join(word for word in words(name).split() if word not in _FILLER)


@dataclass(frozen=True, eq=False)
class Groups:
    names: list[str]
    numbers: np.ndarray  # each row's place in `names`

    @classmethod
    def of(cls, values: np.ndarray) -> "Groups":
        """One for each value, in order, and empty cells last. Many numbers or dates are banded."""
        known, keys = values != "", sort_keys(values)
        if keys is not None and len(np.unique(keys[known])) > _MOST_NUMBERS:
            places = quantile_bins(keys[known], _BANDS)
            bands = (np.flatnonzero(known)[places == band] for band in np.unique(places))
            names = [span(values[rows], keys[rows]) for rows in bands]
        else:
            distinct, inverse = np.unique(values[known], return_inverse=True)
            names = sorted(distinct.tolist(), key=natural_key)
            places = np.argsort(np.searchsorted(distinct, names))[inverse]
        numbers = np.full(len(values), len(names))
        numbers[known] = places
        return cls(names + [UNKNOWN] * (not known.all()), numbers)

    def pooled(self, subjects: np.ndarray) -> "Groups":
        """The same, with the values that few subjects have in one group."""
        sizes = np.bincount(np.unique([self.numbers, subjects], axis=1)[0])
        largest = np.argsort(-sizes, kind="stable")[:_MOST_GROUPS]
        kept = np.sort(largest[sizes[largest] >= _FEWEST_SUBJECTS])
        places = np.full(len(sizes), len(kept))
        places[kept] = np.arange(len(kept))
        names = [self.names[at] for at in kept] + [OTHER] * (len(kept) < len(sizes))
        return Groups(names, places[self.numbers])

    @property
    def are_identifiers(self) -> bool:
        """Whether most of the known values were pooled."""
        is_pooled = np.isin(self.names, [OTHER])[self.numbers]
        return bool(is_pooled.sum() > self.is_named.sum())

    @property
    def is_named(self) -> np.ndarray:
        """A mask of the rows whose value is known and was not pooled."""
        return ~np.isin(self.names, [UNKNOWN, OTHER])[self.numbers]


def rows_by_value(values: np.ndarray) -> dict[str, np.ndarray]:
    groups = Groups.of(values)
    rows, ends = np.argsort(groups.numbers, kind="stable"), np.bincount(groups.numbers).cumsum()
    return dict(zip(groups.names, np.split(rows, ends)[:-1], strict=True))


def sort_keys(values: np.ndarray) -> np.ndarray | None:
    """Numbers in the order of the values, with NaN for empty cells. None for other text."""
    distinct, inverse = np.unique(values, return_inverse=True)
    texts = distinct.tolist()
    if all(not text or _DATE.match(text) for text in texts):
        return np.where(values == "", np.nan, inverse)
    try:
        keys = np.array([float(text.replace(",", ".") or "nan") for text in texts])
    except ValueError:
        return None
    return keys[inverse] if np.isfinite(keys[distinct != ""]).all() else None


def span(values: np.ndarray, keys: np.ndarray) -> str:
    """Such as '20 to 35'."""
    return " to ".join(dict.fromkeys(map(str, values[[keys.argmin(), keys.argmax()]])))
