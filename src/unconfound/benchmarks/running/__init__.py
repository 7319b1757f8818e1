"""Running any benchmark: planning the runs, spreading them over the cores, and the tables."""

from unconfound.benchmarks.running.command import bench
from unconfound.benchmarks.running.results import BenchResult

__all__ = ["BenchResult", "bench"]
