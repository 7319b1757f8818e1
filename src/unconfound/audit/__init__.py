"""Finds the cues that predict the label, without training a network."""

from typing import TYPE_CHECKING

from unconfound.lazy_imports import lazy_names

if TYPE_CHECKING:
    from unconfound.audit.duplicates import Duplicates
    from unconfound.audit.findings import Finding
    from unconfound.audit.measuring import measure_cues
    from unconfound.audit.results import Audit
    from unconfound.audit.running import audit_examples

__all__ = ["Audit", "Duplicates", "Finding", "audit_examples", "measure_cues"]

__getattr__ = lazy_names(
    __name__,
    Duplicates="duplicates",
    measure_cues="measuring",
    Audit="results",
    Finding="findings",
    audit_examples="running",
)
