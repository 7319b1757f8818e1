"""What drove a predictor's most confident mistakes."""

from dataclasses import replace

from unconfound.data.images import Images
from unconfound.inspection.capabilities import Differentiable
from unconfound.inspection.evaluation import MISTAKES_SHOWN, Evaluation
from unconfound.inspection.saliency import heat_maps
from unconfound.model.predictor import Predictor


def with_heat_maps(evaluation: Evaluation, model: Predictor) -> Evaluation:
    """The evaluation with a map for each mistake that a report shows, if `model` offers maps."""
    rows, inputs = evaluation.mistakes()[:MISTAKES_SHOWN], evaluation.examples.inputs
    if not (len(rows) and isinstance(inputs, Images) and isinstance(model, Differentiable)):
        return evaluation
    answers = evaluation.predicted[rows].tolist()
    return replace(evaluation, heat=heat_maps(model, inputs.subset(rows), answers))
