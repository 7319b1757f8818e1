"""Fields of specialised images, each with two sites and the same classes at both."""

import csv
from pathlib import Path

from unconfound.benchmarks.datasets.folders import Source, as_examples, holds, read_lines
from unconfound.data.examples import Examples

Rows = list[dict[str, str]]
PAIRS = {
    "blood": ("barcelona", "bccd"),
    "corn": ("lab", "field"),
    "skin": ("vienna", "queensland"),
    "solar": ("mono", "poly"),
}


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


def read_site(data: Path | None, field: str, site: str) -> Examples:
    rows = [row for row in read_field(data, field) if row["site"] == site]
    return as_examples([(Path(row["path"]), row["label"]) for row in rows])
