"""Everything that a run has to remember, and its checkpoint file."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from unconfound.console import warn
from unconfound.files import write_atomically
from unconfound.training.selection import HistoryEntry

Weights = dict[str, Tensor]


def copy_weights(network: nn.Module) -> Weights:
    return {name: tensor.detach().clone() for name, tensor in network.state_dict().items()}


def tensors_to_bytes(parts: dict[str, Weights], metadata: dict[str, str] | None = None) -> bytes:
    """Several named sets of tensors as one safetensors file, under keys `part/name`."""
    flat = {
        f"{part}/{name}": tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for part, tensors in parts.items()
        for name, tensor in tensors.items()
    }
    return safetensors.torch.save(flat, metadata)


def part_of(flat: Weights, part: str) -> Weights:
    prefix = f"{part}/"
    return {key.removeprefix(prefix): t for key, t in flat.items() if key.startswith(prefix)}


@dataclass
class RunState:
    network: nn.Module
    optimiser: torch.optim.Optimizer
    step: int = 0
    history: list[HistoryEntry] = field(default_factory=list)
    term_sums: Weights = field(default_factory=dict)  # [sum, steps] of each since the last check
    averaged: Weights = field(default_factory=dict)
    averaged_count: int = 0
    best: Weights = field(default_factory=dict)
    last: Weights = field(default_factory=dict)

    def add_to_average(self) -> None:
        self.averaged_count += 1
        for name, tensor in self.network.state_dict().items():
            if name in self.averaged and tensor.is_floating_point():
                self.averaged[name].lerp_(tensor, 1 / self.averaged_count)
            else:
                self.averaged[name] = tensor.clone()

    def save(self, path: Path) -> None:
        moments = {
            f"{number}/{name}": tensor
            for number, state in self.optimiser.state_dict()["state"].items()
            for name, tensor in state.items()
        }
        parts = {name: getattr(self, name) for name in _TENSOR_FIELDS}
        parts |= {"network": self.network.state_dict(), "optimiser": moments}
        counters = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        write_atomically(path, tensors_to_bytes(parts, {"counters": json.dumps(counters)}))

    def restore(self, path: Path, device: torch.device) -> None:
        try:
            with safetensors.safe_open(path, "pt") as file:
                counters = json.loads(file.metadata()["counters"])
                flat = {key: file.get_tensor(key).to(device, copy=True) for key in file.keys()}  # noqa: SIM118
        except (safetensors.SafetensorError, OSError, ValueError, KeyError, TypeError):
            warn(f"The checkpoint {path} is damaged, so this model trains from its start.")
            return
        self.network.load_state_dict(part_of(flat, "network"))
        moments: dict[int, Weights] = {}
        for key, tensor in part_of(flat, "optimiser").items():
            number, name = key.split("/")
            moments.setdefault(int(number), {})[name] = tensor
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        for name in _TENSOR_FIELDS:
            setattr(self, name, part_of(flat, name))
        for name in _PLAIN_FIELDS:
            setattr(self, name, counters[name])


_TENSOR_FIELDS = ("term_sums", "averaged", "best", "last")
_PLAIN_FIELDS = ("step", "history", "averaged_count")
