"""Timing code and whole commands."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from unconfound.errors import UnconfoundError


@dataclass(frozen=True)
class Timing:
    what: str
    seconds: float
    baseline: str = ""
    its_seconds: float | None = None
    peak_bytes: int | None = None


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter() - started


def in_turns(
    ours: Callable[[], object], baseline: Callable[[], object], rounds: int
) -> tuple[float, float]:
    """Median seconds of each, after a warm-up. Taking turns spreads any disturbance over both."""
    pairs = [(seconds(ours), seconds(baseline)) for _ in range(rounds + 1)][1:]
    return statistics.median(p[0] for p in pairs), statistics.median(p[1] for p in pairs)


def run_command(*arguments: object, cache: Path | None = None) -> tuple[float, int]:
    """One `unconfound` command, perhaps with a cache of its own."""
    given = {"UNCONFOUND_CACHE": str(cache)} if cache else {}
    return run_python("-m", "unconfound", *arguments, variables=given)


def run_python(*arguments: object, variables: dict[str, str] | None = None) -> tuple[float, int]:
    """The seconds and the peak bytes of one process."""
    if not hasattr(os, "wait4"):
        raise UnconfoundError("This benchmark measures whole processes. Run it on Linux or macOS.")
    command, environment = [sys.executable, *map(str, arguments)], os.environ | (variables or {})
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log, env=environment)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - started
        if process.returncode:
            log.seek(0)
            raise UnconfoundError(f"{' '.join(command[2:4])} failed: {log.read().decode()[-500:]}")
    return elapsed, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@contextmanager
def empty_cache() -> Iterator[Path]:
    """A scratch folder, with the cache inside it so that nothing is served from earlier runs."""
    before = os.environ.get("UNCONFOUND_CACHE")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["UNCONFOUND_CACHE"] = str(Path(folder) / "cache")
        try:
            yield Path(folder)
        finally:
            del os.environ["UNCONFOUND_CACHE"]
            if before is not None:
                os.environ["UNCONFOUND_CACHE"] = before
