"""A model's answers on labelled data, and all that follows from them. One file for each task."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from unconfound.data.examples import Examples
from unconfound.inspection.evaluation.base import MISTAKES_SHOWN, BaseEvaluation
from unconfound.inspection.evaluation.classes import Evaluation
from unconfound.inspection.evaluation.labels import LabelsEvaluation
from unconfound.inspection.evaluation.number import NumberEvaluation
from unconfound.model.decision import Decision
from unconfound.targets import Labels, Number, Target

__all__ = ["MISTAKES_SHOWN", "BaseEvaluation", "Evaluation", "evaluation_of"]


def evaluation_of(
    task: Target, examples: Examples, answers: Iterable[np.ndarray], decision: Decision
) -> BaseEvaluation:
    """`answers` are the pieces that a predictor of this task gives for the examples."""
    if isinstance(task, Number):
        return NumberEvaluation.of(task, examples, answers)
    if isinstance(task, Labels):
        result = LabelsEvaluation.of(task, examples, answers)
        return replace(result, positive=decision.aims.positive)
    return Evaluation.of(list(task.names), examples, answers, decision)
