"""The towers that see an image's object and its background apart."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unconfound.backbones.extraction import MASK
from unconfound.backbones.pretrained import Normalise
from unconfound.backbones.tokens import Patches, TokenBackbone
from unconfound.backbones.towers import IMAGES, Precision, Tower
from unconfound.backbones.views.checkpoint import Checkpoint
from unconfound.backbones.views.objectness import GRID, Regrid, focus, locate_object

SIZE = (252, 252)
_OBJECT_GRID = 18
_BACKGROUND_GRID = 8
_WORD_GRID = 10  # 160 pixels, at half the cost of 224. Much below that, the embeddings fall apart.
_NO_MASK = np.zeros((1, GRID * GRID), np.float32)


class ViewTower(Tower):
    size = SIZE
    takes_batches = False  # Each image's views have their own numbers of patches.
    grids: tuple[int, ...]  # of its passes
    backbone: TokenBackbone

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.checkpoint, self.title = checkpoint, f"{checkpoint.pin.name} (views)"
        self.patches: Any = nn.ModuleList()  # `Patches`, one for each grid

    @property
    def identity(self) -> str:
        pin = self.checkpoint.pin
        return f"{type(self).__name__} {pin.fingerprint} {pin.mean} {pin.std} {pin.architecture}"

    def load(self) -> Tower:
        if not self.patches:
            self.backbone = self.checkpoint.token_backbone()
            self.network = self.backbone.network
            self.normalise = Normalise(self.checkpoint.architecture)
            self.patches.extend(Patches(self.backbone, SIZE, grid) for grid in self.grids)
        return self.eval()

    def _other_examples(self, count: int) -> dict[str, Tensor]:
        generator = torch.Generator().manual_seed(0)
        widths = {name: row.shape[1] for name, row in self.defaults.items()}
        shapes = {name: (count, widths.get(name, GRID * GRID)) for name in self.inputs[1:]}
        # Not this model's own values, as the graph serves every model.
        examples = {name: torch.randn(shape, generator=generator) for name, shape in shapes.items()}
        return examples | {MASK: torch.zeros_like(examples[MASK])}


class ObjectTower(ViewTower):
    """A vision transformer finds the object, then sees it and the background apart.

    Every token sees the whole image through attention, so pooling the object's tokens would keep
    the background. Each view is a pass of its own over the chosen patches alone.
    """

    inputs = (IMAGES, "direction", MASK)
    grids = (GRID, _OBJECT_GRID, _BACKGROUND_GRID)

    def __init__(self, checkpoint: Checkpoint, direction: Sequence[float]) -> None:
        super().__init__(checkpoint)
        self.defaults = {"direction": np.array([direction], np.float32), MASK: _NO_MASK}
        self.fine, self.coarse = Regrid(_OBJECT_GRID), Regrid(_BACKGROUND_GRID)
        names = ("whole", "objectness", "object", "object patches", "background")
        self.widths = dict.fromkeys(names, len(direction)) | {"objectness": GRID * GRID}

    def tokens(self, images: Tensor) -> Tensor:
        """Of the whole image: its prefix, then its GRID² patches."""
        patches = self.patches[0]
        return self.backbone.transform(patches.with_prefix(patches(self.normalise(images))))

    def forward(self, images: Tensor, direction: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        tokens, pixels = self.tokens(images), self.normalise(images)
        patches = tokens[:, -(GRID**2) :]
        found = (patches @ direction[:, :, None])[:, :, 0]
        objectness, cut = locate_object(found.detach(), mask)
        return (
            self.backbone.pool(tokens),
            found,
            self._see(self.patches[1], pixels, self.fine.object(objectness, cut)),
            (focus(objectness)[:, None] @ patches)[:, 0],
            self._see(self.patches[2], pixels, self.coarse.background(objectness, cut)),
        )

    def _see(self, patches: Patches, pixels: Tensor, shown: Tensor) -> Tensor:
        def features(some: Tensor) -> Tensor:
            return self.backbone.pool(self.backbone.transform(patches.with_prefix(some)))

        return _on_subsets(features, patches(pixels), shown)


class WordTower(ViewTower):
    """SigLIP places an image, its object and its background among words.

    It makes one pass, and pools all the patches or some. Each block has unit length.
    """

    inputs = (IMAGES, "objectness", MASK)
    grids = (_WORD_GRID,)

    def __init__(self, checkpoint: Checkpoint, objects: ObjectTower) -> None:
        super().__init__(checkpoint)
        self.defaults, self._key_of_objects = {MASK: _NO_MASK}, objects.features_key
        self.regrid = Regrid(_WORD_GRID)
        width = checkpoint.architecture["settings"]["hidden_size"]
        self.widths = dict.fromkeys(("words", "object words", "background words"), width)

    def features_key(self, precision: Precision) -> str:
        return f"{super().features_key(precision)} {self._key_of_objects(precision)}"

    def forward(self, images: Tensor, objectness: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        tokens = self.backbone.transform(self.patches[0](self.normalise(images)))
        located, pool = locate_object(objectness.detach(), mask), self.backbone.pool
        return (
            F.normalize(pool(tokens)),
            F.normalize(_on_subsets(pool, tokens, self.regrid.object(*located))),
            F.normalize(_on_subsets(pool, tokens, self.regrid.background(*located))),
        )


def _on_subsets(function: Callable[[Tensor], Tensor], tokens: Tensor, shown: Tensor) -> Tensor:
    """`function` of the tokens that are shown, for one image after another."""
    subsets = (tokens[n : n + 1, shown[n].nonzero()[:, 0]] for n in range(len(tokens)))
    return torch.cat([function(subset) for subset in subsets])
