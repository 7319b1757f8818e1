"""Dividing labelled images by an attribute, such as the site or the age."""

import numpy as np

from unconfound.data.examples import Examples
from unconfound.data.names import folded, natural_key, some_of
from unconfound.errors import UnconfoundError
from unconfound.inspection.metrics import rows_by

UNKNOWN = "(unknown)"
_MOST_NUMBERS = 10  # that are taken one by one, as years or grades would be
_BANDS = 5


def attribute_named(name: str, examples: Examples, flag: str) -> str:
    """The attribute's own spelling."""
    known = list(examples.attributes)
    if found := [own for own in known if own == name] or [
        own for own in known if folded(own) == folded(name)
    ]:
        return found[0]
    others = f"Choose from {some_of(known, 20)}." if known else "Add it to a list, as a column."
    raise UnconfoundError(f"{flag} {name}: the data has no such attribute. {others}")


def rows_by_value(values: np.ndarray) -> dict[str, np.ndarray]:
    """The rows of each value, in order. Many different numbers are put in bands."""
    known = np.flatnonzero(values != "")
    numbers = _numbers(values[known])
    if numbers is not None and len(np.unique(numbers)) > _MOST_NUMBERS:
        edges = np.quantile(numbers, np.arange(1, _BANDS) / _BANDS)
        bands = rows_by(np.searchsorted(edges, numbers).tolist()).values()
        parts = {_span(numbers[rows]): known[rows] for rows in bands}
    else:
        each = rows_by(values[known].tolist())
        parts = {value: known[each[value]] for value in sorted(each, key=natural_key)}
    return parts | ({UNKNOWN: np.flatnonzero(values == "")} if len(known) < len(values) else {})


def _numbers(values: np.ndarray) -> np.ndarray | None:
    try:
        numbers = np.array([float(value.replace(",", ".")) for value in values.tolist()])
    except ValueError:
        return None
    return numbers if np.isfinite(numbers).all() else None


def _span(numbers: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(f"{end:.12g}" for end in (numbers.min(), numbers.max())))
