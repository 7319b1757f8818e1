"""Whether a pretrained backbone reads small images better than one trained from scratch."""

from dataclasses import replace

import numpy as np
import torch

from unconfound.console import note
from unconfound.errors import UnconfoundError
from unconfound.model.recipe import Recipe
from unconfound.pipeline.backbone import DEFAULT_BACKBONE
from unconfound.pipeline.setup import Setup, set_up
from unconfound.pipeline.trainer import Trainer
from unconfound.stats.folds import balanced_rows
from unconfound.stats.probe import fit_probe, unit_spread

_SMALLEST_SIDE = 28  # Below two patches across, a pretrained transformer has nothing to know.
_WORTH_TRYING = 0.05  # of held-out error
_MOST_TRAINING, _MOST_HELD_OUT, _RIDGE = 1000, 300, 1e-3


def on_better_backbone(trainer: Trainer, recipe: Recipe) -> tuple[Setup | None, list[str]]:
    """The fit to make in place of this one, if a probe beats `recipe`'s cnn, and the reason."""
    setup, data, config = trainer.setup, trainer.setup.data, trainer.setup.config
    spec, is_open = setup.frontend.preprocessing, config.backbone == "auto"
    is_open &= not (setup.settings.widths or setup.settings.image_size)
    if not (is_open and spec.kind == "pixels" and min(spec.image_size) >= _SMALLEST_SIDE):
        return None, []
    rng, train, val = np.random.default_rng(0), data.fold.train, data.fold.val
    if not len(val):
        return None, []
    train = train[balanced_rows(data.strata[train].numpy(), _MOST_TRAINING, rng)]
    val = val[np.sort(rng.permutation(len(val))[:_MOST_HELD_OUT])]
    own = trainer.held_out(trainer.train(recipe), val, recipe.ignore)
    if 1 - own.accuracy() <= _WORTH_TRYING:
        return None, []

    note(f"Comparing cnn with {DEFAULT_BACKBONE}.")
    try:
        other = replace(set_up(data, replace(config, backbone=DEFAULT_BACKBONE)), config=config)
    except UnconfoundError as error:
        raise UnconfoundError(f"{error} --backbone cnn needs no pretrained backbone.") from error
    images = setup.datasets.images(recipe.ignore).subset(torch.cat([train, val]).numpy())
    x = unit_spread(torch.cat(list(other.frontend.feed(images).chunks())).cpu().numpy())
    probe = fit_probe(
        x[: len(train)], data.label[train].numpy(), _RIDGE, outputs=own.logits.shape[1]
    )
    theirs = replace(own, logits=torch.from_numpy(probe(x[len(train) :])))
    gain = theirs.right - own.right
    is_better = bool(gain.mean() > gain.std(correction=0) / len(gain) ** 0.5)
    scores = " against ".join(data.task.shown(one.accuracy()) for one in (theirs, own))
    verdict = "So it is the backbone." if is_better else "That is no clear gain, so cnn stays."
    reason = f"A probe on {DEFAULT_BACKBONE} scores {scores} for cnn on {len(val)} held-out images."
    return other if is_better else None, [f"{reason} {verdict}"]
