"""The report of a benchmark."""

from dataclasses import dataclass

from unconfound.report.page import render

_YARDSTICK = "erm-clean"  # It trains without the shortcut, so it is no rival of the others.
# These rows have the default settings, which a profile's own erm may not.
_AT_DEFAULTS = ("auto", "auto+target")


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
    percent: bool = True  # otherwise plain numbers

    @property
    def is_ranked(self) -> bool:
        """Only accuracies have a leader: of an error or a leak, less is better."""
        return self.percent and "accuracy" in self.title.lower()

    @property
    def has_published(self) -> bool:
        return any(cell and cell.published is not None for _, row in self.rows for cell in row)

    def best(self, column: int) -> float | None:
        """The highest mean in a column, where there is a rival to beat."""
        means = self.rivals(column)
        return max(means.values()) if self.is_ranked and len(means) > 1 else None

    def rivals(self, column: int) -> dict[str, float]:
        cells = {name: row[column] for name, row in self.rows if name != _YARDSTICK}
        return {name: cell.mean for name, cell in cells.items() if cell}


@dataclass(frozen=True)
class Lead:
    """The row that is highest in a column, beside plain ERM."""

    column: str
    name: str
    mean: float
    baseline: str
    gain: float  # over the baseline; 0 without it


def bench_report(title: str, notes: list[str], tables: list[BenchTable]) -> str:
    """It opens with the leaders of the first table of accuracies."""
    ranked = next((table for table in tables if _leads(table)), None)
    leads = _leads(ranked) if ranked else []
    wins: dict[str, list[str]] = {}
    for lead in leads:
        wins.setdefault(lead.name, []).append(lead.column)
    widest = max((lead for lead in leads if lead.gain), key=lambda lead: lead.gain, default=None)
    return render("bench.html", title=title, notes=notes, tables=tables, wins=wins, widest=widest)


def _leads(table: BenchTable) -> list[Lead]:
    leads = []
    for number, column in enumerate(table.columns):
        if table.best(number) is not None:
            means = table.rivals(number)
            name, mean = max(means.items(), key=lambda row: row[1])
            baseline = "erm-default" if name in _AT_DEFAULTS and "erm-default" in means else "erm"
            leads.append(Lead(column, name, mean, baseline, mean - means.get(baseline, mean)))
    return leads
