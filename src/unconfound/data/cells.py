"""Text that a spreadsheet must not run as a formula, and the way back."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def spreadsheet_safe(text: str) -> str:
    # Text that already has apostrophes there gains one too, so that the change can be undone.
    return f"'{text}" if text.lstrip("'").startswith(_FORMULA_STARTS) else text


def from_spreadsheet_safe(cell: str) -> str:
    """The exact inverse of `spreadsheet_safe`."""
    return cell.removeprefix("'") if cell.lstrip("'").startswith(_FORMULA_STARTS) else cell
