"""Which images `auto` holds out to judge on."""

import torch

from unconfound.pipeline.inputs import Fold
from unconfound.pipeline.setup import Setup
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
