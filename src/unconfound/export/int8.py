"""The int8 form of an exported graph, tried against the model's own on real images."""

from dataclasses import dataclass

import numpy as np

from unconfound.backbones.hub import first_line
from unconfound.backbones.quantise import quantise
from unconfound.backbones.sessions import open_session
from unconfound.backbones.towers import IMAGES
from unconfound.data.images import Images
from unconfound.errors import UnconfoundError
from unconfound.export.graph import as_file, whole_graph
from unconfound.export.runtime import GraphRunner
from unconfound.export.trial import agrees, check_varied, seconds_for_one
from unconfound.model.model import Model

MOST_CHANGED = 0.02  # of the answers
FEWEST_IMAGES = 16
MOST_IMAGES = 500
_MOST_FOR_SCALES = 32


@dataclass(frozen=True)
class Int8Trial:
    images: int
    changed: int  # how many of their answers
    difference: float  # the largest between two probabilities
    float32_size: int  # in bytes
    float32_seconds: float  # for an image
    int8_seconds: float


def quantised(model: Model, images: Images) -> tuple[bytes, GraphRunner]:
    """The file's content, and that file opened. The first images set the scales."""
    rows = range(min(_MOST_FOR_SCALES, len(images)))
    examples = [{IMAGES: images.array([row], model.image_size) / np.float32(255)} for row in rows]
    try:
        content = as_file(quantise(whole_graph(model), examples), model, "int8")
        return content, GraphRunner(open_session(content), "The graph")
    except Exception as error:  # A plug-in's graph can hold anything.
        raise UnconfoundError(
            f"Cannot convert this model to int8: {first_line(error)}. Export it as it is."
        ) from error


def export_int8(model: Model, exact: bytes, images: Images) -> tuple[bytes, Int8Trial]:
    """`exact` is the model's checked file. The first images set the scales, the others test."""
    count = min(_MOST_FOR_SCALES, len(images) // 4)
    for_trial = images.subset(range(count, len(images)))
    slow = GraphRunner(open_session(exact), "The graph")
    before, unfamiliar = zip(*slow.answers_in_pieces(for_trial), strict=True)
    answers = np.concatenate(before)
    check_varied(model, answers)
    if slow.flags_unfamiliar and np.concatenate(unfamiliar).mean() > 0.5:
        raise UnconfoundError(
            "Most of these images are unlike those that the model knows, so int8 would be made "
            "and tried for the wrong kind. Give --images like its training images."
        )

    content, fast = quantised(model, images.subset(range(count)))
    after = fast.probabilities(for_trial)
    changed = int((~agrees(model, answers, after)).sum())
    if changed > MOST_CHANGED * len(answers):
        raise UnconfoundError(
            f"In int8, {changed} of {len(answers)} images get another answer, which is more than "
            f"{MOST_CHANGED:.0%}, so nothing was written. Leave out --precision."
        )
    difference = float(np.abs(answers - after).max())
    seconds = seconds_for_one(slow, for_trial), seconds_for_one(fast, for_trial)
    return content, Int8Trial(len(answers), changed, difference, len(exact), *seconds)
