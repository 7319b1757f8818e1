"""A tower is one frozen network, from pixels to named blocks of features."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from unconfound.backbones.cache import remembered
from unconfound.backbones.pretrained import Pretrained
from unconfound.backbones.sessions import open_session
from unconfound.backbones.tokens import Resize
from unconfound.console import note
from unconfound.data.images import Size
from unconfound.data.sources import PilImages

if TYPE_CHECKING:
    import onnx_ir as ir

Precision = Literal["float32", "int8"]

IMAGES = "images"
PREPROCESSING_VERSION = 2  # Raise it whenever decoding or resizing gives other pixels.
GRAPH_VERSION = 3  # Raise it whenever a tower's graph, in either precision, gives other features.


class Tower(nn.Module, ABC):
    """`forward` takes the values that `inputs` names, and gives the blocks of `widths` in order.

    An input is the images, from 0 to 1; a block of an earlier tower; or one of `defaults`.
    """

    title: str
    size: Size
    widths: dict[str, int]
    inputs: tuple[str, ...] = (IMAGES,)
    defaults: Mapping[str, np.ndarray] = {}  # one row each
    takes_batches = True  # If not, its graph takes one image, and a batch is no faster.
    can_be_int8 = True
    stored_as: str | None = None  # how its weights' names begin, if a model's file holds them

    @property
    @abstractmethod
    def identity(self) -> str:
        """All that its network depends on."""

    def load(self) -> "Tower":
        """Read the weights, if that was put off. Features and graphs in the cache need none."""
        return self

    def graph_key(self, precision: Precision) -> str:
        return f"graph {GRAPH_VERSION} {precision} {self.identity}"

    def features_key(self, precision: Precision) -> str:
        """All that its features depend on, but for the image."""
        defaults = {name: row.tolist() for name, row in self.defaults.items()}
        return f"{self.graph_key(precision)} {PREPROCESSING_VERSION} {defaults}"

    def graph(self, precision: Precision) -> bytes:
        """Made once for all the models that have this tower. Raises `NotConvertible`."""

        def make() -> bytes:
            from unconfound.backbones.graphs import fold_transposes, to_bytes
            from unconfound.backbones.quantise import quantise

            model = self.convert()
            fold_transposes(model)
            if precision == "int8":
                rows = self._examples.items()
                model = quantise(model, [{n: x[[row]].numpy() for n, x in rows} for row in (0, 1)])
            return to_bytes(model)

        return remembered(self.graph_key(precision), make)

    def convert(self) -> "ir.Model":
        from unconfound.backbones.graphs import convert

        note(f"Converting {self.title} to ONNX.")
        return convert(self.load().cpu(), self._examples, list(self.widths), self.takes_batches)

    @cached_property
    def int8_session(self) -> Any:
        """It runs on the calling thread alone, and may be called from many at once."""
        return open_session(self.graph("int8"), threads=1)

    @property
    def _examples(self) -> dict[str, Tensor]:
        """The large channels are the same for any input, so photos that are always at hand do."""
        pixels = sample_photos(self.size) / 255
        return {IMAGES: pixels} | self._other_examples(len(pixels))

    def _other_examples(self, count: int) -> dict[str, Tensor]:
        return {}


class WholeImage(Tower):
    """A backbone's pooled features. Its weights must not change afterwards."""

    def __init__(
        self, backbone: Pretrained, size: Size | None = None, block: str = "whole"
    ) -> None:
        """`size` is that of the pixels that it is given, if the backbone takes another."""
        super().__init__()
        self.backbone, self.title, self.size = backbone, backbone.name, size or backbone.size
        self.resize = Resize(self.size, backbone.size)
        self.widths = {block: backbone.width}
        self.can_be_int8 = _is_transformer(backbone)
        # Convolutions are faster channels-last, but a user's module may `view` its input.
        self._is_channels_last = not (self.can_be_int8 or backbone.is_custom)

    @cached_property
    def identity(self) -> str:
        return (
            f"{self.backbone.fingerprint} {self.backbone.structure_hash} {self.size} {self.widths}"
        )

    def forward(self, images: Tensor) -> tuple[Tensor]:
        images = self.resize(images)
        if self._is_channels_last and not images.is_mps:
            images = images.contiguous(memory_format=torch.channels_last)
        return (self.backbone(images),)


class StoredBackbone(WholeImage):
    """A backbone whose weights a model stores. All of one architecture share a graph."""

    def __init__(self, backbone: Pretrained, size: Size, block: str, stored_as: str) -> None:
        super().__init__(backbone, size, block)
        self.title, self.stored_as, self.can_be_int8 = f"{self.title} (tuned)", stored_as, False

    def graph_key(self, precision: Precision) -> str:
        shape = type(self.backbone).__name__, self.backbone.size, self.size, self.widths
        return f"graph {GRAPH_VERSION} without weights {self.backbone.structure_hash} {shape}"

    def features_key(self, precision: Precision) -> str:
        return f"{super().features_key(precision)} {self.identity}"

    def graph(self, precision: Precision) -> bytes:
        """It only names its weights. `open_session` takes them."""
        from unconfound.backbones.graphs import without_weights

        return remembered(self.graph_key(precision), lambda: without_weights(self.convert()))


def sample_photos(size: Size) -> Tensor:
    """4 x 3 x `size` pixels from 0 to 255: scikit-learn's two photos, upright and upside down."""
    from sklearn.datasets import load_sample_images

    photos = PilImages(list(map(Image.fromarray, load_sample_images().images)))
    pixels = photos.pixels([0, 1], size)
    return torch.cat([pixels, pixels.flip(2)])


def _is_transformer(backbone: nn.Module) -> bool:
    """Has it attention, and most of its weights in linear layers, where int8 saves time?"""

    def weights_in(kind: type[nn.Module]) -> int:
        layers = (module for module in backbone.modules() if isinstance(module, kind))
        return sum(p.numel() for layer in layers for p in layer.parameters())

    has_attention = any("Attention" in type(module).__name__ for module in backbone.modules())
    return has_attention and weights_in(nn.Linear) > weights_in(nn.Conv2d)


class Towers(nn.Module):
    """From pixels to some blocks side by side, in float32 and with gradients."""

    def __init__(self, towers: Sequence[Tower], blocks: Iterable[str]) -> None:
        super().__init__()
        self.towers, self.blocks = nn.ModuleList(tower.load() for tower in towers), list(blocks)

    def forward(self, pixels: Tensor) -> Tensor:
        values: dict[str, Any] = {IMAGES: pixels}
        for tower in self.towers:
            assert isinstance(tower, Tower)
            for name, row in tower.defaults.items():
                values[name] = pixels.new_tensor(row).expand(len(pixels), -1)
            values |= zip(tower.widths, tower(*map(values.get, tower.inputs)), strict=True)
        return torch.cat([values[name] for name in self.blocks], dim=1)


def spans(widths: Mapping[str, int]) -> dict[str, slice]:
    """Where each block lies when they stand side by side."""
    ends = zip(widths.items(), accumulate(widths.values()), strict=True)
    return {name: slice(end - width, end) for (name, width), end in ends}
