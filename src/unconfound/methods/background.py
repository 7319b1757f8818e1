"""The background view in a few numbers: CSG's v, and front-door's x'."""

import torch
from torch import Tensor

from unconfound.backbones.encoder import Encoder, Standardiser
from unconfound.stats.gaussian import most_factors

_LEAST_VARIANCE = 1e-6  # of the first component's


class BackgroundComponents(Encoder):
    """Its first principal components, each of unit variance.

    They keep the broad ways in which places differ. The fine ones are mostly what is left of the
    object in the view.
    """

    axes: Tensor

    def __init__(self, view_width: int, count: int) -> None:
        super().__init__()
        self.width = count
        self.standardise = Standardiser(view_width)
        self.register_buffer("axes", torch.zeros(view_width, count))

    def fit(self, views: Tensor) -> None:
        self.standardise.fit(views)
        variances, axes = torch.linalg.eigh(self.standardise(views).double().T.cov(correction=0))
        count = min(self.width, most_factors(len(views)))  # The others stay at 0.
        variances, axes = variances.flip(0)[:count], axes.flip(1)[:, :count]
        is_spanned = variances > _LEAST_VARIANCE * variances[:1]
        self.axes[:, : len(variances)] = torch.where(is_spanned, axes / variances.sqrt(), 0)

    def forward(self, views: Tensor) -> Tensor:
        return self.standardise(views) @ self.axes
