"""Users' names in printed results."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

from unconfound.console import printable
from unconfound.data.images import Images, Inputs

MOST_ROWS = 12
_WIDEST_NAME = 32


def name_of(inputs: Inputs, row: int) -> str:
    return inputs.name(row) if isinstance(inputs, Images) else f"row {row}"


def table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Each row is a user's name, and then figures. Without rows there are no lines."""
    shown = [heading, *((short(name), *figures) for name, *figures in rows)]
    first, *widths = (max(map(cell_len, column)) for column in zip(*shown, strict=True))
    lines = [[set_cell_size(name, first), *map(str.rjust, rest, widths)] for name, *rest in shown]
    return ["  ".join(cells) for cells in lines] if rows else []


def counted(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def paragraphs(*parts: Sequence[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def short(name: str) -> str:
    """The middle goes, because long names tend to differ at one end or the other."""
    name = printable(name)
    if cell_len(name) <= _WIDEST_NAME:
        return name
    half = _WIDEST_NAME // 2 - 2
    return (
        f"{set_cell_size(name, half).rstrip()}...{set_cell_size(name[::-1], half)[::-1].lstrip()}"
    )
