"""The head that reads the tuned network's features in the finished model."""

import numpy as np
import torch
from torch import nn

from unconfound.model.frontend import TUNED
from unconfound.model.recipe import Recipe
from unconfound.pipeline.datasets import Datasets
from unconfound.pipeline.setup import Setup
from unconfound.stats.folds import balanced_rows
from unconfound.stats.probe import fit_probe

_RIDGE = 0.3  # on features of unit length, so that the head is close to nearest class means
_MOST_ROWS = 2000


@torch.no_grad()
def class_head(setup: Setup, recipe: Recipe, datasets: Datasets) -> nn.Linear:
    """A probe of the classes on `datasets`' tuned block, with logits of unit spread.

    The network's own head has seen only changed images with patches missing, and travels worse.
    """
    data, train = setup.data, setup.data.fold.train
    rows = train[balanced_rows(data.strata[train].numpy(), _MOST_ROWS, np.random.default_rng(0))]
    block = datasets.frontend.preprocessing.blocks[TUNED]
    x = torch.cat([x[:, block].cpu() for x in datasets.for_scoring(recipe.ignore, rows).chunks()])
    y, weights = data.label[rows], torch.ones(len(rows)).double()
    # Offsets would drown logits that are shrunk so far, so weights do the adjustment.
    if recipe.value("adjust"):
        acting = setup.covariates.acting
        weights = setup.covariates.adjustment(recipe.ignore, names=acting).weights[rows]
    weights = weights / y.bincount(weights)[y] / len(y.unique())

    centre, spread = weights.float() @ x, x.std(0).clamp_min(1e-6) * x.shape[1] ** 0.5
    z, classes = (x - centre) / spread, len(data.classes)
    probe = fit_probe(z, y.numpy(), _RIDGE, weights=weights.numpy(), outputs=classes)
    scale = 1 / (float((z.numpy() @ probe.matrix).std()) + 1e-9)
    head = nn.Linear(x.shape[1], classes)
    head.weight.copy_(scale * torch.from_numpy(probe.matrix).T / spread)
    head.bias.copy_(scale * torch.from_numpy(probe.bias) - head.weight @ centre)
    return head.to(setup.frontend.device)
