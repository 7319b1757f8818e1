"""Border: the backdrop, vignettes, frames, corner stamps and watermarks."""

from functools import partial

import torch
from scipy.ndimage import distance_transform_edt
from torch import Generator, Tensor

from unconfound.cues.cue import Cue, Probe, Transform, register_cue
from unconfound.cues.donors import Donors, pick, uniform
from unconfound.cues.marks import FAINTEST_MARK, RIM, Marks, find_marks
from unconfound.cues.pixel_batch import TINY, PixelBatch, depth_from_edge, dilate, per_image
from unconfound.cues.sample import Sample

_DONORS = 256
_RINGS = 4
_VISIBLE_VIGNETTE = 0.2  # between classes, in the log ratio of corner to centre


def measure(batch: PixelBatch) -> Tensor:
    """The rim's colour and texture, the lightness of each side and corner, and any vignette."""
    height, width = batch.pixels.shape[2:]
    tall, wide = max(1, round(RIM * height)), max(1, round(RIM * width))
    rows, columns = (slice(tall), slice(-tall, None)), (slice(wide), slice(-wide, None))
    grey = batch.grey[:, 0]
    patches = [grey[:, r] for r in rows] + [grey[:, :, c] for c in columns]
    patches += [grey[:, r, c] for r in rows for c in columns]
    levels = [patch.mean((1, 2)) for patch in patches]
    outline = batch.outline.mean(1)
    texture = [outline.std(1, correction=0), outline.diff(dim=1).abs().mean(1)]
    vignette = _fall_of_light(batch.pixels)[:, -2:] / 8 * ~batch.plain[:, None]
    return torch.cat([batch.outline.mean(2), torch.stack(levels + texture, dim=1), vignette], 1) / 2


def learn_probe(sample: Sample) -> Probe | None:
    marks = Marks(sample)
    return marks.scores if marks.mask.any() else None


class Cover(Transform):
    """Redraws the backdrop, and covers marks with a donor's pixels or a clean fill."""

    def __init__(self, sample: Sample) -> None:
        self.backdrop = _learn_backdrop(sample)
        if self.backdrop:
            sample = sample.changed(partial(self.backdrop, generator=Generator().manual_seed(0)))
        # A donor's patch would bring its own backdrop along.
        self.borrowed_share = 0.0 if isinstance(self.backdrop, SwapBackdrop) else 0.6

        marks, depth = find_marks(sample), depth_from_edge(*sample.size)
        if self.backdrop and (marks.sees_object or not marks.mask.any()):
            mask = depth < 0
        elif marks.mask.any():
            # The margin hides the halo that resizing and JPEG leave around a mark.
            mask = dilate(marks.mask, 1 + min(sample.size) // 64)
        else:
            mask = depth < (RIM if sample.plain else 2 * RIM)
        if mask.all():
            mask = depth < depth.max()
        self.reach = 1.0 if self.backdrop else float(mask.float().mean())
        self.places = mask.flatten().nonzero()[:, 0]
        self.nearest, self.mirrored = _clean_sources(mask)
        donors = sample.pixels[:_DONORS].flatten(2)
        self.patches = donors[:, :, self.places]
        self.flat_fill = bool(mask.any()) and _is_flat(donors[:, :, self.nearest] / 255)

    def __call__(self, pixels: Tensor, generator: Generator) -> Tensor:
        if self.backdrop:
            pixels = self.backdrop(pixels, generator)
        if not len(self.places):
            return pixels
        flat = pixels.flatten(2)
        if self.flat_fill:
            clean = flat[:, :, self.nearest.to(flat.device)].median(2, keepdim=True).values
        else:
            clean = flat[:, :, self.mirrored.to(flat.device)]
        borrowed = uniform(pixels, generator)[:, None, None] < self.borrowed_share
        fill = torch.where(borrowed, pick(self.patches, pixels, generator) / 255, clean)
        return flat.index_copy(2, self.places.to(flat.device), fill).view_as(pixels)


class SwapBackdrop(Transform):
    def __init__(self, colours: Tensor) -> None:
        spread = colours.std(0, correction=0).mean()
        self.donors = Donors(colours, neutral=colours.mean().round().expand(3), jitter=0.7 * spread)

    def __call__(self, pixels: Tensor, generator: Generator) -> Tensor:
        batch = PixelBatch(pixels)
        change = self.donors.draw(pixels, generator).clamp(0, 1) - batch.backdrop
        return pixels + per_image(change) * (1 - batch.distance / per_image(batch.peak))


class SwapVignette(Transform):
    """Gives a photo another's fall of light from the centre to the corners."""

    def __init__(self, falls: Tensor) -> None:
        self.donors = Donors(falls, neutral=torch.zeros(_RINGS), jitter=0.0)

    def __call__(self, pixels: Tensor, generator: Generator) -> Tensor:
        change = self.donors.draw(pixels, generator) - _fall_of_light(pixels)
        return pixels * (change @ _rings(pixels)).exp().view_as(pixels[:, :1])


def _learn_backdrop(sample: Sample) -> Transform | None:
    """What to do about the backdrop as a whole, if it varies in a way that can be redrawn."""
    sample = sample[:1000]
    if not sample.plain:
        falls = sample.map(_fall_of_light)
        typical = sample.class_medians(falls)
        # A frame darkens only the outer ring, and a vignette the one inside it too.
        gaps = (typical.amax(0) - typical.amin(0))[-2:]
        return SwapVignette(falls) if gaps.min() > _VISIBLE_VIGNETTE else None
    colours = sample.map(lambda chunk: PixelBatch(chunk).backdrop)
    outer = (depth_from_edge(*sample.size) < 0.25).flatten()
    commonest = sample.map(lambda chunk: chunk.flatten(2)[:, :, outer].median(2).values)
    more_than_frame = ((colours - commonest).abs().amax(1) < FAINTEST_MARK).float().mean() > 0.7
    varies = colours.std(0, correction=0).mean() > FAINTEST_MARK / 2
    return SwapBackdrop(colours) if more_than_frame and varies else None


def _rings(pixels: Tensor) -> Tensor:
    """Rings x pixels: overlapping weights by squared distance from the centre."""
    rows, columns = (torch.linspace(-1, 1, n, device=pixels.device) for n in pixels.shape[2:])
    place = (rows[:, None].square() + columns.square()).flatten() / 2 * (_RINGS - 1)
    return (1 - (place - torch.arange(_RINGS, device=pixels.device)[:, None]).abs()).clamp_min(0)


def _fall_of_light(pixels: Tensor) -> Tensor:
    """The log lightness of each ring, relative to the centre."""
    rings = _rings(pixels)
    logs = (pixels.mean(1).flatten(1) @ rings.T / (rings.sum(1) + TINY) + 0.02).log()
    return logs - logs[:, :1]


def _is_flat(colours: Tensor) -> bool:
    strays = (colours - colours.median(2, keepdim=True).values).abs().amax(1)
    return bool(strays.median() < FAINTEST_MARK / 2)


def _clean_sources(mask: Tensor) -> tuple[Tensor, Tensor]:
    """For each masked pixel, the nearest clean one, and its own mirror image in that one."""
    height, width = mask.shape
    nearest = distance_transform_edt(mask.numpy(), return_distances=False, return_indices=True)
    near = torch.from_numpy(nearest).long()[:, mask]
    rows, columns = 2 * near - mask.nonzero().T
    far = rows.clamp(0, height - 1) * width + columns.clamp(0, width - 1)
    close = near[0] * width + near[1]
    return close, torch.where(mask.flatten()[far], close, far)


register_cue(
    Cue(
        name="border",
        description="the backdrop, a frame, a corner stamp or a watermark",
        synonyms=("backdrop", "frame", "stamp", "watermark", "corner"),
        measure=measure,
        learn_probe=learn_probe,
        learn_transform=Cover,
        complexity=60,
        stage=20,
    )
)
