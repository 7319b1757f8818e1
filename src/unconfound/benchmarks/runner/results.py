"""A benchmark's results: as a list of scores, and as tables for the terminal, Markdown and HTML."""

import json
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from unconfound._version import __version__
from unconfound.benchmarks.benchmark import Benchmark, Metric, Scores
from unconfound.benchmarks.runner.runs import ORACLE_IMAGES, BenchRun
from unconfound.console import printable
from unconfound.report.bench import BenchTable, Cell, bench_report

Grid = list[list[str]]

RESULT_FILES = ("results.json", "results.md", "report.html")
_MOST_COLUMNS = 8


@dataclass(frozen=True)
class BenchResult:
    title: str
    notes: list[str]
    scores: list[Scores]  # one for each method, split and seed
    tables: list[BenchTable]
    tallies: list[tuple[str, Grid]]  # of the metrics that are words
    failures: list[str]
    command: str = ""  # that gives these results

    def to_json(self) -> list[Scores]:
        return self.scores

    def text(self) -> str:
        blocks = [f"{title}\n{_aligned(grid)}" for title, grid in self._grids()]
        return "\n\n".join([self.title, *blocks, "\n".join(self.notes + self.failures)])

    def markdown(self) -> str:
        """A section that a page of documentation can take as it is."""
        blocks = [f"**{_escaped(title)}**\n\n{_piped(grid)}" for title, grid in self._grids()]
        notes = "\n".join(f"- {_escaped(line)}" for line in self.notes + self.failures)
        command = f"```sh\n{printable(self.command)}\n```"
        return "\n\n".join([f"### {_escaped(self.title)}", command, *blocks, notes]) + "\n"

    def files(self) -> dict[str, str]:
        page = bench_report(self.title, self.notes + self.failures, self.tables)
        contents = json.dumps(self.scores, indent=1), self.markdown(), page
        return dict(zip(RESULT_FILES, contents, strict=True))

    def _grids(self) -> Iterator[tuple[str, Grid]]:
        for title, grid in [*_side_by_side(self.tables), *self.tallies]:
            is_wide = len(grid[0]) - 1 > max(_MOST_COLUMNS, len(grid))
            yield title, [list(line) for line in zip(*grid, strict=True)] if is_wide else grid


def collect(
    benchmark: Benchmark, command: str, splits: list[str], runs: list[BenchRun], failures: list[str]
) -> BenchResult:
    oracle, profile = runs[0].identity["oracle"], runs[0].identity["profile"]
    finished = [(run, record) for run in runs if (record := run.record())]
    scores = [
        {"method": run.row.name, "split": split, "seed": run.config.seed}
        | record["scores"][split]
        | {"profile": profile, "selection": "oracle" if oracle else "source"}
        | {"seconds": record["seconds"]}
        for run, record in finished
        for split in run.splits
    ]
    tables, tallies = [], []
    for key, metric in benchmark.metrics.items():
        having = [score for score in scores if score.get(key) is not None]
        title = metric.title + " (oracle selection)" * oracle
        if having and isinstance(having[0][key], str):
            tallies.append((title, _tally(having, key, splits)))
        elif having:
            tables.append(_table(benchmark, replace(metric, title=title), having, key, splits))

    seeds = 1 + runs[-1].config.seed
    seconds = sum(record["seconds"] for _, record in finished)
    hardware = " and ".join(sorted({str(record.get("hardware")) for _, record in finished}))
    notes = [f"Profile {profile}: {benchmark.profile.summary}.", *benchmark.notes]
    if " --set " in command:
        notes.append(f"Changed by {command[command.index('--set ') :]}.")
    if oracle:
        notes.append(f"Oracle: each model was selected on up to {ORACLE_IMAGES} test labels.")
    notes.append(
        f"Mean ± sample deviation over {seeds} seed{'s' * (seeds > 1)}. "
        f"Runs: {len(finished)}, which took {seconds:,.0f} s in all, on {hardware}, "
        f"with version {__version__}."
    )
    if any(cell and cell.published for t in tables for _, cells in t.rows for cell in cells):
        notes.append(f"Published figures (bracketed in plain text): {benchmark.reference}.")
    title = f"{benchmark.name}, profile {profile}" + ", oracle selection" * oracle
    return BenchResult(title, notes, scores, tables, tallies, failures, command)


def _table(
    benchmark: Benchmark, metric: Metric, scores: list[Scores], key: str, splits: list[str]
) -> BenchTable:
    by_run: dict[tuple[str, int], dict[str, float]] = defaultdict(dict)
    for score in scores:
        by_run[score["method"], score["seed"]][score["split"]] = float(score[key])
    values: dict[tuple[str, str], list[float]] = defaultdict(list)
    for (row, _), by_split in by_run.items():
        for column, value in benchmark.columns(by_split).items():
            values[row, column].append(value)

    def cell(row: str, column: str) -> Cell | None:
        if not (seen := values.get((row, column))):
            return None
        published = metric.published.get(row, {}).get(column)
        if published is not None and metric.is_fraction:
            published /= 100
        deviation = statistics.stdev(seen) if len(seen) > 1 else 0.0
        return Cell(statistics.fmean(seen), deviation, len(seen), published)

    present = dict.fromkeys(column for _, column in values)
    columns = [split for split in splits if split in present]
    columns += [column for column in present if column not in splits]
    names = dict.fromkeys(row for row, _ in by_run)
    rows = [(row, [cell(row, column) for column in columns]) for row in names]
    return BenchTable(metric.title, columns, rows, metric.is_fraction)


def _tally(scores: list[Scores], key: str, splits: list[str]) -> Grid:
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for score in scores:
        counts[score["method"], score["split"]][score[key]] += 1
    rows = list(dict.fromkeys(row for row, _ in counts))

    def words(row: str, split: str) -> str:
        return "; ".join(f"{word} ({n})" for word, n in counts[row, split].most_common())

    lines = [[split, *(words(row, split) for row in rows)] for split in splits]
    return [["", *rows], *(line for line in lines if any(line[1:]))]


def _side_by_side(tables: list[BenchTable]) -> list[tuple[str, Grid]]:
    """Metrics of one split and the same rows become the columns of one table."""
    grids = [(table.title, _grid(table)) for table in tables]
    shapes = {(*grid[0], *(line[0] for line in grid)) for _, grid in grids}
    if len(grids) < 2 or len(shapes) > 1 or len(tables[0].columns) > 1:
        return grids
    columns = [[title, *(line[1] for line in grid[1:])] for title, grid in grids]
    names = [line[0] for line in grids[0][1]]
    return [(tables[0].columns[0], [list(line) for line in zip(names, *columns, strict=True)])]


def _grid(table: BenchTable) -> Grid:
    def number(value: float) -> str:
        return f"{100 * value:.1f}" if table.percent else f"{value:.3g}"

    def shown(cell: Cell | None, usual_runs: int) -> str:
        if cell is None:
            return "-"
        text = number(cell.mean) + (f" ± {number(cell.deviation)}" if cell.runs > 1 else "")
        text += "" if cell.runs == usual_runs else f" (n={cell.runs})"
        return text + ("" if cell.published is None else f" [{number(cell.published)}]")

    runs = max((cell.runs for _, cells in table.rows for cell in cells if cell), default=0)
    lines = [[name, *(shown(cell, runs) for cell in cells)] for name, cells in table.rows]
    return [["%" if table.percent else "", *table.columns], *lines]


def _aligned(grid: Grid) -> str:
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in grid)


def _piped(grid: Grid) -> str:
    head, *body = ([_escaped(text) for text in line] for line in grid)
    return "\n".join(f"| {' | '.join(line)} |" for line in [head, ["---"] * len(head), *body])


def _escaped(text: str) -> str:
    return re.sub(r"[\\|<*`]|(?<=\])\(", r"\\\g<0>", printable(text))
