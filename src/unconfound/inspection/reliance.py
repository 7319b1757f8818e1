"""How far a model leans on each cue: how often changing that cue alone changes its answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from unconfound.audit.measuring import working_size
from unconfound.console import progress
from unconfound.cues import Intervention, cue_names
from unconfound.cues.background import BACKGROUND
from unconfound.cues.sample import chunk_length, to_bytes
from unconfound.data.images import Images, Size
from unconfound.data.sources import ArrayImages
from unconfound.inspection.answers import Answers
from unconfound.inspection.capabilities import FindsObjects
from unconfound.model.predictor import Predictor
from unconfound.stats.folds import balanced_rows, rank_in_class

_MOST_THROUGH_BACKBONE = 40  # for each cue; a laptop runs about 15 images a second
_MOST_IMAGES = 500
_MOST_PIXELS = 4_000_000
_MOST_DRAWS = 32
_COPIES_THROUGH_BACKBONE = 8  # for each cue in explain, so that it stays quick on a folder
_BACKGROUNDS = 12
_LONGEST_SIDE = 256
_MARGIN = 0.04  # of the side: masks are coarse, and a clipped object would flip answers too
_CUES_LOST_IN_THUMBNAILS = ("sharpness",)

# The images that a cue's values are learnt from, and their labels.
LabelledImages = tuple[Images, np.ndarray]


def reliance_sample_size(model: Predictor, n: int) -> int:
    """How many of `n` images `cue_reliance` changes for each cue."""
    size = model.image_size
    return min(n, _affordable(size) if size and model.is_small else _MOST_THROUGH_BACKBONE)


def cue_reliance(
    model: Predictor,
    images: Images,
    labels: np.ndarray,
    seed: int = 0,
    training: LabelledImages | None = None,
) -> dict[str, float]:
    """For each removable cue, the share of a class-balanced sample whose prediction flips.

    The cues' values come from `training`, or without it from the images themselves.
    """
    images = images.decoded_with(model.decoding)
    size = _size(model, images)
    count = reliance_sample_size(model, len(images))
    rows = balanced_rows(labels, max(count, _affordable(size)), np.random.default_rng(seed))
    pixels = images.pixels(rows, size)
    donors = _donors((_as_images(pixels), labels[rows]), training, size)
    flips = _flips(model, images.subset(rows[:count]), donors, 1, seed)
    return {cue: float(shares.mean()) for cue, shares in flips.items()}


@dataclass(frozen=True)
class ImageReliance:
    rows: list[int]  # the images that were tried
    draws: int  # changed copies of each, for each cue
    shares: dict[str, np.ndarray]  # by cue: the share of each tried image's copies that flip

    @property
    def overall(self) -> dict[str, float]:
        return {cue: float(shares.mean()) for cue, shares in self.shares.items()}

    def of_image(self, row: int) -> dict[str, float]:
        """For an image that was not tried, the best estimate is that of all the others."""
        if row not in self.rows:
            return self.overall
        return {cue: float(shares[self.rows.index(row)]) for cue, shares in self.shares.items()}


def reliance_by_image(
    model: Predictor,
    images: Images,
    predicted: np.ndarray,
    training: LabelledImages | None,
    copies: int | None = None,
) -> ImageReliance:
    """Try up to `copies` changed copies for each cue, shared evenly among unlabelled images.

    The cues' values come from `training`, or without it from the images themselves.
    """
    size = _size(model, images)
    donors = _donors((images, predicted), training, size)
    if copies is None:
        copies = max(len(images), _affordable(size)) if model.is_small else _COPIES_THROUGH_BACKBONE
    rows = sorted(balanced_rows(predicted, copies, np.random.default_rng(0)).tolist())
    draws = min(copies // len(rows), _MOST_DRAWS)
    return ImageReliance(rows, draws, _flips(model, images.subset(rows), donors, draws, seed=0))


def _donors(
    own: LabelledImages, training: LabelledImages | None, size: Size
) -> dict[str, LabelledImages]:
    donors = dict.fromkeys(cue_names(removable=True), own)
    if training is None:
        return donors
    images, labels = training
    rows = np.argsort(rank_in_class(labels), kind="stable")[: _affordable(size)]
    first = images.traits(0)
    are_smaller = first.height * first.width < size[0] * size[1]
    lost = _CUES_LOST_IN_THUMBNAILS if are_smaller else ()
    sample = _as_images(images.pixels(rows, size)), labels[rows]
    return donors | {cue: sample for cue in donors if cue not in lost}


def _flips(
    model: Predictor, images: Images, donors: Mapping[str, LabelledImages], draws: int, seed: int
) -> dict[str, np.ndarray]:
    size = _size(model, images)
    pixels = images.pixels(range(len(images)), size)
    # For a model that crops, our resizing is a change too, and must not count as a cue's.
    unchanged = images if model.image_size else _as_images(pixels)
    chunks = pixels.repeat(draws, 1, 1, 1).split(chunk_length(size))
    before = Answers.joined(model.task, [model.probabilities(unchanged)] * draws, model.decision)

    def flipped(copies: Tensor) -> np.ndarray:
        return Answers.of(model, _as_images(copies)).differ_from(before).reshape(draws, -1).mean(0)

    flips = {}
    with progress("Changing one cue at a time", len(donors)) as advance:
        for cue, (sources, labels) in donors.items():
            intervention = Intervention.fit(cue, sources, labels, size, seed)
            generator = torch.Generator().manual_seed(seed)
            changed = torch.cat([to_bytes(intervention(c / 255, generator)) for c in chunks])
            flips[cue] = flipped(changed)
            advance(1)
    if isinstance(model, FindsObjects) and (masks := model.object_masks(images)) is not None:
        sources, labels = donors["border"]
        rows = balanced_rows(labels, _BACKGROUNDS, np.random.default_rng(seed))
        if len(np.unique(labels[rows])) > 1:  # A class's own backgrounds would prove nothing.
            others = sources.subset(rows)
            holes = np.asarray(model.object_masks(others))
            places = _empty_backgrounds(others.pixels(range(len(rows)), size), holes)
            rng = np.random.default_rng(seed)
            chosen = [rng.choice(np.flatnonzero(labels[rows] != own)) for own in before.strata]
            moved = _before_backgrounds(pixels, masks, places[chosen].split(len(pixels)))
            flips[BACKGROUND.name] = flipped(moved)
    return flips


def _empty_backgrounds(pixels: Tensor, masks: np.ndarray) -> Tensor:
    """The uint8 images, N x 3 x H x W, with their objects painted over."""
    return torch.stack(list(map(_without_object, pixels, _distances(masks) <= 2)))


def _before_backgrounds(pixels: Tensor, masks: np.ndarray, draws: Sequence[Tensor]) -> Tensor:
    """The objects before each draw of N backgrounds in turn."""
    own = torch.from_numpy(np.clip(2 - 2 * _distances(masks), 0, 1)).float()[:, None]
    return torch.cat([torch.lerp(new.float(), pixels.float(), own).round().byte() for new in draws])


def _distances(masks: np.ndarray) -> np.ndarray:
    """From the object, in margins."""
    pixels = np.stack([ndimage.distance_transform_edt(~mask) for mask in masks])
    return pixels / (_MARGIN * max(masks.shape[1:]))


def _without_object(pixels: Tensor, hole: np.ndarray) -> Tensor:
    """Each pixel of the hole takes its mirror image in the hole's edge, or else the edge."""
    if hole.all():
        return pixels[:, :1, :1].expand_as(pixels)
    edge = ndimage.distance_transform_edt(hole, return_distances=False, return_indices=True)
    limits = np.array(hole.shape)[:, None, None] - 1
    mirrored = np.clip(2 * edge - np.indices(hole.shape), 0, limits)
    rows, columns = np.where(hole[tuple(mirrored)], edge, mirrored)
    return pixels[:, rows, columns]


def _size(model: Predictor, images: Images) -> Size:
    """The size at which images are changed."""
    return model.image_size or working_size(images, _LONGEST_SIDE)


def _affordable(size: Size) -> int:
    return max(_MOST_THROUGH_BACKBONE, min(_MOST_IMAGES, _MOST_PIXELS // (size[0] * size[1])))


def _as_images(pixels: Tensor) -> Images:
    return ArrayImages(pixels.permute(0, 2, 3, 1))
