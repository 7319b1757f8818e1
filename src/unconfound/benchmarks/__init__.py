"""One file for each benchmark. Every file here registers its own benchmarks on import."""

import importlib
import pkgutil

from unconfound.benchmarks.benchmark import (
    Benchmark,
    Metric,
    Profile,
    Row,
    describe_benchmarks,
    register_benchmark,
)
from unconfound.benchmarks.running import BenchResult, bench

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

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
