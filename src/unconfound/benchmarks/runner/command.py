"""`unconfound bench`."""

import numbers
import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from filelock import FileLock
from joblib import cpu_count

from unconfound.benchmarks.benchmark import Benchmark, Row, Settings, benchmark_class
from unconfound.benchmarks.runner.results import RESULT_FILES, BenchResult, collect
from unconfound.benchmarks.runner.rows import check_given, choose_rows, config_for
from unconfound.benchmarks.runner.runs import BenchRun, Session
from unconfound.benchmarks.runner.workers import complete
from unconfound.console import note, warn
from unconfound.errors import UnconfoundError, unknown_name
from unconfound.outputs import OutputFolder
from unconfound.plugins import load_plugins
from unconfound.training.devices import choose_device

PathLike = str | os.PathLike[str]

_LARGEST_COUNT = 1000


def bench(
    name: str,
    *,
    data: PathLike | None = None,
    methods: Sequence[str] | None = None,
    seeds: int = 3,
    profile: str | None = None,
    splits: Sequence[str] | None = None,
    selection: str | None = None,
    settings: Settings | None = None,
    jobs: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    device: str = "auto",
    plugins: Iterable[PathLike] = (),
) -> BenchResult:
    """Run methods x seeds, except the runs that `out` holds already, and write the tables there."""
    load_plugins(plugins)
    kind = benchmark_class(name)
    profile = profile or next(iter(kind.profiles))
    if profile not in kind.profiles:
        raise unknown_name("profile", profile, kind.profiles)
    oracle = _is_oracle(selection, kind)
    jobs = cpu_count() if jobs is None else jobs
    for what, count in (("seeds", seeds), ("jobs", jobs)):
        if not isinstance(count, numbers.Integral) or not 1 <= int(count) <= _LARGEST_COUNT:
            raise UnconfoundError(
                f"The number of {what} must be from 1 to {_LARGEST_COUNT}, not {count!r}."
            )
    rows, given = choose_rows(kind, _listed(methods)), settings or {}
    check_given(rows, given)
    output = OutputFolder.checked(out or Path("unconfound-bench", name), RESULT_FILES, overwrite)
    folder = output.path

    session = Session(name, None if data is None else Path(data).expanduser(), profile)
    benchmark = session.benchmark
    order = _chosen_splits(benchmark, rows, _listed(splits))
    configs = [config_for(row, benchmark.profile, given, oracle, device) for row in rows]
    runs = []
    for seed, (row, config) in product(range(seeds), zip(rows, configs, strict=True)):
        seeded = replace(config, seed=seed)
        for trial, tested in _fits(benchmark, row, order, oracle) if row.method or not seed else ():
            drawn = benchmark.draw(trial, seed)
            identity = session.identity(row, drawn, tested, seeded) | {"oracle": oracle}
            runs.append(BenchRun(row, drawn, tested, seeded, identity, folder / "runs"))
    pending = [run for run in runs if run.record() is None]
    note(f"{name}, profile {profile}: {len(pending)} of {len(runs)} runs to do, in {folder}.")
    is_cpu = choose_device(device).type == "cpu"
    failures = complete(pending, session, jobs if is_cpu else 1)
    if len(failures) == len(runs):
        raise UnconfoundError(f"No run succeeded. {failures[0]}")
    if failures:
        warn(f"{len(failures)} of {len(runs)} runs failed. Run the command again to retry them.")
    flags: dict[str, object] = {"--data": data and "DATA", "--profile": profile, "--seeds": seeds}
    flags |= {"--methods": methods and ",".join(row.name for row in rows)}
    flags |= {"--splits": splits and ",".join(order), "--selection": selection}
    words = [str(word) for flag, value in flags.items() if value for word in (flag, value)]
    words += [word for key, value in given.items() for word in ("--set", f"{key}={value}")]
    command = shlex.join(["unconfound", "bench", name, *words])
    result = collect(benchmark, command, order, runs, failures)
    with FileLock(folder / "runs" / ".locks" / "results"):  # Another bench may end just now.
        output.write(result.files())
    return result


def _listed(names: Sequence[str] | None) -> Sequence[str] | None:
    return names.split(",") if isinstance(names, str) else names


def _is_oracle(selection: str | None, benchmark: type[Benchmark]) -> bool:
    if selection not in (None, "source", "oracle"):
        raise unknown_name("selection rule", str(selection), ["source", "oracle"])
    if selection == "oracle" and not benchmark.allows_oracle:
        raise UnconfoundError(f"{benchmark.name} has no oracle rule. Leave out --selection.")
    return selection == "oracle"


def _chosen_splits(
    benchmark: Benchmark, rows: Sequence[Row], wanted: Sequence[str] | None
) -> list[str]:
    tested = (splits for row in rows for splits in benchmark.trials(row).values())
    known = list(dict.fromkeys(split for splits in tested for split in splits))
    for split in wanted or ():
        if split not in known:
            raise unknown_name("split", split, known)
    if not known:
        raise UnconfoundError(f"{benchmark.name} has no task for these methods. Choose others.")
    return [split for split in known if not wanted or split in wanted]


def _fits(
    benchmark: Benchmark, row: Row, wanted: Sequence[str], oracle: bool
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """One fit serves all of a trial's splits, unless it sees anything of them."""
    for trial, splits in benchmark.trials(row).items():
        chosen = tuple(split for split in splits if split in wanted)
        if row.takes_target or oracle:
            yield from ((trial, (split,)) for split in chosen)
        elif chosen:
            yield trial, chosen
