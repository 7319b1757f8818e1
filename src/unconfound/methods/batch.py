"""What a method is given at each step."""

from dataclasses import dataclass

from torch import Tensor

from unconfound.targets import Classes, Target

ANY_CLASSES = Classes(())  # Their likelihood needs no names.


@dataclass(frozen=True)
class TargetBatch:
    """Images from where the model will run. There is no label field, so none can leak."""

    x: Tensor


@dataclass(frozen=True)
class Batch:
    x: Tensor
    label: Tensor
    index: Tensor  # each example's row in the training set
    progress: float = 1.0  # the share of training that is done
    group: Tensor | None = None  # class x group cell, for methods that need groups
    context: Tensor | None = None  # x': another image with a like label, for methods that need it
    target: TargetBatch | None = None  # for methods that need a target
    offset: Tensor | None = None  # log p(y | cues), when training adjusts for cues
    background: Tensor | None = None  # each image's own background view, for methods that need it
    task: Target = ANY_CLASSES

    def log_likelihood(self, logits: Tensor) -> Tensor:
        """log p(label) for logits of shape (..., N, outputs).

        What the cues already predict is added first, so the logits need only explain the rest.
        """
        logits = logits.float() if self.offset is None else logits.float() + self.offset
        return self.task.log_likelihood(logits, self.label)

    def cross_entropy(self, logits: Tensor) -> Tensor:
        return -self.log_likelihood(logits).mean()
