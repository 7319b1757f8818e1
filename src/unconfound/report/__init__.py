"""Self-contained HTML reports."""

from unconfound.report.audit import audit_report
from unconfound.report.bench import BenchTable, Cell, bench_report
from unconfound.report.evaluation import evaluation_report
from unconfound.report.fit import fit_report

__all__ = ["BenchTable", "Cell", "audit_report", "bench_report", "evaluation_report", "fit_report"]
