"""The report of a benchmark."""

from dataclasses import dataclass

from unconfound.report.page import render


@dataclass(frozen=True)
class Cell:
    """A figure over seeds, as a fraction, beside the paper's if there is one."""

    mean: float
    deviation: float
    runs: int
    published: float | None = None


@dataclass(frozen=True)
class BenchTable:
    """Each row is a name, with a cell or None for each of `columns`."""

    title: str
    columns: list[str]
    rows: list[tuple[str, list[Cell | None]]]
    percent: bool = True  # accuracies; otherwise plain numbers, which are not ranked


def bench_report(title: str, notes: list[str], tables: list[BenchTable]) -> str:
    return render("base.html", title=title, sentences=notes)
