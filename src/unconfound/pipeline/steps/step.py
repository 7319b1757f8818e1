"""The interface of a step: one change to how any method is trained."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from torch import Tensor

from unconfound.audit import Audit
from unconfound.methods import method_class
from unconfound.methods.base import NoSettings
from unconfound.model.model import Model
from unconfound.model.recipe import Recipe
from unconfound.pipeline.inputs import Fold
from unconfound.pipeline.setup import Setup
from unconfound.pipeline.steps.proposal import HeldOut, Proposal, SearchState
from unconfound.training.batches import TrainingSet
from unconfound.training.selection import Validation


@dataclass(frozen=True)
class TrainingJob:
    """What one run learns from. Each step of its recipe returns a changed copy."""

    recipe: Recipe
    fold: Fold
    data: TrainingSet
    validation: Validation | None
    length_factor: int = 1  # multiplies the automatic number of steps
    buffers: Mapping[str, Tensor] = field(default_factory=dict)  # the method's, at the start
    trust: float = 0.0  # in the class names, from 0 to 1


class Step:
    """One instance serves one fit, so it may keep what several runs share."""

    name: ClassVar[str]  # its key in a recipe
    stage: ClassVar[int]  # steps run in this order
    Settings: ClassVar[type] = NoSettings  # its own part of `--set`

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.settings: Any = setup.resolve(self.Settings)

    def requested(self, method: str) -> Any:
        """The value that the user's options give this step, which `auto` starts from."""
        return None

    def check(self, value: Any) -> None:
        """Refuse a value that cannot run, before any features are extracted."""

    def after_audit(self, recipe: Recipe, audit: Audit) -> Recipe:
        """The recipe to start from, once the data's shortcuts are known."""
        return recipe

    def propose(self, state: SearchState) -> Proposal | None:
        """A change for `auto` to score. It asks again after each, until there is none."""
        return None

    def reasons(self, recipe: Recipe) -> list[str]:
        """Sentences for `auto`'s reasons, on what this step does in the chosen recipe."""
        return []

    def apply(self, job: TrainingJob, value: Any) -> TrainingJob:
        """Called before each run whose recipe takes this step."""
        return job

    def finish(self, model: Model, held_out: HeldOut) -> None:
        """Called once on the final model of every fit that has validation images."""

    @staticmethod
    def has_heads(method: str) -> bool:
        """Whether the method adds up one head for each block of x, as view-probes does."""
        return hasattr(method_class(method), "head_logits")


_STEPS: list[type[Step]] = []
T = TypeVar("T", bound=type[Step])


def register_step(step: T) -> T:
    _STEPS.append(step)
    return step


def all_steps() -> list[type[Step]]:
    return sorted(_STEPS, key=lambda step: step.stage)
