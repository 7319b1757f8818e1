"""Finds the cues that predict the label, without training a network."""

from unconfound.audit.duplicates import Duplicates
from unconfound.audit.measuring import measure_cues
from unconfound.audit.results import Audit, Finding
from unconfound.audit.running import audit_examples

__all__ = ["Audit", "Duplicates", "Finding", "audit_examples", "measure_cues"]
