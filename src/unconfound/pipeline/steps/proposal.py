"""A step's proposal to `auto`, and the held-out logits and search state that it is made from."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from unconfound.audit import Audit
from unconfound.methods.batch import ANY_CLASSES
from unconfound.model.recipe import Recipe
from unconfound.pipeline.datasets import Cues
from unconfound.targets import Target

MOST_ODDS = 0.9  # even a perfect cue may be real signal


@dataclass(frozen=True)
class HeldOut:
    """Logits of labelled rows, from models that did not train on them."""

    rows: Tensor
    logits: Tensor
    label: Tensor
    heads: Tensor | None = None  # each head's own logits, if the method has several
    task: Target = ANY_CLASSES

    @cached_property
    def right(self) -> Tensor:
        """Each row's credit: for classes, 1 if it is right and else 0."""
        return self.task.credit(self.logits, self.label)

    def accuracy(self, weights: Tensor | None = None) -> float:
        return float(self.right.mean() if weights is None else self.right @ weights / weights.sum())


@dataclass(frozen=True)
class Shift:
    """A way in which a cue could stop following the label, and how likely that is taken to be."""

    odds: Tensor  # from 0 to 1: for each class, or one for all rows
    randomised: Cues = ()
    weights: Tensor | None = None  # for each labelled row; under them, cues and label are unrelated

    def odds_of(self, label: Tensor) -> Tensor:
        return self.odds[label] if len(self.odds) > 1 else self.odds.expand(len(label))


@dataclass(frozen=True)
class Proposal:
    """A change to the recipe. Without a `shift` it is taken as it is, and else on its score."""

    recipe: Recipe
    finding: str  # a sentence on what led to it
    shift: Shift | None = None
    removes: Cues = ()  # the cues that it takes out of the model
    keeps: Cues = ()  # those that it lets back in
    is_costly: bool = False  # judged on the validation images alone


@dataclass(frozen=True)
class SearchState:
    """The best recipe so far, and what is known about it."""

    recipe: Recipe
    held_out: HeldOut  # of that recipe, with its ignored cues randomised
    audit: Audit | None  # of what the recipe's interventions leave
    proposed: Collection[Recipe]
    kept: Collection[str]  # cues whose removal was tried, and lost
