"""The way from a user's inputs to the x that a method sees, and the encoder that takes it."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from unconfound.backbones.encoder import Activation, Encoder, Standardiser
from unconfound.backbones.extraction import Extractor
from unconfound.backbones.pretrained import (
    CUSTOM,
    Pretrained,
    build_backbone,
    reopen_backbone,
    wrap_module,
)
from unconfound.backbones.small import SMALL_ENCODERS, Shape
from unconfound.backbones.towers import Precision, StoredBackbone, Tower, Towers, WholeImage, spans
from unconfound.backbones.tunable import Tunable, tunable
from unconfound.backbones.views.extractor import ViewExtractor, ViewSpec
from unconfound.data.decoding import DEFAULT_DECODING, Decoding
from unconfound.data.images import Images, Inputs, Size
from unconfound.errors import UnconfoundError
from unconfound.methods.base import Task
from unconfound.settings import Regime
from unconfound.targets import Target
from unconfound.training.feeds import (
    THUMBNAIL_SIZE,
    Feed,
    PixelFeed,
    PixelStore,
    VectorFeed,
    ViewFeed,
    to_x,
)

Kind = Literal["embeddings", "frozen", "pixels", "finetune"]
REGIME_OF: dict[Kind, Regime] = {
    "embeddings": "features",
    "frozen": "features",
    "pixels": "pixels",
    "finetune": "finetune",
}


TUNED = "tuned"  # the block, and the part of a model's tensors


@dataclass(frozen=True)
class TunedSpec:
    architecture: dict[str, Any]
    side: int
    width: int


@dataclass(frozen=True)
class Preprocessing:
    """Images are resized whole to `size`, as RGB from 0 to 1. Saved in model.json."""

    kind: Kind
    backbone: str | None = None
    size: Size | None = None
    width: int | None = None  # of embeddings, or of a frozen model's x
    grey: bool = False  # average the channels, because every training image was grey
    widths: tuple[int, ...] = ()  # of a small encoder's layers
    activation: Activation = "relu"
    fingerprint: str | None = None  # of a frozen backbone, whose weights are not saved
    architecture: dict[str, Any] | None = None  # of a pretrained backbone
    revision: str | None = None  # the commit on the Hugging Face Hub that the backbone came from
    decoding: Decoding = DEFAULT_DECODING
    views: ViewSpec | None = None  # of a frozen model that reads views
    precision: Precision = "float32"  # of the frozen features, in training and ever after
    tuned: TunedSpec | None = None  # of the backbone that gives a frozen model's last block

    @property
    def blocks(self) -> dict[str, slice]:
        """The named parts of x. Without views, the frozen part is the whole image."""
        tuned = {TUNED: self.tuned.width} if self.tuned else {}
        whole = {"whole": (self.width or 0) - tuned.get(TUNED, 0)}
        return spans((self.views.blocks if self.views else whole) | tuned)

    @property
    def has_custom_backbone(self) -> bool:
        return self.architecture == CUSTOM

    @property
    def regime(self) -> Regime:
        return REGIME_OF[self.kind]

    @property
    def image_size(self) -> Size:
        if self.size is None:
            raise UnconfoundError(
                f"This model was trained on embeddings of length {self.width}, so it cannot "
                "read images. Give it an (n, d) array in Python."
            )
        return self.size

    @property
    def x_shape(self) -> Shape:
        if self.width is not None:
            return (self.width,)
        return (1 if self.grey else 3, *self.image_size)

    def task(self, target: Target, n_groups: int = 0) -> Task:
        context_shape = (3, *THUMBNAIL_SIZE) if self.kind == "frozen" else self.x_shape
        shapes = self.x_shape, context_shape
        blocks = self.blocks if self.width else {}
        task = Task(len(target.names), *shapes, self.regime, self.activation, n_groups, blocks)
        task = replace(task, target=target)
        # The direction that finds objects lies in the same space as the background view.
        return replace(task, background_width=len(self.views.direction)) if self.views else task


class Frontend:
    def __init__(
        self,
        preprocessing: Preprocessing,
        device: torch.device,
        backbone: ViewExtractor | nn.Module | str | None = None,
        tuned: Tunable | None = None,
    ) -> None:
        """`backbone` stands in for the one that `preprocessing` names.

        Text names where it has moved. Several places have commas between them.
        """
        self.preprocessing, self.device, self._given = preprocessing, device, backbone
        self.tuned = tuned

    @cached_property
    def backbone(self) -> Pretrained:
        """The pretrained network, loaded when it is first needed."""
        wanted, given = self.preprocessing, self._given
        if isinstance(given, Pretrained):
            return given
        if isinstance(given, nn.Module):
            backbone = wrap_module(given, wanted.image_size)
        elif wanted.kind == "finetune" or wanted.has_custom_backbone:
            backbone = build_backbone(wanted.architecture or {}, wanted.image_size)
        else:
            return reopen_backbone(
                str(wanted.backbone),
                wanted.image_size,
                wanted.architecture or {},
                str(wanted.fingerprint),
                wanted.revision,
                [str(given)] if given else [],
            )
        if wanted.kind == "frozen" and backbone.fingerprint != wanted.fingerprint:
            raise UnconfoundError(
                f"The weights of {backbone.name} are not those that this model was trained on. "
                "Name a copy of the original with --backbone, or fit the model again."
            )
        return backbone

    @cached_property
    def extractor(self) -> Extractor:
        """Of a frozen model's blocks, but for the tuned one."""
        spec, given = self.preprocessing, self._given
        if isinstance(given, ViewExtractor):
            return given.at(spec.precision)
        if spec.views is None:
            return Extractor([WholeImage(self.backbone)], self.device, spec.precision)
        elsewhere = str(given).split(",") if given else []
        return ViewExtractor.reopen(spec.views, self.device, spec.precision, elsewhere)

    @property
    def views(self) -> ViewExtractor | None:
        extractor = self.extractor if self.preprocessing.views else None
        return extractor if isinstance(extractor, ViewExtractor) else None

    @cached_property
    def towers(self) -> list[Tower]:
        """The networks that give a frozen model's x, in order."""
        blocks, size = self.preprocessing.blocks.keys(), self.preprocessing.image_size
        first, *others = self.extractor.towers
        tuned = [StoredBackbone(self.tuned, size, TUNED, f"{TUNED}/")] if self.tuned else []
        return [first, *(tower for tower in others if tower.widths.keys() & blocks), *tuned]

    def at(self, precision: Precision) -> "Frontend":
        """The same networks, with the frozen ones in another precision."""
        spec = replace(self.preprocessing, precision=precision)
        return Frontend(spec, self.device, self.views or self.backbone, self.tuned)

    def trainable(self, side: int) -> Tunable:
        """A fresh copy of the backbone, on the CPU, for square images of about that side."""
        if self.views:
            return self.views.objects.tunable(side)
        return tunable(self.backbone.name, self.backbone.architecture, side, self.backbone.folder)

    def with_tuned(self, network: Tunable) -> "Frontend":
        """Its x ends with the features of a frozen copy of `network`, as the block `tuned`."""
        spec = self.preprocessing
        tuned = TunedSpec(network.architecture, network.size[0], network.width)
        frozen_width = (spec.width or 0) - (spec.tuned.width if spec.tuned else 0)
        spec = replace(spec, width=frozen_width + tuned.width, tuned=tuned)
        network = copy.deepcopy(network).requires_grad_(False).eval()
        network.zero_grad()
        return Frontend(spec, self.device, self.views or self.backbone, network)

    def starting_weights(self) -> str | None:
        """A hash of the pretrained weights, if there are any."""
        spec = self.preprocessing
        return spec.fingerprint if spec.architecture is None else self.backbone.fingerprint

    def new_encoder(self) -> Encoder:
        spec = self.preprocessing
        if spec.regime == "features":
            return Standardiser(spec.x_shape[0])
        if spec.kind == "finetune":
            return copy.deepcopy(self.backbone)
        return SMALL_ENCODERS[str(spec.backbone)](spec.x_shape, spec.widths, spec.activation)

    def feed(self, inputs: Inputs, keep: bool = False, masks: Images | None = None) -> Feed:
        """`keep` holds decoded pixels in memory, for inputs that will be read many times.

        `masks` are white on each image's object, and stand in for the one that views would find.
        """
        spec = self.preprocessing
        if not isinstance(inputs, Images):
            return VectorFeed(self._checked_embeddings(inputs), self.device)
        inputs = inputs.decoded_with(spec.decoding)
        if spec.kind != "frozen":
            return PixelFeed(PixelStore(inputs, spec.image_size, keep), spec.grey, self.device)
        thumbnails = PixelStore(inputs, THUMBNAIL_SIZE, keep)
        blocks = self.extractor(inputs, masks)
        x = blocks.joined([name for name in spec.blocks if name != TUNED])
        if self.tuned:
            x = np.hstack([x, Extractor(self.towers[-1:], self.device)(inputs).features])
        if spec.views is None:
            return VectorFeed(x, self.device, thumbnails)
        return ViewFeed(x, blocks.joined(["background"]), self.device, thumbnails)

    def x_from_pixels(self, pixels: Tensor) -> Tensor:
        """The differentiable way from N x 3 x H x W pixels to x. It is always in float32."""
        if self.preprocessing.kind == "frozen":
            return Towers(self.towers, self.preprocessing.blocks).to(pixels.device)(pixels)
        return to_x(pixels, self.preprocessing.grey)

    def _checked_embeddings(self, vectors: np.ndarray) -> np.ndarray:
        spec = self.preprocessing
        if spec.kind != "embeddings":
            raise UnconfoundError(
                f"This model takes images, not an array of shape {vectors.shape}. "
                "Give it paths, PIL images or an N x H x W x 3 array."
            )
        if vectors.shape[1] != spec.width:
            raise UnconfoundError(
                f"X has {vectors.shape[1]} features, but Classifier is expecting {spec.width} "
                "features as input. Use the same embedding as in training."
            )
        return vectors

    def __getstate__(self) -> dict[str, Any]:
        """Towers hold runtime sessions, and this computer's paths. They are reopened."""
        state = {name: v for name, v in vars(self).items() if name not in ("extractor", "towers")}
        return state | {"_given": None} if isinstance(self._given, ViewExtractor) else state
