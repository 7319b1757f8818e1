"""Fields of specialised images, each with two sites and the same classes at both."""

import csv
from pathlib import Path

from unconfound.benchmarks.datasets.folders import Source, holds, read_lines

Rows = list[dict[str, str]]


def read_field(data: Path | None, field: str) -> Rows:
    """The rows of `<field>/list.csv`, with whole paths."""
    source = Source(
        f"field '{field}'",
        ("sites",),
        holds(f"{field}/list.csv"),
        f"Give a folder that holds {field}/list.csv, with the columns path, label and site.",
    )
    folder = source.locate(data) / field
    rows = csv.DictReader(read_lines(folder / "list.csv"))
    return [row | {"path": str(folder / row["path"])} for row in rows]
