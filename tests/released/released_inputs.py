"""The images and backbones that the released models were made from."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image

HERE = Path(__file__).parent
BACKBONES = HERE / "backbones"
IMAGES = HERE / "images"
OTHER_IMAGES = HERE / "other-images"
HUB_NAME = "unconfound-tests/tiny-dinov2"
# Stands in model.json for the absolute path that BACKBONES had when the model was made.
SAVED_BACKBONES = "/backbones"
CLASSES = ("bar", "post", "square")
_SHAPES = (np.s_[7:10, 2:14], np.s_[2:14, 7:10], np.s_[5:11, 5:11])


def write_shapes(folder, per_class, confounded=True, seed=0):
    """White shapes. If `confounded`, each class has a background colour of its own."""
    rng = np.random.default_rng(seed)
    for number, name in enumerate(CLASSES):
        (folder / name).mkdir(parents=True)
        for index in range(per_class):
            pixels = rng.integers(0, 40, (16, 16, 3), dtype=np.uint8)
            pixels[..., number if confounded else index % 3] += 100
            pixels[_SHAPES[number]] += 110
            pixels = np.roll(pixels, rng.integers(-1, 2, 2), (0, 1))
            Image.fromarray(pixels).save(folder / name / f"{name}-{index}.png")
    return folder


def use_hub_cache(patch, folder):
    """Make HUB_NAME a model that was downloaded earlier, and the Hub unreachable."""
    from huggingface_hub import constants

    repository, commit = folder / f"models--{HUB_NAME.replace('/', '--')}", "1" * 40
    shutil.copytree(BACKBONES / "dinov2", repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    patch.setattr(constants, "HF_HUB_CACHE", str(folder))
    patch.setattr(constants, "HF_HUB_OFFLINE", True)


def own_module():
    """A user's backbone, with weights that depend on no random generator."""
    import torch

    layer = torch.nn.Conv2d(3, 6, 3, bias=False)
    layer.weight.data = (torch.arange(162.0) * 37 % 16 / 16 - 0.5).view(6, 3, 3, 3)
    return torch.nn.Sequential(layer, torch.nn.ReLU())
