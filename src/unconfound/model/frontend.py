"""The way from a user's inputs to the x that a method sees, and the encoder that takes it."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from unconfound.backbones.encoder import Activation, Encoder, Standardiser
from unconfound.backbones.features import FeatureExtractor, Precision
from unconfound.backbones.pretrained import Pretrained, build_backbone, reopen_backbone, wrap_module
from unconfound.backbones.small import SMALL_ENCODERS, Shape
from unconfound.backbones.views.lens import Lens, ViewFeatures, ViewSpec
from unconfound.backbones.views.viewer import spans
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


@dataclass(frozen=True)
class Preprocessing:
    """Images are resized whole to `size`, as RGB from 0 to 1. Saved in model.json."""

    kind: Kind
    backbone: str | None = None
    size: Size | None = None
    width: int | None = None  # of embeddings or frozen features
    grey: bool = False  # average the channels, because every training image was grey
    widths: tuple[int, ...] = ()  # of a small encoder's layers
    activation: Activation = "relu"
    fingerprint: str | None = None  # of a frozen backbone, whose weights are not saved
    architecture: dict[str, Any] | None = None  # of a pretrained backbone
    revision: str | None = None  # the commit on the Hugging Face Hub that the backbone came from
    decoding: Decoding = DEFAULT_DECODING
    views: ViewSpec | None = None  # of a frozen model that reads views

    @property
    def blocks(self) -> dict[str, slice]:
        """The named parts of x. Without views, all of it is the whole image."""
        widths = self.views.blocks if self.views else {"whole": self.width or 0}
        return spans(widths, widths)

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
    is_brief = False  # Set before the backbone loads, by a job for which a quick start counts most.

    def __init__(
        self,
        preprocessing: Preprocessing,
        device: torch.device,
        backbone: Pretrained | Lens | nn.Module | str | None = None,
    ) -> None:
        """`backbone` stands in for the one that `preprocessing` names."""
        self.preprocessing, self.device, self._given = preprocessing, device, backbone

    @cached_property
    def backbone(self) -> Pretrained:
        """The pretrained network, loaded when it is first needed."""
        wanted, given = self.preprocessing, self._given
        if isinstance(given, Pretrained):
            return given
        is_custom = wanted.architecture == {"source": "custom"}
        if isinstance(given, nn.Module):
            backbone = wrap_module(given, wanted.image_size)
        elif wanted.kind == "finetune" or is_custom:
            backbone = build_backbone(wanted.architecture or {}, wanted.image_size)
        else:
            name = str(given or wanted.backbone)
            return reopen_backbone(
                name,
                wanted.image_size,
                wanted.architecture or {},
                str(wanted.fingerprint),
                wanted.revision if name == wanted.backbone else None,
                self.is_brief,
            )
        if wanted.kind == "frozen" and backbone.fingerprint != wanted.fingerprint:
            raise UnconfoundError(
                f"The weights of {backbone.name} are not those that this model was trained on. "
                "Name a copy of the original with --backbone, or fit the model again."
            )
        return backbone

    @cached_property
    def lens(self) -> Lens:
        """The backbones of a model on views. Several moved ones are named with commas between."""
        spec, given = self.preprocessing.views, self._given
        assert spec is not None
        if isinstance(given, Lens):
            return given
        return Lens.reopen(spec, self.device, str(given).split(",") if given else [])

    @property
    def frozen(self) -> nn.Module:
        """The network from pixels to a frozen model's x."""
        spec = self.preprocessing
        if spec.views is None:
            return self.extractor.backbone
        return ViewFeatures(self.lens.extractor.viewer, list(spec.blocks))

    def features(self, images: Images, precision: Precision = "float32") -> np.ndarray:
        """A frozen model's x, through the cache."""
        spec = self.preprocessing
        if spec.views is None:
            return self.extractor(images, precision)
        return self.lens.extractor(images, precision).joined(list(spec.blocks))

    def choose_precision(self, images: Images) -> Precision:
        extractor = self.lens.extractor if self.preprocessing.views else self.extractor
        return extractor.choose_precision(images)

    @cached_property
    def extractor(self) -> FeatureExtractor:
        return FeatureExtractor(self.backbone, self.device)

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

    def feed(self, inputs: Inputs, precision: Precision = "float32", keep: bool = False) -> Feed:
        """`keep` holds decoded pixels in memory, for inputs that will be read many times."""
        spec = self.preprocessing
        if not isinstance(inputs, Images):
            return VectorFeed(self._checked_embeddings(inputs), self.device)
        inputs = inputs.decoded_with(spec.decoding)
        if spec.kind != "frozen":
            return PixelFeed(PixelStore(inputs, spec.image_size, keep), spec.grey, self.device)
        thumbnails = PixelStore(inputs, THUMBNAIL_SIZE, keep)
        if spec.views is None:
            return VectorFeed(self.features(inputs, precision), self.device, thumbnails)
        views = self.lens.extractor(inputs, precision)
        x, backgrounds = views.joined(list(spec.blocks)), views.joined(["background"])
        return ViewFeed(x, backgrounds, self.device, thumbnails)

    def x_from_pixels(self, pixels: Tensor) -> Tensor:
        """The differentiable way from N x 3 x H x W pixels to x."""
        if self.preprocessing.kind == "frozen":
            return self.frozen(pixels)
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
        """Extractors hold runtime sessions, and a lens this computer's paths. Both are reopened."""
        state = {name: v for name, v in vars(self).items() if name not in ("extractor", "lens")}
        return state | {"_given": None} if isinstance(self._given, Lens) else state
