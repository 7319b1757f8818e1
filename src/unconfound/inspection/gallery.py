"""The few training images that a model carries, so that `explain` needs no training data."""

import math
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np
import torch
from torch import Tensor

from unconfound.backbones.features import Precision
from unconfound.data.examples import Examples
from unconfound.data.images import Images, Size
from unconfound.errors import UnconfoundError
from unconfound.inspection.capabilities import HasFactors
from unconfound.model import Model
from unconfound.stats.folds import balanced_rows

_LONGEST_SIDE = 64
_MOST_THUMBNAIL_BYTES = 4_000_000

# An image's place in each learned space: "s" and "v" for CSG, "representation" for the others.
Codes = dict[str, Tensor]


@dataclass(frozen=True)
class Gallery:
    thumbnails: Tensor  # uint8, N x 3 x h x w
    labels: np.ndarray
    names: list[str]
    codes: Codes


def add_gallery(model: Model, examples: Examples) -> None:
    """Keep a class-balanced sample of the training rows in `model.gallery`."""
    settings = model.record.settings
    if not isinstance(examples.inputs, Images) or not settings["gallery"]:
        return
    if examples.splits is not None:
        examples = examples.subset(np.flatnonzero(examples.splits == "train"))
    examples = examples.subset(
        balanced_rows(examples.labels, settings["gallery"], np.random.default_rng(0))
    )
    images, rows = examples.inputs, range(len(examples))
    assert isinstance(images, Images)
    number_of = {name: number for number, name in enumerate(model.classes)}
    size = _thumbnail_size(model.frontend.preprocessing.image_size, len(images))
    model.gallery = {
        "thumbnails": images.pixels(rows, size),
        "labels": torch.tensor([number_of[label] for label in examples.labels]),
        **encode(model, images, settings["precision"] or "float32"),
    }
    model.record = replace(model.record, gallery=[PurePath(images.name(row)).name for row in rows])


@torch.no_grad()
def encode(model: Model, images: Images, precision: Precision = "float32") -> Codes:
    method = model.method
    chunks = model.frontend.feed(images, precision).chunks()
    if isinstance(method, HasFactors) and method.v_dim:
        s, v = zip(*map(method.factors, chunks), strict=True)
        return {"s": torch.cat(s).float().cpu(), "v": torch.cat(v).float().cpu()}
    return {"representation": torch.cat([method.represent(x) for x in chunks]).float().cpu()}


def read_gallery(model: Model, like: Codes) -> Gallery | None:
    """The model's gallery, if it has one. Its codes must be in the same spaces as `like`."""
    if not model.gallery:
        return None
    saved, names = model.gallery, model.record.gallery
    count = len(names) if isinstance(names, list) else 0
    shapes = {"labels": (count,)} | {space: (count, c.shape[1]) for space, c in like.items()}
    thumbnails = saved.get("thumbnails", torch.empty(0))
    is_whole = (
        count
        and all(name in saved and saved[name].shape == shape for name, shape in shapes.items())
        and (thumbnails.dtype, thumbnails.ndim) == (torch.uint8, 4)
        and thumbnails.shape[:2] == (count, 3)
        and thumbnails.numel()
        and ((saved["labels"] >= 0) & (saved["labels"] < len(model.classes))).all()
    )
    if not is_whole:
        raise UnconfoundError(
            "The model's gallery of training images is damaged. "
            "Restore the model from a copy, or fit it again."
        )
    codes = {space: saved[space].float() for space in like}
    return Gallery(thumbnails, saved["labels"].long().numpy(), list(map(str, names or ())), codes)


def _thumbnail_size(size: Size, count: int) -> Size:
    affordable = math.sqrt(_MOST_THUMBNAIL_BYTES / (3 * count * math.prod(size)))
    scale = min(1, _LONGEST_SIDE / max(size), affordable)
    return max(1, int(size[0] * scale)), max(1, int(size[1] * scale))
