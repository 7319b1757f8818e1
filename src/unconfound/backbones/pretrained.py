"""Pretrained networks as encoders: from timm, from transformers, or the user's own."""

import copy
import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor, nn

from unconfound.backbones import hub
from unconfound.backbones.architectures import Architecture, validate
from unconfound.backbones.describing import describe
from unconfound.backbones.encoder import Encoder
from unconfound.backbones.layout import Layout, find_layout
from unconfound.backbones.libraries import PooledOutput, create_network
from unconfound.data.images import Size
from unconfound.errors import UnconfoundError

MAX_SIDE = 2048
CUSTOM = {"source": "custom"}  # the architecture of a user's own module
_MAX_PARAMETERS = 2_000_000_000


class Normalise(nn.Module):
    """From RGB pixels between 0 and 1 to those that a network expects."""

    mean: Tensor
    std: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.is_bgr = bool(architecture.get("bgr"))
        for statistic, neutral in (("mean", 0), ("std", 1)):
            values = torch.tensor(architecture.get(statistic, [neutral] * 3), dtype=torch.float32)
            self.register_buffer(statistic, values.view(1, 3, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = (pixels - self.mean) / self.std
        return pixels.flip(1) if self.is_bgr else pixels


class Pretrained(Encoder):
    """From N x 3 x `size` pixels between 0 and 1 to N x `width` features.

    It starts in evaluation mode, with trainable weights.
    """

    folder: Path | None = None  # of the weights that it started from

    def __init__(
        self,
        network: nn.Module,
        name: str,
        size: Size,
        architecture: Architecture,
        weights_hash: str | None = None,
    ) -> None:
        super().__init__()
        self.network, self.normalise = network, Normalise(architecture)
        self.name, self.size, self.architecture = name, size, architecture
        self.structure_hash, self.weights_hash = _hash(architecture), weights_hash
        self.eval()
        if isinstance(network, PooledOutput):
            network.fix_positions(size)
        with torch.no_grad():
            self.width = self(self.example(1)).shape[1]

    def forward(self, x: Tensor) -> Tensor:
        output = self.network(self.normalise(x))
        if output.ndim == 4:
            return output.mean((2, 3))
        return output.mean(1) if output.ndim == 3 else output

    @property
    def is_custom(self) -> bool:
        return self.architecture == CUSTOM

    @property
    def revision(self) -> str | None:
        """The commit on the Hugging Face Hub that it came from."""
        return hub.revision_of(self.folder) if self.folder else None

    @property
    def fingerprint(self) -> str:
        """A hash of weights, normalisation and size. For a loaded model, of its weight files."""
        weights = self.weights_hash or _hash_state(self.network)
        return _fingerprint(weights, self.architecture, self.size)

    def example(self, count: int) -> Tensor:
        """The same random images at every call, on this network's device."""
        generator = torch.Generator().manual_seed(0)
        return torch.rand(count, 3, *self.size, generator=generator).to(self.normalise.mean)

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
    with constructing(name, size):
        name, folder = hub.locate(str(name))
        architecture, default_size = describe(folder, name)
        size = size or default_size
        backbone = from_folder(name, folder, architecture, size, hub.hash_weights(folder))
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
    elsewhere: Sequence[str] = (),
) -> Pretrained:
    """A saved model's backbone: built as the model describes it, with the very same weights.

    What the backbone's own small files say today has no part in it.
    """
    validate(architecture)

    def is_right(weights: str) -> bool:
        return _fingerprint(weights, architecture, size) == fingerprint

    with constructing(name, size, hub.NAME_A_COPY):
        folder, weights = hub.find_again(name, revision, is_right, elsewhere)
        return from_folder(name, folder, architecture, size, weights)


def from_folder(
    name: str, folder: Path, architecture: Architecture, size: Size, weights_hash: str
) -> Pretrained:
    network = checked_network(architecture, size, folder)
    backbone = Pretrained(network, name, size, architecture, weights_hash)
    backbone.folder = folder
    return backbone


@torch.no_grad()
def _is_random(backbone: Pretrained) -> bool:
    example, state = backbone.example(1), torch.get_rng_state()
    features = backbone(example)
    drew_numbers = not torch.equal(state, torch.get_rng_state())
    return drew_numbers and not torch.equal(features, backbone(example))


def build_backbone(architecture: Architecture, size: Size) -> Pretrained:
    """The network that `architecture` describes, ready for `load_state_dict`. Reads no file."""
    if architecture == CUSTOM:
        raise UnconfoundError(
            "This model was trained with your own module as its backbone, and code is never "
            "saved. Pass the same module when you load it."
        )
    validate(architecture)
    with constructing(architecture["model"], size, "Restore the model, or upgrade its libraries."):
        network = checked_network(architecture, size, None)
        return Pretrained(network, architecture["model"], size, architecture)


def checked_network(
    architecture: Architecture, size: Size | None, weights: Path | None
) -> nn.Module:
    """Weigh the network before any memory is spent on it, as a stranger may have described it."""
    size = size and _checked(size)
    # A few networks cannot be built without real tensors.
    with suppress(*[RuntimeError] if weights else []), torch.device("meta"):
        outline = create_network(architecture, size, None)
        if sum(p.numel() for p in outline.parameters()) > _MAX_PARAMETERS:
            raise ValueError(f"it has more than {_MAX_PARAMETERS:,} parameters")
    return create_network(architecture, size, weights).eval()


def wrap_module(module: nn.Module, size: Size) -> Pretrained:
    """A copy of the user's module. It gets pixels from 0 to 1; maps or tokens are averaged."""
    name = type(module).__name__
    with constructing(name, size):
        network = copy.deepcopy(module).cpu().float()
        backbone = Pretrained(network, name, _checked(size), CUSTOM)
        # Weights do not tell two `forward` methods apart. Their answers do.
        with torch.no_grad():
            backbone.structure_hash = _hash([repr(module), backbone(backbone.example(2)).tolist()])
        return backbone


@contextmanager
def constructing(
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
            f"Cannot use {name} as a backbone{at_size}: {hub.first_line(error)}. {way_out}"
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
