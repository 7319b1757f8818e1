"""Which images a fit holds out to judge a recipe on, and its answers for them."""

import torch

from unconfound.model.recipe import Recipe
from unconfound.pipeline.datasets import Cues
from unconfound.pipeline.inputs import Fold
from unconfound.pipeline.setup import Setup
from unconfound.pipeline.steps import HeldOut
from unconfound.pipeline.trainer import Trainer
from unconfound.stats.folds import fold_numbers

_FOLDS = 5
# Counter-examples are rare, so where training is cheap many images are held out in turn.
_WANTED = {"features": 3000, "pixels": 100, "finetune": 50}


def validation_fold(setup: Setup) -> list[Fold]:
    return [setup.data.fold] if len(setup.data.fold.val) else []


def enough_folds(setup: Setup) -> list[Fold]:
    """The validation images, then folds of the training images until there are enough."""
    data, folds = setup.data, validation_fold(setup)
    rows = data.fold.train
    numbers = fold_numbers(
        data.strata[rows].numpy(), data.clusters[rows], _FOLDS, setup.config.seed
    )
    part = torch.from_numpy(numbers)
    for number in part.unique().tolist():
        labels = torch.cat([rows[:0], *(data.strata[fold.val] for fold in folds)])
        if (
            len(labels) >= _WANTED[setup.regime]
            and 2 * len(labels.unique()) > data.strata.max() + 1
        ):
            break
        rest = rows[part != number]
        if len(data.strata[rest].unique()) > 1:
            folds.append(Fold(f"{number}", rest, rows[part == number]))
    return folds


def cross_validate(
    trainer: Trainer, recipe: Recipe, folds: list[Fold], randomised: Cues
) -> HeldOut:
    parts = [trainer.held_out(trainer.train(recipe, fold), fold.val, randomised) for fold in folds]
    heads = [part.heads for part in parts if part.heads is not None]
    return HeldOut(
        torch.cat([part.rows for part in parts]),
        torch.cat([part.logits for part in parts]),
        torch.cat([part.label for part in parts]),
        torch.cat(heads, dim=1) if heads else None,
        parts[0].task,
    )
