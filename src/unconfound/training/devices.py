"""Where the work runs, and the process-wide state that it borrows while it does."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from unconfound.errors import UnconfoundError


def choose_device(name: str = "auto") -> torch.device:
    """`auto` takes CUDA, then Apple's MPS, then the CPU."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    usable = [kind for kind, is_present in present.items() if is_present]
    kind, _, number = (usable[0] if name == "auto" else str(name).lower()).partition(":")
    if kind == "cuda" and kind in usable:
        number = number or os.environ.get("LOCAL_RANK", "0")
        if number.isdecimal() and int(number) < torch.cuda.device_count():
            return torch.device(kind, int(number))
    elif kind in usable and number in ("", "0"):
        return torch.device(kind)
    raise UnconfoundError(
        f"The device '{name}' is not available here. Choose from: auto, {', '.join(usable)}."
    )


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cpu":
        return torch.cpu._is_avx512_bf16_supported()
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def derive_seed(*parts: object) -> int:
    """A seed of its own for each use, so that adding one use moves no other."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:7])


def generator(*parts: object) -> torch.Generator:
    return torch.Generator().manual_seed(derive_seed(*parts))


def reseed(device: torch.device, *parts: object) -> None:
    """Seed the generators that dropout and sampling use. Call inside `own_random_state`."""
    seed = derive_seed(*parts)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


@contextmanager
def own_random_state(device: torch.device) -> Iterator[None]:
    """Give the caller's random state back afterwards."""
    if device.type == "cpu":
        forked = torch.random.fork_rng(devices=[])
    else:
        forked = torch.random.fork_rng(devices=[device], device_type=device.type)
    with forked:
        yield


@contextmanager
def without_denormals() -> Iterator[None]:
    """Saturated sigmoids make denormal floats, on which a CPU is many times slower."""
    was_flushing = float(torch.tensor(1e-30) * 1e-10) == 0
    # Threads inherit the flag when they start, and would keep it. Start them first.
    torch.zeros(2**17).add_(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
