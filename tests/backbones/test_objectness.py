import pytest
import torch
from torch.nn import functional as F

from unconfound.backbones.views.objectness import GRID, Regrid, threshold


@pytest.mark.parametrize("grid", [5, 8, 10, 12, 18])
def test_a_background_patch_overlaps_no_patch_of_the_object(grid):
    objectness = torch.randn(3, GRID * GRID, generator=torch.Generator().manual_seed(0))
    highest = F.adaptive_max_pool2d(objectness.unflatten(1, (GRID, GRID)), grid).flatten(1)
    assert (
        Regrid(grid)
        .background(objectness, threshold(objectness))
        .equal(highest <= threshold(objectness))
    )
