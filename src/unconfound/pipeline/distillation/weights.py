"""Weights under which the teacher's answers no longer go with the cues that it was adjusted for."""

import numpy as np
import torch
from torch import Tensor

from unconfound.audit.propensity import independence_weights, log_propensities
from unconfound.cues.available import read_cues
from unconfound.cues.photo_features import PhotoFeatures
from unconfound.data.images import Images
from unconfound.model.model import Model


def untying_weights(
    teacher: Model, images: Images, logits: Tensor, clusters: np.ndarray
) -> Tensor | None:
    """1 / p(answer | cues). No change of pixels turns a photo into a painting, so the student
    must learn that from the few images that go against the tie."""
    views, ties = teacher.frontend.views, teacher.record.adjusted_for
    if views is None or not ties or teacher.task.name != "classes":
        return None
    readings = read_cues(PhotoFeatures(views(images), text=None))
    cues = [one.scaled for cue, one in readings.items() if cue.name in ties]
    if not cues:
        return None
    answers = logits.argmax(1).unique(return_inverse=True)[1]
    log_p = log_propensities(cues, answers, clusters, torch.arange(len(answers)))
    return independence_weights(log_p, answers)
