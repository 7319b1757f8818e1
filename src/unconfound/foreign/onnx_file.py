"""An ONNX image classifier: one that `export` wrote, or anyone's."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image

from unconfound.errors import UnconfoundError
from unconfound.export.runtime import GraphRunner, is_ours, open_file
from unconfound.foreign.classifier import ForeignClassifier, missing_classes
from unconfound.foreign.preprocessing import ImageSteps
from unconfound.model.predictor import Predictor

_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}


def open_onnx(
    path: Path, classes: Sequence[str] | None, preprocess: Mapping[str, Any]
) -> Predictor:
    """A file that `export` wrote knows its classes, decoding and size, and keeps to them."""
    name, session = str(path), open_file(path)
    images, scores = _image_input(name, session), _score_output(name, session)
    if is_ours(session):
        return GraphRunner(session, name)
    if classes is None:
        raise missing_classes(name)

    batch, *axes = (side if isinstance(side, int) and side > 0 else None for side in images.shape)
    channels_first = _has_channels_first(name, axes)
    channels, height, width = axes if channels_first else (axes[2], *axes[:2])
    size = (height, width) if height and width else None
    steps = ImageSteps.read(name, preprocess, size, is_grey=channels == 1)

    def score(pictures: list[Image.Image]) -> np.ndarray:
        x = np.stack(list(map(steps, pictures))).astype(_TYPES[images.type])
        x = x.transpose(0, 3, 1, 2) if channels_first else x
        step, pieces = batch or len(x), []
        for start in range(0, len(x), step):
            # A graph of a fixed batch size gets a short batch repeated to fill it.
            full = np.resize(x[start : start + step], (step, *x.shape[1:]))
            pieces.append(session.run([scores], {images.name: full})[0].reshape(step, -1))
        return np.concatenate(pieces)[: len(x)]

    return ForeignClassifier(name, score, classes)


def _image_input(name: str, session: onnxruntime.InferenceSession) -> Any:
    inputs = session.get_inputs()
    if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type not in _TYPES:
        found = "; ".join(f"{one.name}, {one.type} of shape {one.shape}" for one in inputs)
        raise UnconfoundError(
            f"{name} must take one batch of images as floats, but it takes: {found}. "
            "In Python, wrap it in a function from images to probabilities, and pass that."
        )
    return inputs[0]


def _score_output(name: str, session: onnxruntime.InferenceSession) -> str:
    outputs = [output.name for output in session.get_outputs()]
    named = [output for output in ("probabilities", "logits") if output in outputs]
    if len(outputs) > 1 and not named:
        raise UnconfoundError(
            f"{name} has several outputs, and none is called probabilities or logits: "
            f"{', '.join(outputs)}. In Python, wrap it in a function that returns the right one."
        )
    return (named or outputs)[0]


def _has_channels_first(name: str, axes: list[int | None]) -> bool:
    first, last = axes[0] in (1, 3), axes[2] in (1, 3)
    if first == last:
        raise UnconfoundError(
            f"Cannot tell which axis of the input of {name} holds 1 or 3 channels. Export it "
            "with that axis fixed, or in Python wrap it in a function."
        )
    return first
