import subprocess
import sys

import pytest
import torch
import toy
from tiny_backbones import write_dinov2, write_resnet

from unconfound import commands
from unconfound.backbones.own_dinov2 import OwnDinov2
from unconfound.backbones.pretrained import load_backbone, reopen_backbone
from unconfound.inspection.saliency import _backbone_cam


def reopened_briefly(backbone):
    described = backbone.name, backbone.size, backbone.architecture, backbone.fingerprint
    return reopen_backbone(*described, None, is_brief=True)


@pytest.mark.parametrize("side", [56, 84])
def test_it_gives_the_librarys_features_and_heat_maps_but_shares_no_cache(tmp_path, side):
    theirs = load_backbone(write_dinov2(tmp_path), (side, side))
    ours, pixels = reopened_briefly(theirs), theirs.example(3)
    assert isinstance(ours.network, OwnDinov2)
    torch.testing.assert_close(ours(pixels), theirs(pixels), atol=1e-5, rtol=0)
    maps = [_backbone_cam(network, network, pixels, None) for network in (ours, theirs)]
    torch.testing.assert_close(*maps, atol=1e-4, rtol=0)
    assert ours.fingerprint == theirs.fingerprint
    assert ours.structure_hash != theirs.structure_hash


@pytest.mark.parametrize(
    ("write", "size"),
    [(write_dinov2, (56, 84)), (write_dinov2, (60, 60)), (write_resnet, (64, 64))],
)
def test_other_networks_and_sizes_stay_with_their_library(tmp_path, write, size):
    theirs = load_backbone(write(tmp_path), size)
    assert reopened_briefly(theirs).structure_hash == theirs.structure_hash


def test_explain_starts_without_the_slow_libraries(tmp_path):
    data, model = toy.write_folder(tmp_path / "data", *toy.bars(12)), tmp_path / "model"
    backbone = str(write_dinov2(tmp_path / "dinov2"))
    commands.fit(data, model, method="erm", backbone=backbone, epochs=1, settings={"hidden": 0})
    script = (
        "import sys; from unconfound import commands; commands.explain(*sys.argv[1:]); "
        "assert not {'transformers', 'sklearn'} & set(sys.modules)"
    )
    photo = next(data.glob("*/*"))
    subprocess.run([sys.executable, "-c", script, model, photo, tmp_path / "why"], check=True)
