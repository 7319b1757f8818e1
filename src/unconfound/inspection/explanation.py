"""All that `explain` finds out about a few images."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unconfound.data.images import Images
from unconfound.inspection.counterfactuals import can_draw_counterfactuals, counterfactuals
from unconfound.inspection.gallery import Codes, Gallery, encode, read_gallery
from unconfound.inspection.neighbours import Neighbour, nearest
from unconfound.inspection.reliance import ImageReliance, reliance_by_image
from unconfound.inspection.saliency import branch_heat_maps, has_branch, heat_maps
from unconfound.model import Model

_NEIGHBOURS = 5
_GRID_SIDE = 6


@dataclass(frozen=True)
class View:
    """What one predictor makes of the images."""

    heat: np.ndarray  # N x H x W, for its own predicted class
    probabilities: np.ndarray


@dataclass(frozen=True)
class Grid:
    """`mixed[i, j]` has the s of `sources[i]` and the v of `sources[j]`."""

    sources: list[Tensor]  # the given images, then any from the gallery
    names: list[str]
    mixed: Tensor


@dataclass(frozen=True)
class Explanation:
    classes: list[str]
    method: str
    names: list[str]
    pixels: Tensor  # uint8, as the model sees them
    views: dict[str, View]  # "model", after front-door's "erm" and "spurious"
    gallery: Gallery | None
    neighbours: dict[str, list[list[Neighbour]]]  # by space, then by image
    grid: Grid | None
    reliance: ImageReliance
    masks: np.ndarray | None = None  # N x H x W: what a model on views takes for the object


def explain_images(model: Model, images: Images, copies: int | None = None) -> Explanation:
    names = [images.name(row) for row in range(len(images))]
    pixels = images.pixels(range(len(images)), model.frontend.preprocessing.image_size)
    codes = encode(model, images)
    gallery = read_gallery(model, like=codes)
    views = _views(model, images)
    neighbours = {
        space: nearest(codes[space], known, _NEIGHBOURS)
        for space, known in (gallery.codes if gallery else {}).items()
    }
    grid = _grid(model, pixels, names, codes, gallery) if can_draw_counterfactuals(model) else None
    predicted = views["model"].probabilities.argmax(1)
    reliance = reliance_by_image(model, images, predicted, gallery, copies)
    method = model.method.name
    masks = model.object_masks(images)
    return Explanation(
        model.classes, method, names, pixels, views, gallery, neighbours, grid, reliance, masks
    )


def _views(model: Model, images: Images) -> dict[str, View]:
    def view(predictor: Model) -> View:
        probabilities = predictor.probabilities(images)
        return View(heat_maps(predictor, images, probabilities.argmax(1).tolist()), probabilities)

    views = {}
    if model.baseline is not None:
        views["erm"] = view(
            Model(model.task.uncalibrated(), model.frontend, model.baseline, model.record)
        )
    if has_branch(model.method):
        views["spurious"] = View(*branch_heat_maps(model, images))
    return views | {"model": view(model)}


def _grid(
    model: Model, pixels: Tensor, names: list[str], codes: Codes, gallery: Gallery | None
) -> Grid:
    sources, s, v = list(pixels), codes["s"], codes["v"]
    if gallery:  # Its first rows are of different classes.
        sources += list(gallery.thumbnails[:_GRID_SIDE])
        names = names + [f"{name} (training)" for name in gallery.names]
        s, v = torch.cat([s, gallery.codes["s"]]), torch.cat([v, gallery.codes["v"]])
    shown = slice(_GRID_SIDE)
    return Grid(sources[shown], names[shown], counterfactuals(model, s[shown], v[shown]))
