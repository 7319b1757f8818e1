"""Opening the model that a command names."""

import os
from pathlib import Path

from torch import nn

from unconfound.model import Model
from unconfound.model.storage import load_model
from unconfound.training.devices import choose_device

PathLike = str | os.PathLike[str]


def open_model(model: PathLike, device: str, backbone: str | nn.Module | None) -> Model:
    return load_model(Path(model).expanduser(), choose_device(device), backbone)
