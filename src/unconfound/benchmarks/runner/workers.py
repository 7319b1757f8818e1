"""Getting the unfinished runs done: in this process, or in workers with one thread each."""

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

import cloudpickle
import torch
from joblib.externals.loky import ProcessPoolExecutor

from unconfound.allocator import keep_freed_memory
from unconfound.benchmarks.benchmark import benchmark_names, register_benchmark
from unconfound.benchmarks.runner.runs import BenchRun, Session
from unconfound.console import note
from unconfound.methods import method_class, method_names, register_method
from unconfound.plugins import load_plugins

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
_IDLE_SECONDS = 60  # after which a worker ends, as it must if its parent was killed

Outcomes = Iterator[tuple[BenchRun, str | None]]  # with the reason of each failure

_session: Session  # a worker's own


def complete(pending: list[BenchRun], session: Session, jobs: int) -> list[str]:
    """Returns a sentence for each run that failed. Another `bench` may share the folder."""
    failures: list[str] = []
    left = list(pending)

    def collect(outcomes: Outcomes) -> None:
        for run, reason in outcomes:
            if reason:
                failures.append(f"{run} failed. {reason}")
            if (record := run.record()) or reason:
                left.remove(run)
                said = f"{run}: {_summary(record)}" if record else failures[-1]
                note(f"[{len(pending) - len(left)}/{len(pending)}] {said}")

    here = _first_to_need_features(pending) if jobs > 1 and len(pending) > 1 else pending
    collect((run, session.attempt(run, wait=False)) for run in here)
    if others := [run for run in pending if run not in here]:
        collect(_in_workers(others, session, min(jobs, len(others))))
    collect((run, session.attempt(run, wait=True)) for run in list(left))
    return failures


def _summary(record: dict[str, Any]) -> str:
    firsts = (next(iter(scores.values())) for scores in record["scores"].values())
    return f"{', '.join(f'{value!s:.5}' for value in firsts)} in {record['seconds']:.1f} s"


def _first_to_need_features(runs: list[BenchRun]) -> list[BenchRun]:
    """These fill the cache with all cores. Workers would each start on the same images."""
    firsts: dict[tuple[object, ...], BenchRun] = {}
    for run in runs:
        if "frozen" in run.identity.get("network", ()):
            blocks = run.config.method == "auto", run.config.settings.get("blocks")
            firsts.setdefault((run.trial, run.config.backbone, blocks), run)
    return list(firsts.values())


def _in_workers(runs: list[BenchRun], session: Session, jobs: int) -> Outcomes:
    """loky starts fresh interpreters that, unlike multiprocessing's, don't rerun the script."""
    plugins = [m.__file__ for name, m in list(sys.modules.items()) if "unconfound_plugin_" in name]
    methods = [method_class(name) for name in {run.config.method for run in runs} - {"auto"}]
    # Classes from a script or a notebook travel by value, and others by name.
    classes = cloudpickle.dumps((type(session.benchmark), methods))
    arguments = plugins, classes, session.benchmark.data, session.profile
    pool = ProcessPoolExecutor(
        jobs, timeout=_IDLE_SECONDS, initializer=_start, initargs=arguments, env=_ONE_THREAD
    )
    try:
        for run, future in [(run, pool.submit(_attempt, run)) for run in runs]:
            try:
                yield run, future.result()
            except BrokenExecutor:
                died = "A worker died, perhaps for lack of memory. Try --jobs 1."
                yield run, None if run.record() else died
    finally:
        pool.shutdown(kill_workers=True)


def _start(plugins: Sequence[str], classes: bytes, data: Path | None, profile: str) -> None:
    global _session
    torch.set_num_threads(1)
    keep_freed_memory()
    load_plugins(plugins)
    benchmark, methods = cloudpickle.loads(classes)
    if benchmark.name not in benchmark_names():
        register_benchmark(benchmark)
    for method in methods:
        if method.name not in method_names():
            register_method(method)
    _session = Session(benchmark.name, data, profile)


def _attempt(run: BenchRun) -> str | None:
    return _session.attempt(run, wait=False)
