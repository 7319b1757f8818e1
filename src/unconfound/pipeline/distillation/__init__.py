"""Distilling a model into one small network that keeps its robustness."""

from unconfound.pipeline.distillation.changes import Changes
from unconfound.pipeline.distillation.student import StudentSettings, distilled
from unconfound.pipeline.distillation.weights import untying_weights

__all__ = ["Changes", "StudentSettings", "distilled", "untying_weights"]
