"""Working as one of several processes under `torchrun`. Alone, everything here is a no-op."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Join the other processes that `torchrun` started, unless the caller already has."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or dist.is_initialized():
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()


def from_first_process(value: Any) -> Any:
    """The value that process 0 passed."""
    box = [value]
    if world_size() > 1:
        dist.broadcast_object_list(box, src=0)
    return box[0]


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, part: Tensor) -> Tensor:
        summed = part.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(summed)
        return summed

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Total.apply(gradient)


def total(part: Tensor) -> Tensor:
    """The sum of every process's tensor. Gradients flow back to all of them."""
    return _Total.apply(part) if world_size() > 1 else part


def whole_batch(share: Tensor) -> Tensor:
    """Every process's rows, in order. A loss term that couples examples must start from this."""
    if world_size() == 1:
        return share
    counts = torch.zeros(world_size(), dtype=torch.int64, device=share.device)
    counts[rank()] = len(share)
    counts = total(counts)
    before = share.new_zeros(int(counts[: rank()].sum()), *share.shape[1:])
    after = share.new_zeros(int(counts[rank() + 1 :].sum()), *share.shape[1:])
    return total(torch.cat([before, share, after]))
