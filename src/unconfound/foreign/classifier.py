"""Any function from images to class scores, as a predictor."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image
from scipy.special import expit, softmax

from unconfound.backbones.hub import first_line
from unconfound.console import progress
from unconfound.data.arrays import as_numpy
from unconfound.data.images import Images, Inputs, Size
from unconfound.data.names import composed
from unconfound.errors import UnconfoundError
from unconfound.model.predictor import Predictor
from unconfound.targets import Classes

_IMAGES_AT_ONCE = 8
_ROUNDING = 0.01  # of a sum of half-precision probabilities

# RGB images to N x outputs: probabilities, sigmoids or logits. Two classes may have one output.
Scorer = Callable[[list[Image.Image]], Any]


class ForeignClassifier(Predictor):
    """`outputs` names each column of the scores. Columns of one name are one class."""

    def __init__(
        self, name: str, scorer: Scorer, outputs: Sequence[str], size: Size | None = None
    ) -> None:
        """The images reach `scorer` resized whole to `size`, or else as large as they are."""
        self.name, self._scorer, self._size = name, scorer, size
        names = [composed(str(output)) for output in outputs]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        if len(numbers) < 2:
            raise UnconfoundError(
                f"{name} needs at least two classes. Give --classes a name for each output."
            )
        self.task = Classes(tuple(numbers))
        self._class_of = np.array([numbers[name] for name in names])
        self._gives_logits = False  # until a score is seen that no probability could be

    @property
    def image_size(self) -> Size | None:
        return self._size

    def probabilities_in_pieces(self, inputs: Inputs) -> Iterator[np.ndarray]:
        if not isinstance(inputs, Images):
            raise UnconfoundError(f"{self.name} takes images, not embeddings. Give it images.")
        inputs = inputs.decoded_with(self.decoding)
        with progress("Predicting", len(inputs)) as advance:
            for start in range(0, len(inputs), _IMAGES_AT_ONCE):
                rows = range(start, min(start + _IMAGES_AT_ONCE, len(inputs)))
                scores = self._scores([self._read(inputs, row) for row in rows])
                advance(len(rows))
                yield self._probabilities(scores)

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        self._gives_logits |= not ((scores >= 0) & (scores <= 1 + _ROUNDING)).all()
        if scores.shape[1] == 1:  # the score of the second class
            second = expit(scores) if self._gives_logits else scores.clip(max=1)
            scores = np.hstack([1 - second, second])
        elif self._gives_logits:
            scores = softmax(scores, axis=1)
        # Probabilities of one class add up. Sigmoids are independent, so its highest one counts.
        merge = np.add if np.allclose(scores.sum(1), 1, atol=_ROUNDING) else np.maximum
        by_class = np.full((len(scores), len(self.classes)), np.finfo(float).tiny)
        merge.at(by_class.T, self._class_of, scores.T)
        return by_class / by_class.sum(1, keepdims=True)

    def _read(self, images: Images, row: int) -> Image.Image:
        traits = images.traits(row)
        pixels = images.array([row], self._size or (traits.height, traits.width))[0]
        return Image.fromarray(pixels.transpose(1, 2, 0))

    def _scores(self, batch: list[Image.Image]) -> np.ndarray:
        try:
            scores = as_numpy(self._scorer(batch)).astype(np.float64)
        except Exception as error:  # Other people's code and graphs can fail in any way.
            raise UnconfoundError(
                f"{self.name} failed on a batch of images: {first_line(error)}. "
                "It must turn a list of RGB images into an N x classes array."
            ) from error
        if len(self._class_of) == 2 and scores.size == len(batch):
            scores = scores.reshape(-1, 1)
        elif scores.shape != (len(batch), len(self._class_of)):
            raise UnconfoundError(
                f"{self.name} gives scores of shape {scores.shape} for {len(batch)} image(s), and "
                f"{len(self._class_of)} classes are named. It must give a row for each image, and "
                "--classes must name each column, in order. For one column, name two classes."
            )
        if not np.isfinite(scores.max(1)).all():  # A single log-probability may be -inf.
            raise UnconfoundError(
                f"{self.name} gives scores that are NaN or infinite. Check its preprocessing."
            )
        return scores


def missing_classes(name: str) -> UnconfoundError:
    return UnconfoundError(
        f"{name} does not say what its classes are. Name them in the order of its outputs: "
        "--classes cat,dog or --classes FILE with a name on each line (classes= in Python)."
    )
