"""Trying a smaller form of a model on the user's images."""

import time

import numpy as np

from unconfound.data.images import Images
from unconfound.errors import UnconfoundError
from unconfound.export.runtime import GraphRunner
from unconfound.model.predictor import Predictor
from unconfound.targets import Number

_TIMED_IMAGES = 16
_MOST_CONSTANTS = 50
_NEAR = 0.25  # of the width of the model's interval


def agrees(model: Predictor, answers: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which rows of `others` give the same class or labels as `answers`, or nearly its number."""
    if isinstance(model.task, Number):
        value, low, high = answers.T
        return np.abs(others[:, 0] - value) <= _NEAR * (high - low)
    same = np.array(_said(model, answers)) == np.array(_said(model, others))
    return same & np.isfinite(others).all(1)


def usual_answer(model: Predictor, answers: np.ndarray) -> np.ndarray:
    """In every row, the answer that agrees with most of them."""
    constants = (row[None].repeat(len(answers), 0) for row in answers[:_MOST_CONSTANTS])
    return max(constants, key=lambda constant: agrees(model, answers, constant).sum())


def check_varied(model: Predictor, answers: np.ndarray) -> None:
    """On images that all get one answer, a file that had learnt nothing would agree too."""
    if agrees(model, answers, usual_answer(model, answers)).all():
        raise UnconfoundError(
            "The model gives all of these images the same answer, so they cannot show whether a "
            "smaller one agrees with it. Give --images of every kind that it must tell apart."
        )


def seconds_for_one(runner: GraphRunner, images: Images) -> float:
    """The median, without decoding."""
    times = []
    for row in range(min(len(images), _TIMED_IMAGES)):
        batch = images.array([row], runner.image_size) / np.float32(255)
        started = time.perf_counter()
        runner.run(batch)
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def _said(model: Predictor, answers: np.ndarray) -> list[str] | np.ndarray:
    if model.task.name == "labels":
        return model.task.words(answers)
    return model.decision.choose(answers, model.classes)
