"""Pretrained networks as encoders: from timm, from transformers, or the user's own."""

import copy
import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor, nn

from unconfound.backbones.architectures import Architecture, validate
from unconfound.backbones.describing import describe, describes
from unconfound.backbones.encoder import Encoder
from unconfound.backbones.hub import (
    NAME_A_COPY,
    copies_of,
    first_line,
    hash_files,
    hash_weights,
    locate,
    revision_of,
)
from unconfound.backbones.layout import Layout, find_layout
from unconfound.backbones.libraries import PooledOutput, create_network
from unconfound.backbones.own_dinov2 import OwnDinov2
from unconfound.data.images import Size
from unconfound.errors import UnconfoundError

MAX_SIDE = 2048
_MAX_PARAMETERS = 2_000_000_000


class Pretrained(Encoder):
    """Takes N x 3 x `size` pixels from 0 to 1, and normalises them as its network expects.

    It starts in evaluation mode, with trainable weights.
    """

    mean: Tensor
    std: Tensor
    revision: str | None = None  # the commit on the Hugging Face Hub that it came from

    def __init__(
        self,
        network: nn.Module,
        name: str,
        size: Size,
        architecture: Architecture,
        weights_hash: str | None = None,
        structure_hash: str | None = None,
    ) -> None:
        super().__init__()
        self.network = network
        self.name = name
        self.size = size
        self.architecture = architecture
        self.structure_hash = structure_hash or _hash(architecture)
        self._weights_hash = weights_hash
        for statistic, neutral in (("mean", 0), ("std", 1)):
            values = torch.tensor(architecture.get(statistic, [neutral] * 3), dtype=torch.float32)
            self.register_buffer(statistic, values.view(1, 3, 1, 1), persistent=False)
        self.eval()
        if isinstance(network, PooledOutput):
            network.fix_positions(size)
        with torch.no_grad():
            self.width = self(self.example(1)).shape[1]

    def forward(self, x: Tensor) -> Tensor:
        x = (x - self.mean) / self.std
        output = self.network(x.flip(1) if self.architecture.get("bgr") else x)
        if output.ndim == 4:
            return output.mean((2, 3))
        return output.mean(1) if output.ndim == 3 else output

    @property
    def fingerprint(self) -> str:
        """A hash of weights, normalisation and size. For a loaded model, of its weight files."""
        weights = self._weights_hash or _hash_state(self.network)
        return _fingerprint(weights, self.architecture, self.size)

    def example(self, count: int) -> Tensor:
        """The same random images at every call, on this network's device."""
        generator = torch.Generator().manual_seed(0)
        return torch.rand(count, 3, *self.size, generator=generator).to(self.mean)

    @cached_property
    def layout(self) -> Layout:
        return find_layout(self, self.example(1))

    def saliency_layer(self) -> nn.Module:
        """The last layer whose output, position by position, still shapes the features."""
        if self.layout.layer is None:
            raise UnconfoundError(
                f"The backbone {self.name} has no layer with spatial positions, so it cannot "
                "show where it looks. Use a convolutional network or a vision transformer."
            )
        return self.get_submodule(self.layout.layer)

    def as_grid(self, activation: Tensor) -> Tensor:
        """The output of `saliency_layer`, or its gradient, as N x C x h x w."""
        return self.layout.as_grid(activation)


def load_backbone(name: str, size: Size | None = None) -> Pretrained:
    """A timm or transformers vision model, by name or from a folder."""
    with _constructing(name, size):
        name, folder = locate(str(name))
        architecture, default_size = describe(folder, name)
        validate(architecture)
        size = _checked(size or default_size)
        backbone = _from_folder(name, folder, architecture, size, hash_weights(folder))
        if _is_random(backbone):
            raise ValueError(
                f"'{architecture['model']}' gives other features at every call, as when it "
                "masks patches at random"
            )
        return backbone


def reopen_backbone(
    name: str,
    size: Size,
    architecture: Architecture,
    fingerprint: str,
    revision: str | None,
    is_brief: bool = False,
) -> Pretrained:
    """A saved model's backbone: built as the model describes it, with the very same weights.

    What the backbone's own small files say today has no part in it. For a brief job, a plain
    DINOv2 is built without its library. It rounds differently, so its features are cached apart.
    """
    validate(architecture)
    with _constructing(name, size, NAME_A_COPY):
        for folder in copies_of(name, revision):
            weights = hash_weights(folder)
            if _fingerprint(weights, architecture, size) != fingerprint:
                continue
            if is_brief and OwnDinov2.can_be(architecture, size):
                network, structure = OwnDinov2(architecture, size, folder), _hash([architecture])
                return Pretrained(network, name, size, architecture, weights, structure)
            return _from_folder(name, folder, architecture, size, weights)
    raise UnconfoundError(
        f"The weights of {name} are not those that this model was trained on. {NAME_A_COPY} "
        "Otherwise, fit the model again."
    )


def _from_folder(
    name: str, folder: Path, architecture: Architecture, size: Size, weights_hash: str
) -> Pretrained:
    structure = None  # Cached features are shared only between backbones that are built alike.
    if describes(architecture, folder):
        structure = hash_files(folder / "config.json")
    else:
        with suppress(RuntimeError):  # A few networks cannot be built without real tensors.
            _check_weight(architecture, size)
    network = create_network(architecture, size, folder)
    backbone = Pretrained(network, name, size, architecture, weights_hash, structure)
    backbone.revision = revision_of(folder)
    return backbone


@torch.no_grad()
def _is_random(backbone: Pretrained) -> bool:
    example, state = backbone.example(1), torch.get_rng_state()
    features = backbone(example)
    drew_numbers = not torch.equal(state, torch.get_rng_state())
    return drew_numbers and not torch.equal(features, backbone(example))


def build_backbone(architecture: Architecture, size: Size) -> Pretrained:
    """The network that `architecture` describes, ready for `load_state_dict`. Reads no file."""
    if architecture == {"source": "custom"}:
        raise UnconfoundError(
            "This model was trained with your own module as its backbone, and code is never "
            "saved. Pass the same module when you load it."
        )
    validate(architecture)
    with _constructing(architecture["model"], size, "Restore the model, or upgrade its libraries."):
        size = _checked(size)
        _check_weight(architecture, size)
        network = create_network(architecture, size, None)
        return Pretrained(network, architecture["model"], size, architecture)


def _check_weight(architecture: Architecture, size: Size) -> None:
    with torch.device("meta"):  # Weigh the network before any memory is spent on it.
        outline = create_network(architecture, size, None)
    if sum(p.numel() for p in outline.parameters()) > _MAX_PARAMETERS:
        raise ValueError(f"it has more than {_MAX_PARAMETERS:,} parameters")


def wrap_module(module: nn.Module, size: Size) -> Pretrained:
    """A copy of the user's module. It gets pixels from 0 to 1; maps or tokens are averaged."""
    name = type(module).__name__
    with _constructing(name, size):
        network = copy.deepcopy(module).cpu().float()
        backbone = Pretrained(network, name, _checked(size), {"source": "custom"})
        # Weights do not tell two `forward` methods apart. Their answers do.
        with torch.no_grad():
            backbone.structure_hash = _hash([repr(module), backbone(backbone.example(2)).tolist()])
        return backbone


@contextmanager
def _constructing(
    name: str, size: Size | None, way_out: str = "Choose another size or another backbone."
) -> Iterator[None]:
    """Leave the global random state as it was, and turn any failure into a clear error."""
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            yield
    except UnconfoundError:
        raise
    except Exception as error:  # A bad config or module can fail anywhere in others' code.
        at_size = f" at size {size}" if size else ""
        raise UnconfoundError(
            f"Cannot use {name} as a backbone{at_size}: {first_line(error)}. {way_out}"
        ) from error


def _checked(size: Size) -> Size:
    height, width = size
    if not all(isinstance(side, int) and 1 <= side <= MAX_SIDE for side in size):
        raise ValueError(f"each side must be a whole number of pixels from 1 to {MAX_SIDE}")
    return height, width


def _fingerprint(weights_hash: str, architecture: Architecture, size: Size) -> str:
    normalisation = [architecture.get(statistic) for statistic in ("mean", "std")]
    order = ["bgr"] if architecture.get("bgr") else []
    return _hash([weights_hash, normalisation, size, *order])


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _hash_state(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in network.state_dict().items():
        digest.update(name.encode())
        digest.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
