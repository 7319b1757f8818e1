"""Benchmarks: their tasks, their data sets and the runner."""

from unconfound.benchmarks import tasks  # noqa: F401 (registers them)
from unconfound.benchmarks.benchmark import (
    Benchmark,
    Metric,
    Profile,
    Row,
    describe_benchmarks,
    register_benchmark,
)
from unconfound.benchmarks.runner.command import bench
from unconfound.benchmarks.runner.results import BenchResult

__all__ = [
    "BenchResult",
    "Benchmark",
    "Metric",
    "Profile",
    "Row",
    "bench",
    "describe_benchmarks",
    "register_benchmark",
]
