"""Where runs happen: in this process, or in persistent workers with one thread each."""

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import cloudpickle
import torch
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from unconfound.allocator import keep_freed_memory
from unconfound.benchmarks.benchmark import benchmark_class, benchmark_names, register_benchmark
from unconfound.benchmarks.runner.session import Assignment, Session
from unconfound.methods import method_class, method_names, register_method
from unconfound.plugins import load_plugins

_ONE_THREAD = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMEXPR")
} | {"VECLIB_MAXIMUM_THREADS": "1"}
_SECONDS_BETWEEN_LOOKS_AT_PARENT = 1

_session: Session  # a worker's own


class InProcess:
    count = 1

    def __init__(self, session: Session) -> None:
        self._session = session

    def submit(self, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """`work` is a method of `Session`."""
        future: Future[Any] = Future()
        try:
            future.set_result(work(self._session, *arguments))
        except Exception as error:  # A method may fail in any way, and the other runs go on.
            future.set_exception(error)
        return future

    def close(self) -> None:
        pass


class Pool:
    """loky starts fresh interpreters that, unlike multiprocessing's, don't rerun the script."""

    def __init__(self, count: int, assignment: Assignment, methods: Sequence[str]) -> None:
        self.count = count
        # Classes from a script or a notebook travel by value, and others by name.
        classes = (benchmark_class(assignment.benchmark), [method_class(name) for name in methods])
        self._arguments = (assignment, _plugin_files(), cloudpickle.dumps(classes), os.getpid())
        # An executor for each worker, because one that dies fails all its executor's runs.
        self._latest: dict[ProcessPoolExecutor, Future[Any]] = {}

    def submit(self, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """At most `count` pieces of work may be under way."""
        idle = (executor for executor, future in self._latest.items() if future.done())
        executor = next(idle) if len(self._latest) == self.count else self._start()
        try:
            self._latest[executor] = executor.submit(_in_worker, work, *arguments)
        except BrokenProcessPool:
            del self._latest[executor]
            return self.submit(work, *arguments)
        return self._latest[executor]

    def close(self) -> None:
        for executor in self._latest:
            executor.shutdown(kill_workers=True)

    def _start(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(
            1, initializer=_start_worker, initargs=self._arguments, env=_ONE_THREAD
        )


def _plugin_files() -> list[str]:
    loaded = [name for name in list(sys.modules) if name.startswith("unconfound_plugin_")]
    return [str(sys.modules[name].__file__) for name in loaded]


def _start_worker(assignment: Assignment, plugins: list[str], classes: bytes, parent: int) -> None:
    global _session
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    torch.set_num_threads(1)
    keep_freed_memory()
    load_plugins(plugins)
    benchmark, methods = cloudpickle.loads(classes)
    known = benchmark_class(benchmark.name) if benchmark.name in benchmark_names() else None
    if known is None or known.__module__ != benchmark.__module__:
        register_benchmark(benchmark)
    for method in methods:
        if method.name not in method_names():
            register_method(method)
    _session = Session(assignment)


def _end_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(_SECONDS_BETWEEN_LOOKS_AT_PARENT)
    os._exit(1)


def _in_worker(work: Callable[..., Any], *arguments: Any) -> Any:
    return work(_session, *arguments)
