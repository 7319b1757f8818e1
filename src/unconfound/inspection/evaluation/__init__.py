"""A model's answers on labelled data, and all that follows from them. One file for each task."""

from unconfound.inspection.evaluation.base import MISTAKES_SHOWN, BaseEvaluation
from unconfound.inspection.evaluation.classes import Evaluation

__all__ = ["MISTAKES_SHOWN", "BaseEvaluation", "Evaluation"]
