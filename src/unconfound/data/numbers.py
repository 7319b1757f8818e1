"""Numbers as people save them: with decimal commas, separated thousands or a percent sign."""

import math
import re
import unicodedata
from collections.abc import Collection

from unconfound.errors import UnconfoundError

NO_NUMBER = {"", "NA", "NaN", "nan", "#N/A"}  # how R, pandas and Excel save an empty cell

_EXPONENT = r"(?:[eE][-+]?\d+)?"
# By the decimal mark. The other mark, a space or an apostrophe may separate thousands.
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{other}\s']\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        + _EXPONENT
    )
    for mark, other in (".,", ",.")
}


def parse_numbers(cells: Collection[str]) -> dict[str, float]:
    """The value of each cell that is a number, under the decimal mark that fits most cells."""
    point, comma = (_under(mark, cells) for mark in ".,")
    unsure = sorted(cell for cell in point if "," in cell and cell in comma)
    if unsure and len(point) == len(comma):
        raise UnconfoundError(
            f"The comma in '{unsure[0]}' could mark decimals or thousands. Save the numbers with "
            "a decimal point and without a separator, or give --task classes if they are names."
        )
    return max(point, comma, key=len)


def parse_measurements(cells: Collection[str]) -> dict[str, float]:
    """The values of cells like `0.2 mg`, if all are such and have the same unit."""
    units = {re.sub(r".*\d", "", cell) for cell in cells}
    if len(units) != 1:
        return {}
    bare = {cell: cell.removesuffix(*units) for cell in cells}
    values = parse_numbers(set(bare.values()))
    return {cell: values[bare[cell]] for cell in cells} if len(values) == len(cells) else {}


def _under(mark: str, cells: Collection[str]) -> dict[str, float]:
    values = {}
    for cell in cells:
        text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").rstrip("% ")
        if _FORMS[mark].fullmatch(text):
            values[cell] = float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(mark, "."))
    return {cell: value for cell, value in values.items() if math.isfinite(value)}
