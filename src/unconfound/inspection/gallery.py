"""A sample of training images, and those of them that a model finds most like a given image.

It is read from the user's data. A model carries one only if `gallery` was set when it was fitted.
"""

import math
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np
import torch
from torch import Tensor

from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.data.sources import ArrayImages
from unconfound.errors import UnconfoundError
from unconfound.inspection.capabilities import HasFactors
from unconfound.inspection.reliance import LabelledImages
from unconfound.model import Model
from unconfound.stats import neighbours
from unconfound.stats.folds import balanced_rows
from unconfound.targets import Classes, Target

_LONGEST_SIDE = 64
_MOST_THUMBNAIL_BYTES = 4_000_000

# An image's place in each learned space: "s" and "v" for CSG, "representation" for the others.
Codes = dict[str, Tensor]


@dataclass(frozen=True)
class Neighbour:
    row: int  # in the gallery
    similarity: float


@dataclass(frozen=True)
class Gallery:
    thumbnails: Tensor  # uint8, N x 3 x h x w
    labels: np.ndarray  # as the task encodes them
    names: list[str]
    codes: Codes

    @classmethod
    def of(cls, model: Model, examples: Examples, count: int) -> "Gallery":
        """From a class-balanced sample of the images."""
        labels = model.task.encode(examples.labels)
        rows = balanced_rows(model.task.strata(labels), count, np.random.default_rng(0))
        images, (height, width) = examples.subset(rows).inputs, model.image_size
        assert isinstance(images, Images)
        affordable = math.sqrt(_MOST_THUMBNAIL_BYTES / (3 * len(rows) * height * width))
        scale = min(1, _LONGEST_SIDE / max(height, width), affordable)
        size = max(1, int(height * scale)), max(1, int(width * scale))
        names = [PurePath(images.name(row)).name for row in range(len(rows))]
        return cls(
            images.pixels(range(len(rows)), size), labels[rows], names, encode(model, images)
        )

    def keep_in(self, model: Model) -> None:
        labels = torch.from_numpy(self.labels)
        model.gallery = {"thumbnails": self.thumbnails, "labels": labels, **self.codes}
        model.record = replace(model.record, gallery=self.names)

    @classmethod
    def kept_in(cls, model: Model, like: Codes) -> "Gallery | None":
        """The model's gallery, if it has one. Its codes must be in the same spaces as `like`."""
        if not model.gallery:
            return None
        saved, names = model.gallery, model.record.gallery or []
        thumbnails, labels = (saved.get(name, torch.empty(0)) for name in ("thumbnails", "labels"))
        shapes = {space: (len(names), codes.shape[1]) for space, codes in like.items()}
        n_classes = len(model.classes)
        is_whole = (
            all(space in saved and saved[space].shape == shape for space, shape in shapes.items())
            and (thumbnails.dtype, thumbnails.ndim) == (torch.uint8, 4)
            and (*thumbnails.shape[:2], *labels.shape[:1]) == (len(names), 3, len(names))
            and thumbnails.numel()
            and (labels.is_floating_point() or 0 <= labels.min() <= labels.max() < n_classes)
        )
        if not is_whole:
            raise UnconfoundError(
                "The model's gallery of training images is damaged. "
                "Restore the model from a copy, or fit it again."
            )
        return cls(thumbnails, labels.numpy(), names, {s: saved[s].float() for s in like})

    def donors(self, task: Target) -> LabelledImages:
        return ArrayImages(self.thumbnails.permute(0, 2, 3, 1)), task.strata(self.labels)

    def caption(self, row: int, task: Target) -> str:
        """The image's label, as the model would word the same answer."""
        y = torch.tensor(self.labels[row])
        mean = torch.arange(len(task.names)) == y if isinstance(task, Classes) else y.nan_to_num()
        return task.words(task.answers(task.link(mean.float().view(1, -1))).numpy())[0]

    def nearest(self, space: str, codes: Tensor, count: int) -> list[list[Neighbour]]:
        """For each row of `codes`, the closest images by cosine similarity, closest first.

        Both are centred first: after a ReLU or a sigmoid, all codes point much the same way.
        """
        known = self.codes[space].numpy()
        queries, known = (neighbours.directions(x, known.mean(0)) for x in (codes.numpy(), known))
        rows, distances = neighbours.nearest(queries, known, count)
        pairs = zip(rows.tolist(), (1 - distances**2 / 2).tolist(), strict=True)
        return [list(map(Neighbour, *best)) for best in pairs]


@torch.no_grad()
def encode(model: Model, images: Images) -> Codes:
    method = model.method
    chunks = model.frontend.feed(images).chunks()
    if isinstance(method, HasFactors) and method.v_dim:
        s, v = zip(*map(method.factors, chunks), strict=True)
        return {"s": torch.cat(s).float().cpu(), "v": torch.cat(v).float().cpu()}
    return {"representation": torch.cat([method.represent(x) for x in chunks]).float().cpu()}
