"""A DINOv2 or SigLIP checkpoint, opened for the towers in this folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors import safe_open
from torch import Tensor

from unconfound.backbones import hub
from unconfound.backbones.describing import declared_normalisation
from unconfound.backbones.views.transformer import Weights
from unconfound.errors import UnconfoundError


@dataclass(frozen=True)
class Pin:
    """What a saved model keeps of a checkpoint, to find the very same one again."""

    name: str
    revision: str | None
    fingerprint: str
    mean: list[float]
    std: list[float]


@dataclass(frozen=True)
class Checkpoint:
    pin: Pin
    folder: Path

    @classmethod
    def at(cls, name: str, folder: Path) -> "Checkpoint":
        found = declared_normalisation(folder)
        weights = hub.hash_weights(folder)
        return cls(Pin(name, hub.revision_of(folder), weights, found["mean"], found["std"]), folder)

    @classmethod
    def open(cls, name: str, extra: Sequence[str] = ()) -> "Checkpoint":
        return cls.at(*hub.locate(name, extra))

    @classmethod
    def reopen(cls, pin: Pin, elsewhere: Sequence[str] = ()) -> "Checkpoint":
        """`elsewhere` names places to try first, to which it may have moved."""
        for name in elsewhere:
            folder = hub.locate(name)[1]
            if hub.hash_weights(folder) == pin.fingerprint:
                return cls(pin, folder)
        for folder in hub.copies_of(pin.name, pin.revision):
            if hub.hash_weights(folder) == pin.fingerprint:
                return cls(pin, folder)
        raise UnconfoundError(
            f"The weights of {pin.name} are not those that this model was trained on. "
            f"{hub.NAME_A_COPY} Otherwise, fit the model again."
        )

    @cached_property
    def config(self) -> dict[str, Any]:
        return hub.read_json(self.folder / "config.json")

    def weights(self, prefix: str) -> Weights:
        return read_weights(self.folder, prefix)


def read_weights(folder: Path, prefix: str) -> Weights:
    """The tensors whose names begin with `prefix`, without it."""
    found: dict[str, Tensor] = {}
    for path in sorted(folder.glob("model*.safetensors")):
        with safe_open(path, "pt") as file:
            names = (name for name in file.keys() if name.startswith(prefix))  # noqa: SIM118
            found |= {name.removeprefix(prefix): file.get_tensor(name) for name in names}
    return found


def is_dinov2(folder: Path) -> bool:
    return is_plain_dinov2(hub.read_json(folder / "config.json"))


def is_plain_dinov2(config: dict[str, Any]) -> bool:
    """Without registers, and not the giant, whose blocks differ."""
    usual = {"use_swiglu_ffn": False, "qkv_bias": True, "hidden_act": "gelu", "num_channels": 3}
    is_plain = all(config.get(key, value) == value for key, value in usual.items())
    return config.get("model_type") == "dinov2" and is_plain


def is_siglip(folder: Path) -> bool:
    return hub.read_json(folder / "config.json").get("model_type") == "siglip"
