"""Self-contained HTML reports."""

from typing import TYPE_CHECKING

from unconfound.late import late_names

if TYPE_CHECKING:
    from unconfound.report.audit import audit_report
    from unconfound.report.bench import BenchTable, Cell, bench_report
    from unconfound.report.evaluation import evaluation_report
    from unconfound.report.fit import fit_report

__all__ = ["BenchTable", "Cell", "audit_report", "bench_report", "evaluation_report", "fit_report"]

__getattr__ = late_names(
    __name__,
    audit_report="audit",
    BenchTable="bench",
    Cell="bench",
    bench_report="bench",
    evaluation_report="evaluation",
    fit_report="fit",
)
