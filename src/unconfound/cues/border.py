"""Border: the backdrop, frames, corner stamps and watermarks."""

import torch
from scipy.ndimage import distance_transform_edt
from torch import Generator, Tensor

from unconfound.cues.cue import Cue, Probe, Transform, register_cue
from unconfound.cues.donors import Donors, pick, uniform
from unconfound.cues.sample import Sample
from unconfound.cues.view import View, depth_from_edge, dilate, per_image, smooth

_RIM = 0.07
_MARGIN = 0.25
_DONORS = 256
_FAINTEST_MARK = 0.04
_STANDARD_ERRORS = 5.5


def measure(view: View) -> Tensor:
    """The rim's colour and texture, and the lightness of each side and corner."""
    height, width = view.pixels.shape[2:]
    tall, wide = max(1, round(_RIM * height)), max(1, round(_RIM * width))
    rows, columns = (slice(tall), slice(-tall, None)), (slice(wide), slice(-wide, None))
    grey = view.grey[:, 0]
    patches = [grey[:, r] for r in rows] + [grey[:, :, c] for c in columns]
    patches += [grey[:, r, c] for r in rows for c in columns]
    levels = [patch.mean((1, 2)) for patch in patches]
    outline = view.outline.mean(1)
    texture = [outline.std(1, correction=0), outline.diff(dim=1).abs().mean(1)]
    return torch.cat([view.outline.mean(2), torch.stack(levels + texture, dim=1)], dim=1) / 2


def _layers(pixels: Tensor) -> Tensor:
    """Colours, and the fine detail in which a translucent mark stands out from the scene."""
    grey = pixels.mean(1, keepdim=True)
    return torch.cat([pixels, grey - smooth(smooth(grey))], dim=1)


class Marks:
    """The pixels at which some class looks reliably unlike the others, leaving out the object."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.mask = torch.zeros(sample.size, dtype=torch.bool)
        if len(sample.classes) < 2:
            return
        self.means, variance, counts = sample.class_moments(_layers)
        self.deviation = variance.sqrt() + 0.01
        gaps = (self.means - self.means.mean(0)).abs()
        certain = gaps > _STANDARD_ERRORS * self.deviation / per_image(counts.sqrt())
        effect = (gaps * (certain & (gaps > _FAINTEST_MARK))).amax(0) / self.deviation

        depth = depth_from_edge(*sample.size)
        if sample.plain:  # aligned objects differ by class too, but less reliably than a stamp
            found = effect.amax(0) > torch.where(depth < _RIM, 0.7, 2.5)
        else:  # as do skies and lawns, but they have no edge at a fixed place
            found = (effect[:3].amax(0) > 1.0) | (effect[3] > 0.4)
        centre = depth >= _MARGIN
        is_object = centre.any() and dilate(found, 1)[centre].float().mean() > 0.35
        self.mask = found & (depth < 2 * _RIM) if is_object else found

    def scores(self, pixels: Tensor) -> Tensor:
        """Gaussian log-likelihood of the marked pixels under each class, up to a constant."""
        deviation = self.deviation[:, self.mask]
        # The colours of neighbouring pixels mostly repeat each other, so they count for less.
        weights = torch.tensor([0.2, 0.2, 0.2, 1.0])[:, None] / deviation
        values = (_layers(pixels)[:, :, self.mask] * weights).flatten(1)
        means = (self.means[:, :, self.mask] * weights).flatten(1)
        return self.sample.spread_scores(-torch.cdist(values, means).square() / 2)


def learn_probe(sample: Sample) -> Probe | None:
    marks = Marks(sample)
    return marks.scores if marks.mask.any() else None


class Cover(Transform):
    """Swaps a plain backdrop, and covers marks with a donor's pixels or a clean fill."""

    def __init__(self, sample: Sample) -> None:
        self.plain = sample.plain
        self.backdrops = _varied_backdrops(sample)
        if self.backdrops:
            generator = Generator().manual_seed(0)
            sample = sample.changed(lambda chunk: self._swap_backdrop(chunk, generator))

        depth = depth_from_edge(*sample.size)
        marks = Marks(sample).mask
        # The margin hides the halo that resizing and JPEG leave around a mark.
        mask = dilate(marks, 1 + min(sample.size) // 64)
        if not marks.any():
            mask = depth < (_RIM if self.plain else 2 * _RIM)
        if mask.all():
            mask = depth < depth.max()
        self.reach = 1.0 if self.backdrops else float(mask.float().mean())
        self.places = mask.flatten().nonzero()[:, 0]
        self.nearest, self.mirrored = _clean_sources(mask)
        self.patches = sample.pixels[:_DONORS].flatten(2)[:, :, self.places]

    def __call__(self, pixels: Tensor, generator: Generator) -> Tensor:
        if self.backdrops:
            pixels = self._swap_backdrop(pixels, generator)
        if not len(self.places):
            return pixels
        flat = pixels.flatten(2)
        if self.plain:
            clean = flat[:, :, self.nearest.to(flat.device)].median(2, keepdim=True).values
        else:
            clean = flat[:, :, self.mirrored.to(flat.device)]
        fill = clean.expand(-1, -1, len(self.places))
        if not self.backdrops:  # a donor's patch would bring its own backdrop along
            borrowed = uniform(pixels, generator)[:, None, None] < 0.6
            fill = torch.where(borrowed, pick(self.patches, pixels, generator) / 255, fill)
        return flat.index_copy(2, self.places.to(flat.device), fill).view_as(pixels)

    def _swap_backdrop(self, pixels: Tensor, generator: Generator) -> Tensor:
        assert self.backdrops
        view = View(pixels)
        change = self.backdrops.draw(pixels, generator).clamp(0, 1) - view.backdrop
        return pixels + per_image(change) * (1 - view.distance / per_image(view.peak))


def _varied_backdrops(sample: Sample) -> Donors | None:
    """The colours of plain backdrops, if they vary and are more than a frame."""
    if not sample.plain:
        return None
    colours = sample[:1000].map(lambda chunk: View(chunk).backdrop)
    commonest = sample[:1000].map(lambda chunk: chunk.flatten(2).median(2).values)
    fills_picture = ((colours - commonest).abs().amax(1) < _FAINTEST_MARK).float().mean() > 0.9
    spread = colours.std(0, correction=0).mean()
    if not fills_picture or spread < _FAINTEST_MARK / 2:
        return None
    return Donors(colours, neutral=colours.mean().round().expand(3), jitter=0.7 * spread)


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
        synonyms=("background", "backdrop", "frame", "stamp", "watermark", "corner"),
        measure=measure,
        learn_probe=learn_probe,
        learn_transform=Cover,
        complexity=60,
        stage=20,
    )
)
