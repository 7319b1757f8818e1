"""Which changes of acquisition the labels' signal bears, and whether frozen features do."""

import numpy as np
import torch
from torch import Tensor

from unconfound.backbones.pretrained import Pretrained
from unconfound.console import progress
from unconfound.cues import IntervenedImages
from unconfound.cues.acquisition import CHANGES, Strengths, randomised_acquisition
from unconfound.data.images import Images
from unconfound.model.recipe import Recipe
from unconfound.pipeline.setup import Setup
from unconfound.pipeline.tuning.network import fast_kernels
from unconfound.stats.folds import balanced_rows, fold_numbers
from unconfound.stats.probe import fit_probe, out_of_fold, unit_spread
from unconfound.training.devices import has_fast_bfloat16
from unconfound.training.feeds import PixelFeed, PixelStore
from unconfound.training.selection import logits_of

_ROWS_FOR_MOVEMENT = 32
_ROWS_FOR_SIGNAL, _ROWS_PER_CLASS, _MOST_ROWS = 96, 6, 400
_FOLDS, _RIDGE = 4, 3e-3


def allowed_changes(setup: Setup) -> Strengths:
    return {name: 1.0 for name in CHANGES if name not in setup.config.keep}


def acquired(
    setup: Setup, recipe: Recipe, strengths: Strengths, rows: Tensor, copy: int = 0
) -> Images:
    """These labelled images, each as another site might have taken it."""
    intervention = randomised_acquisition(strengths, setup.frontend.preprocessing.image_size)
    return IntervenedImages(
        setup.datasets.images(recipe.ignore).subset(rows.numpy()), intervention, copy
    )


def instability(setup: Setup, recipe: Recipe, strengths: Strengths) -> float:
    """The `movement` of whole images' frozen features under the changes.

    The answers would not show it: on the training site's images they can survive a change that
    throws the features far from any that the heads have learnt from.
    """
    train, rng = setup.data.fold.train, np.random.default_rng(0)
    rows = train[balanced_rows(setup.data.strata[train].numpy(), _ROWS_FOR_MOVEMENT, rng)]
    block = setup.frontend.preprocessing.blocks.get("whole", slice(None))
    changed = setup.frontend.feed(acquired(setup, recipe, strengths, rows))
    feeds = setup.datasets.for_scoring(recipe.ignore, rows), changed
    return movement(*(feed.x(torch.arange(len(rows)))[:, block] for feed in feeds))


def movement(old: Tensor, new: Tensor) -> float:
    """The rows' squared change, as a share of the squared distance between two old rows."""
    return float((new - old).square().sum() / (2 * (old - old.mean(0)).square().sum() + 1e-9))


def borne_changes(setup: Setup, recipe: Recipe, network: Pretrained) -> Strengths:
    """Each change at the strongest of 1, 0.5 and 0 under which half of the signal is left.

    The signal is what a probe can learn from the changed images. Colour may be the label, and a
    blur erases a crack.
    """
    data, train, device = setup.data, setup.data.fold.train, setup.frontend.device
    strata = data.strata[train].numpy()
    count = np.clip(_ROWS_PER_CLASS * len(np.unique(strata)), _ROWS_FOR_SIGNAL, _MOST_ROWS)
    rows = train[balanced_rows(strata, int(count), np.random.default_rng(0))]
    y = data.label[rows].numpy()
    folds = fold_numbers(y, data.clusters[rows], _FOLDS, seed=0)

    def lead(strengths: Strengths) -> tuple[float, float]:
        store = PixelStore(acquired(setup, recipe, strengths, rows), network.size, keep=False)
        with (
            torch.autocast(device.type, torch.bfloat16, has_fast_bfloat16(device)),
            fast_kernels(device),
        ):
            features = logits_of(network, PixelFeed(store, False, device))
        x = unit_spread(features.float().numpy())
        outputs = len(data.task.names)
        logits = out_of_fold(x, y, folds, lambda r: fit_probe(x[r], y[r], _RIDGE, outputs=outputs))
        return data.task.lead(torch.from_numpy(logits), data.label[rows])

    whole, luck = lead({})
    least, borne = min(whole / 2, whole - 2 * luck), {}
    allowed = allowed_changes(setup)
    with progress("Trying changes of acquisition", len(allowed)) as advance:
        for name in allowed:
            borne[name] = next((s for s in (1.0, 0.5) if lead({name: s})[0] >= least), 0.0)
            advance(1)
    return borne
