"""All that `explain` finds out about a few images."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unconfound.cues.sample import to_bytes
from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.inspection.answers import Answers
from unconfound.inspection.capabilities import HasFactors
from unconfound.inspection.gallery import Codes, Gallery, Neighbour, encode
from unconfound.inspection.reliance import ImageReliance, reliance_by_image
from unconfound.inspection.saliency import branch_heat_maps, has_branch, heat_maps
from unconfound.model import Model
from unconfound.targets import Target

_NEIGHBOURS = 5
_IMAGES_SEARCHED = 300
_GRID_SIDE = 6


@dataclass(frozen=True)
class Attribution:
    """What one predictor makes of the images."""

    heat: np.ndarray  # N x H x W, for its own answer
    answers: Answers


@dataclass(frozen=True)
class Grid:
    """`mixed[i, j]` has the s of `sources[i]` and the v of `sources[j]`."""

    sources: list[Tensor]  # the given images, then any from the gallery
    names: list[str]
    mixed: Tensor


@dataclass(frozen=True)
class Explanation:
    task: Target
    method: str
    names: list[str]
    pixels: Tensor  # uint8, as the model sees them
    views: dict[str, Attribution]  # "model", after front-door's "erm" and "spurious"
    gallery: Gallery | None
    neighbours: dict[str, list[list[Neighbour]]]  # by space, then by image
    grid: Grid | None
    reliance: ImageReliance
    masks: np.ndarray | None = None  # N x H x W: what a model on views takes for the object


def explain_images(
    model: Model, images: Images, copies: int | None = None, training: Examples | None = None
) -> Explanation:
    """Neighbours come from `training`, or else from the model's gallery if it has one."""
    task, method = model.task, model.method
    names = [images.name(row) for row in range(len(images))]
    pixels, codes = images.pixels(range(len(images)), model.image_size), encode(model, images)
    gallery = (
        Gallery.of(model, training, _IMAGES_SEARCHED) if training else Gallery.kept_in(model, codes)
    )
    near = {s: gallery.nearest(s, codes[s], _NEIGHBOURS) for s in codes} if gallery else {}
    # On frozen features CSG's decoder makes features, and the supervised VAE has no v.
    draws = "v" in codes and len(method.task.x_shape) == 3
    grid = _grid(model, pixels, names, codes, gallery) if draws else None
    views, donors = _attributions(model, images), gallery.donors(task) if gallery else None
    reliance = reliance_by_image(model, images, views["model"].answers.strata, donors, copies)
    masks = model.object_masks(images)
    return Explanation(
        task, method.name, names, pixels, views, gallery, near, grid, reliance, masks
    )


def _attributions(model: Model, images: Images) -> dict[str, Attribution]:
    def attribution(predictor: Model) -> Attribution:
        answers = Answers.of(predictor, images)
        classes = answers.predicted.tolist() if answers.predicted.ndim == 1 else None
        return Attribution(heat_maps(predictor, images, classes), answers)

    found, task = {}, model.task
    if model.baseline is not None:
        plain = Model(task.uncalibrated(), model.frontend, model.baseline, model.record)
        found["erm"] = attribution(plain)
    if has_branch(model.method):
        heat, answers = branch_heat_maps(model, images)
        found["spurious"] = Attribution(heat, Answers.joined(task.uncalibrated(), [answers]))
    return found | {"model": attribution(model)}


@torch.no_grad()
def _grid(
    model: Model, pixels: Tensor, names: list[str], codes: Codes, gallery: Gallery | None
) -> Grid:
    """Each cell is the mean of p(x | s_i, v_j)."""
    assert isinstance(model.method, HasFactors)
    sources, s, v = list(pixels), codes["s"], codes["v"]
    if gallery:  # Its first rows are of different classes.
        sources += list(gallery.thumbnails[:_GRID_SIDE])
        names = names + [f"{name} (training)" for name in gallery.names]
        s, v = torch.cat([s, gallery.codes["s"]]), torch.cat([v, gallery.codes["v"]])
    s, v = (factor[:_GRID_SIDE].to(model.frontend.device) for factor in (s, v))
    rows = [model.method.generate(one.expand(len(v), -1), v) for one in s]
    mixed = to_bytes(torch.stack(rows).float().cpu()).expand(-1, -1, 3, -1, -1)
    return Grid(sources[:_GRID_SIDE], names[:_GRID_SIDE], mixed)
