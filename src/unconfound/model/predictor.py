"""What every classifier is, ours or anyone's. This module imports no torch."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from unconfound.data.decoding import DEFAULT_DECODING, Decoding
from unconfound.model.decision import Decision
from unconfound.model.image_hashes import Seen
from unconfound.targets import Target

if TYPE_CHECKING:
    from unconfound.data.images import Inputs, Size

# Rows of `Predictor.probabilities`, and which of their images are unfamiliar, if it can tell.
FlaggedAnswers = tuple[np.ndarray, np.ndarray | None]


class Predictor(ABC):
    """A task, and images to its answers: probabilities, or a number with its interval.

    What only some offer, such as heat maps, is in `inspection/capabilities.py`.
    """

    task: Target
    decision: Decision = Decision()  # from its probabilities to its answers
    seen: Seen = Seen()  # the images that it learnt with their labels, if it can tell

    @cached_property
    def classes(self) -> list[str]:
        """The names of the classes, of the labels or of the number."""
        return list(self.task.names)

    @abstractmethod
    def probabilities_in_pieces(self, inputs: "Inputs") -> Iterator[np.ndarray]:
        """A few rows at a time, so that memory does not grow with the number of inputs."""

    def probabilities(self, inputs: "Inputs") -> np.ndarray:
        """N x `task.columns`."""
        return np.concatenate(list(self.probabilities_in_pieces(inputs)))

    @property
    def image_size(self) -> "Size | None":
        """The size to which it resizes every image whole, or None if it does something else."""
        return None

    @property
    def decoding(self) -> Decoding:
        """How files become its pixels. Whoever decodes images for it, or to show, uses these."""
        return DEFAULT_DECODING

    @property
    def is_small(self) -> bool:
        """Whether a few thousand more images cost it next to nothing."""
        return False
