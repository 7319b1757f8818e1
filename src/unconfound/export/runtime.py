"""Running our own ONNX graphs. This module needs only NumPy, Pillow and ONNX Runtime."""

import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import InferenceSession

from unconfound.backbones.hub import first_line
from unconfound.backbones.sessions import Arrays, open_session, run
from unconfound.console import progress
from unconfound.data.decoding import FORMAT_1_DECODING, Decoding
from unconfound.data.images import Images, Inputs, Size, decoded_with
from unconfound.data.reading import read_unlabelled
from unconfound.errors import UnconfoundError
from unconfound.model.decision import Decision
from unconfound.model.predictor import FlaggedAnswers, Predictor
from unconfound.targets import Labels, Number, task_from_json

PRODUCER = "unconfound"
UNFAMILIARITY = "unfamiliarity"  # the second output. Above 1, or NaN, an image is unfamiliar.

# Larger batches of photos fall out of the processor's cache, and are slower.
_VALUES_AT_ONCE = 400_000
_MOST_AT_ONCE = 32


def open_file(path: Path, threads: int | None = None) -> InferenceSession:
    try:
        return open_session(path, threads)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise UnconfoundError(
            f"Cannot read {path} as an ONNX model: {first_line(error)}. "
            "Name an ONNX file, such as 'unconfound export' writes."
        ) from error


def is_ours(session: InferenceSession) -> bool:
    about = session.get_modelmeta()
    return about.producer_name == PRODUCER and "classes" in about.custom_metadata_map


class GraphRunner(Predictor):
    def __init__(
        self,
        session: InferenceSession,
        name: str,
        towers: Sequence[InferenceSession] = (),
        fixed: Arrays | None = None,
    ) -> None:
        """`towers` run first. Each reads the input, the outputs so far and the `fixed` values."""
        self.name, self._sessions, self._fixed = name, [*towers, session], dict(fixed or {})
        self.flags_unfamiliar = UNFAMILIARITY in (output.name for output in session.get_outputs())
        if not is_ours(session):
            raise UnconfoundError(
                f"{name} was not written by 'unconfound export', so its classes and the way to "
                "prepare its images are unknown. Only evaluate and check take such files."
            )
        metadata = session.get_modelmeta().custom_metadata_map
        try:
            self._input, *_ = self._sessions[0].get_inputs()
            classes = [str(label) for label in json.loads(metadata["classes"])]
            self.task = task_from_json(
                json.loads(metadata.get("task", "{}")) | {"classes": classes}
            )
            if session.get_outputs()[0].shape[1:] != [len(self.task.columns)]:
                raise ValueError("its classes do not match its output")
            self.decision = Decision.from_json(
                json.loads(metadata.get("decision", "null")), self.classes
            )
            # A file without this key comes from release 0.1, whose models have format 1.
            saved = json.loads(metadata["decoding"]) if "decoding" in metadata else None
        except (TypeError, ValueError) as error:
            raise UnconfoundError(
                f"{name} is damaged: {first_line(error)}. Export the model again."
            ) from error
        self._decoding = FORMAT_1_DECODING if saved is None else Decoding.from_json(saved)

    @property
    def decoding(self) -> Decoding:
        return self._decoding

    @property
    def image_size(self) -> Size:
        if self._input.name != "images":
            raise UnconfoundError(
                f"This model was trained on embeddings of length {self._input.shape[1]}, so it "
                "cannot read images. Give it an (n, d) array in Python."
            )
        height, width = self._input.shape[2:]
        return height, width

    def probabilities_in_pieces(self, inputs: Inputs) -> Iterator[np.ndarray]:
        return (piece for piece, _ in self.answers_in_pieces(inputs))

    def answers_in_pieces(self, inputs: Inputs) -> Iterator[FlaggedAnswers]:
        inputs = decoded_with(inputs, self.decoding)
        step = int(np.clip(_VALUES_AT_ONCE // np.prod(self._input.shape[1:]), 1, _MOST_AT_ONCE))
        step = 1 if self._input.shape[0] == 1 else step

        def read(start: int) -> np.ndarray:
            return self._batch(inputs, range(start, min(start + step, len(inputs))))

        with ThreadPoolExecutor(1) as reader, progress("Predicting", len(inputs)) as advance:
            coming = None
            for start in range(0, len(inputs), step):
                batch = coming.result() if coming else read(start)
                coming = reader.submit(read, start + step) if start + step < len(inputs) else None
                yield self.run(batch)
                advance(len(batch))

    def run(self, batch: np.ndarray) -> FlaggedAnswers:
        values = self._fixed | {self._input.name: batch}
        for session in self._sessions:
            values |= run(session, values)
        flags = ~(values[UNFAMILIARITY] <= 1) if self.flags_unfamiliar else None
        return values[self.task.output_name], flags

    def _batch(self, inputs: Inputs, rows: range) -> np.ndarray:
        if isinstance(inputs, Images):
            return inputs.array(rows, self.image_size) / np.float32(255)
        if list(inputs.shape[1:]) != self._input.shape[1:]:
            takes = " x ".join(map(str, ["N", *self._input.shape[1:]]))
            raise UnconfoundError(
                f"{self.name} takes {self._input.name} of {takes}, not an array of shape "
                f"{inputs.shape}. Give it what the model was trained on."
            )
        return inputs[rows.start : rows.stop]


class ExportedModel(GraphRunner):
    """A file that `export` wrote. It reads images exactly as `unconfound predict` does.

    `X` is an image file, a folder, a PIL image or an array, or a list of those. Several threads
    may share one instance. `threads` limits the cores that it uses.
    """

    def __init__(self, path: str | os.PathLike[str], *, threads: int | None = None) -> None:
        super().__init__(open_file(Path(path).expanduser(), threads), str(path))

    def predict(self, X: Any) -> list[Any]:
        """Each image's class (None if it is left to a person), list of labels, or number."""
        answers, task = self.probabilities(read_unlabelled(X)), self.task
        if isinstance(task, Labels):
            return [list(compress(task.names, row)) for row in task.present(answers)]
        if isinstance(task, Number):
            return answers[:, 0].tolist()
        return self.decision.labels(answers, self.classes)

    def predict_proba(self, X: Any) -> np.ndarray:
        """N x classes or labels, in the order of `classes`."""
        if isinstance(self.task, Number):
            raise UnconfoundError("This model predicts a number. Use predict or predict_interval.")
        return self.probabilities(read_unlabelled(X))

    def predict_interval(self, X: Any) -> np.ndarray:
        """N x 2: the ends of each number's 90% interval."""
        if not isinstance(self.task, Number):
            raise UnconfoundError("Only a number has an interval. Use predict_proba.")
        return self.probabilities(read_unlabelled(X))[:, 1:]
