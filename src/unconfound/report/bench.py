"""The report of a benchmark."""

from collections import Counter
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

    def best(self, column: int) -> float | None:
        """The highest mean in a column, where there is a rival to beat."""
        means = [cell.mean for _, cells in self.rows if (cell := cells[column])]
        return max(means) if self.percent and len(means) > 1 else None


@dataclass(frozen=True)
class Lead:
    """The row that is highest in a column, beside plain ERM."""

    column: str
    name: str
    cell: Cell
    erm: Cell | None


def bench_report(title: str, notes: list[str], tables: list[BenchTable]) -> str:
    """It opens with the leaders of the first table of accuracies."""
    ranked = next((table for table in tables if _leads(table)), None)
    leads = _leads(ranked) if ranked else []
    wins = Counter(lead.name for lead in leads).most_common()
    return render("bench.html", title=title, notes=notes, tables=tables, leads=leads, wins=wins)


def _leads(table: BenchTable) -> list[Lead]:
    leads = []
    for number, column in enumerate(table.columns):
        if table.best(number) is not None:
            cells = {name: cell for name, row in table.rows if (cell := row[number])}
            name = max(cells, key=lambda name: cells[name].mean)
            leads.append(Lead(column, name, cells[name], cells.get("erm")))
    return leads
