"""The report of an audit."""

from unconfound.audit import Audit
from unconfound.data.examples import Examples
from unconfound.report.page import render


def audit_report(audit: Audit, examples: Examples) -> str:
    return render("base.html", title="Audit", sentences=audit.text().splitlines())
