"""How long and how hard to train. Every method shares these settings."""

import math
from dataclasses import dataclass
from typing import Literal

from unconfound.settings import setting

_FEWEST_EPOCHS = 3
_MOST_EPOCHS = 100
_FEWEST_STEPS = 300


@dataclass(frozen=True)
class TrainingSettings:
    epochs: int | None = setting(None, "Passes over the data; auto follows `steps`.", at_least=1)
    steps: int = setting(
        300,
        "With auto epochs (3 to 100): steps for 5,000 images, growing as the root of the count.",
        pixels=700,
        finetune=2000,
        at_least=1,
    )
    batch_size: int = setting(128, "Images in a step.", pixels=64, finetune=32, at_least=2)
    optimiser: Literal["adamw", "adam", "rmsprop", "sgd"] = setting(
        "adamw", "adamw, adam, rmsprop, or sgd with Nesterov momentum."
    )
    lr: float = setting(2e-3, "Learning rate.", pixels=3e-3, finetune=5e-4, above=0)
    backbone_lr_factor: float = setting(
        0.1, "A pretrained backbone's share of the learning rate.", at_least=0
    )
    weight_decay: float = setting(0.01, "Decoupled for adamw, else an L2 penalty.", at_least=0)
    schedule: Literal["cosine", "constant"] = setting(
        "cosine", "cosine, after a short rise, or constant."
    )
    rise: float = setting(0.05, "The share of training that the rise takes.", above=0, at_most=1)
    clip: float | None = setting(None, "The largest norm of a step's gradients.", above=0)
    average: float = setting(
        0.0, "Average the weights over this last share of training.", at_least=0, at_most=1
    )
    checks: int = setting(6, "How often a run is validated.", at_least=1)
    selection: Literal["validation", "best", "last"] = setting(
        "validation",
        "Which check to keep: last, best, or validation (the last unless one is clearly better).",
    )
    mixed_precision: bool = setting(True, "Use bfloat16 on pixels, where that is faster.")

    def steps_per_epoch(self, examples: int) -> int:
        """Batches are of near-equal size, and none is a single example."""
        return max(1, min(math.ceil(examples / self.batch_size), examples // 2))

    def epochs_for(self, examples: int, length_factor: int = 1) -> int:
        steps = max(self.steps * math.sqrt(examples / 5000), min(self.steps, _FEWEST_STEPS))
        wanted = math.ceil(length_factor * steps / self.steps_per_epoch(examples))
        return self.epochs or min(max(wanted, _FEWEST_EPOCHS), _MOST_EPOCHS)
