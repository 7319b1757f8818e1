"""The int8 form of an exported graph, tried against the float32 one on real images."""

import time
from dataclasses import dataclass

import numpy as np

from unconfound.backbones.hub import first_line
from unconfound.console import progress
from unconfound.data.images import Images
from unconfound.errors import UnconfoundError
from unconfound.export.int8_graph import to_int8
from unconfound.export.runtime import GraphRunner, open_session

MOST_CHANGED = 0.02  # of the answers
FEWEST_IMAGES = 16
MOST_IMAGES = 500
_MOST_FOR_SCALES = 32


@dataclass(frozen=True)
class Int8Trial:
    images: int
    changed: int  # how many of their labels
    difference: float  # the largest between two probabilities
    float32_size: int  # in bytes
    float32_seconds: float  # for an image
    int8_seconds: float


def export_int8(exact: bytes, images: Images) -> tuple[bytes, Int8Trial]:
    """Some of the images set the scales, and the others test the result."""
    session = open_session(exact)
    size = GraphRunner(session, "The graph").image_size
    rows = np.random.default_rng(0).permutation(len(images))
    for_scales, for_trial = np.split(rows, [min(_MOST_FOR_SCALES, len(rows) // 4)])

    def read(row: int) -> np.ndarray:
        return images.array([row], size) / np.float32(255)

    examples = [read(row) for row in for_scales]
    try:
        content = to_int8(exact, examples)
        sessions = session, open_session(content)
    except Exception as error:  # A plug-in's graph can hold anything.
        raise UnconfoundError(
            f"Cannot convert this model to int8: {first_line(error)}. Export it in float32."
        ) from error

    answers: tuple[list[np.ndarray], ...] = [], []
    seconds: tuple[list[float], ...] = [], []
    with progress("Trying int8", len(for_trial)) as advance:
        for row in for_trial:
            feed = {"images": read(row)}
            for one, its_answers, its_seconds in zip(sessions, answers, seconds, strict=True):
                started = time.perf_counter()
                its_answers.append(one.run(None, feed)[0][0])
                its_seconds.append(time.perf_counter() - started)
            advance(1)
    before, after = np.array(answers)
    changed = int(((before.argmax(1) != after.argmax(1)) | ~np.isfinite(after).all(1)).sum())
    if changed > MOST_CHANGED * len(before):
        raise UnconfoundError(
            f"In int8, {changed} of {len(before)} images get another label, which is more than "
            f"{MOST_CHANGED:.0%}, so nothing was written. Export the model in float32."
        )
    slow, fast = np.median(seconds, axis=1).tolist()
    difference = float(np.abs(before - after).max())
    return content, Int8Trial(len(before), changed, difference, len(exact), slow, fast)
