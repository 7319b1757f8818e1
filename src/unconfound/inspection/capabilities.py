"""What only some predictors and methods offer. A plug-in gains each by having its members."""

from typing import Protocol, runtime_checkable

import numpy as np
from torch import Tensor

from unconfound.data.images import Images
from unconfound.methods.base import Method
from unconfound.model.frontend import Frontend
from unconfound.targets import Target


@runtime_checkable
class Differentiable(Protocol):
    """A predictor whose layers are at hand, as heat maps need."""

    task: Target
    frontend: Frontend
    method: Method

    def logits(self, x: Tensor) -> Tensor: ...


@runtime_checkable
class HasFactors(Protocol):
    """A method that splits x into a semantic factor s and a variation factor v."""

    v_dim: int

    def factors(self, x: Tensor) -> tuple[Tensor, Tensor]: ...

    def generate(self, s: Tensor, v: Tensor) -> Tensor: ...


@runtime_checkable
class AveragesOverContexts(Protocol):
    """A method that predicts the mean of its `classifier`'s probabilities over other images x'."""

    def spurious_logits(self, x: Tensor, context: Tensor) -> Tensor: ...


@runtime_checkable
class FindsObjects(Protocol):
    """A predictor that may know which pixels are the object."""

    def object_masks(self, images: Images) -> np.ndarray | None: ...


@runtime_checkable
class HasHeads(Protocol):
    """A method that adds up the logits of several heads."""

    def head_logits(self, x: Tensor) -> Tensor:
        """Heads x N x classes."""
