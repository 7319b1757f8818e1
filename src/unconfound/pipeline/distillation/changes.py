"""Images in which a shortcut is broken, by changes that the teacher's own answers bear."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from unconfound.backbones.views.objectness import object_masks
from unconfound.console import progress
from unconfound.cues import Intervention
from unconfound.cues.acquisition import CHANGES, some_changes
from unconfound.cues.sample import to_bytes
from unconfound.data.images import Images
from unconfound.data.sources import ArrayImages
from unconfound.model.model import Model
from unconfound.pipeline.tuning.changes import movement
from unconfound.training.devices import generator

_MASK_SIZE = (36, 36)
_SHARE, _SHARE_MOVED = 0.3, 0.8
_TRIED_ON = 32
_MOST_MOVEMENT = 0.3


@dataclass(frozen=True)
class Changes:
    names: tuple[str, ...]
    objects: Tensor | None  # N x H x W, where the teacher finds each image's object
    ignored: Intervention | None  # the cues that the teacher was trained without

    @classmethod
    def borne_by(cls, teacher: Model, images: Images, logits: Tensor) -> "Changes":
        """A changed image keeps its answer, so a change that moves the teacher's is left out."""
        record, task, objects, ignored = teacher.record, teacher.task, None, None
        if views := teacher.frontend.views:
            objects = torch.from_numpy(object_masks(views(images)["objectness"], _MASK_SIZE))
        if cues := record.recipe.ignore:
            classes = logits.argmax(1).numpy()
            ignored = Intervention.fit(cues, images, classes, teacher.image_size, seed=0)
        names = [*["background"] * (objects is not None), "style", *CHANGES]
        names = [name for name in names if name not in record.request.keep]
        rows, borne = torch.arange(min(_TRIED_ON, len(images))), []
        with progress("Trying changes", len(names)) as advance:
            for name in names:
                changed = cls((name,), objects, None).copies(teacher, images, rows, share=1)
                moved = torch.from_numpy(np.concatenate([*teacher.apply(teacher.logits, changed)]))
                if movement(task.mean(logits[rows]), task.mean(moved)) <= _MOST_MOVEMENT:
                    borne.append(name)
                advance(1)
        return cls(tuple(borne), objects, ignored)

    def of_rows(self, rows: Tensor) -> "Changes":
        return replace(self, objects=None if self.objects is None else self.objects[rows])

    def __call__(
        self, pixels: Tensor, rows: Tensor, generator: torch.Generator, share: float = _SHARE
    ) -> Tensor:
        """Each change is made to a `share` of the images, and a new background to most."""
        pixels = self.ignored(pixels, generator) if self.ignored else pixels.clone()
        draws = torch.rand(2, len(pixels), generator=generator)
        is_moved, is_drawn = draws[0] < max(share, _SHARE_MOVED), draws[1] < share
        if "background" in self.names and self.objects is not None:
            pixels[is_moved] = _on_other_backgrounds(pixels, self.objects[rows.cpu()])[is_moved]
        if "style" in self.names and is_drawn.any():
            pixels[is_drawn] = _drawn(pixels[is_drawn], generator)
        return some_changes(pixels, dict.fromkeys(self.names, 1.0), share, generator)

    def copies(self, teacher: Model, images: Images, rows: Tensor, share: float = _SHARE) -> Images:
        """One fixed changed copy of each of these rows, at the teacher's size."""
        pixels = images.pixels(rows.numpy(), teacher.image_size) / 255
        changed = self(pixels, rows, generator("copies", self.names), share)
        return ArrayImages(to_bytes(changed).permute(0, 2, 3, 1).numpy())


def _on_other_backgrounds(pixels: Tensor, objects: Tensor) -> Tensor:
    """Each object on the next image, whose own object is first painted over."""
    objects, size = objects[:, None].to(pixels), pixels.shape[2:]
    hole = F.interpolate(F.max_pool2d(objects, 5, 1, 2), size, mode="bilinear")
    # What lies half an image away fills the hole, and else the background's mean colour.
    mean = (pixels * (1 - hole)).sum((2, 3), True) / (1 - hole).sum((2, 3), True).clamp_min(1)
    fill = torch.lerp(pixels, mean, hole).roll((size[0] // 2, size[1] // 2), (2, 3))
    backgrounds = torch.lerp(pixels, fill, hole).roll(1, 0)
    return torch.lerp(backgrounds, pixels, F.interpolate(objects, size, mode="bilinear"))


def _drawn(pixels: Tensor, generator: torch.Generator) -> Tensor:
    """Dark outlines, on white paper or on a few flat colours."""
    soft = F.avg_pool2d(pixels, 3, 1, 1, count_include_pad=False)
    edges = torch.stack(torch.gradient(soft, dim=(2, 3))).square().sum((0, 2)).sqrt()[:, None]
    ink = (edges / (edges.mean((2, 3), keepdim=True) + 1e-6) - 1.5).clamp(0, 1)
    is_paper = torch.rand(len(pixels), 1, 1, 1, generator=generator).to(pixels) < 0.5
    return torch.where(is_paper, 1.0, (3 * soft).round() / 3) * (1 - ink)
