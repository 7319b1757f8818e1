"""Tuning the backbone under randomised acquisition, for images that frozen features do not suit."""

from unconfound.pipeline.tuning.stacking import Tuning, check_tuning, tune

__all__ = ["Tuning", "check_tuning", "tune"]
