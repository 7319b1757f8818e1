"""Scale: how much of the picture the object fills."""

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from unconfound.cues.cue import Cue, Transform, register_cue
from unconfound.cues.donors import Donors, uniform
from unconfound.cues.pixel_batch import TINY, PixelBatch, per_image, pixel_centres, smooth
from unconfound.cues.sample import Sample

_LOG_JITTER = 0.08
_LARGEST_ZOOM = 4.0
_SOFTENING = 1.15  # even the smallest objects are filtered, which hides their pixel grid
_PHOTO_LOG_ZOOM = 0.45


def measure(batch: PixelBatch) -> Tensor:
    return _extent(batch)[:, None] / 4  # a change of 4% of the side is barely noticeable


def _extent(batch: PixelBatch) -> Tensor:
    """The object's longer side, as a share of the picture's. Area would depend on its shape."""
    sides = []
    for profile in batch.profiles:
        below = profile.cumsum(1)
        # The part of each row or column that holds the middle 96% of the silhouette.
        inside = below.clamp(0.02, 0.98) - (below - profile).clamp(0.02, 0.98)
        gap = (below > 0.02) & (below < 0.98) & (profile < TINY)
        sides.append(torch.where(gap, 1.0, inside / profile.clamp_min(TINY)).mean(1))
    return torch.maximum(*sides).clamp_min(0.02)


class Rescale(Transform):
    """Zooms the object about its centre.

    An enlarged object is blurred, which would give its old size away. So every object keeps only
    the detail that it would have at the size of the smallest class.
    """

    def __init__(self, sample: Sample) -> None:
        extents = sample.map(lambda chunk: _extent(PixelBatch(chunk)))
        self.smallest = float(sample.class_medians(extents).min())
        logs = extents.log()[:, None]
        self.donors = Donors(logs, neutral=logs.median(), jitter=_LOG_JITTER)

    def __call__(self, pixels: Tensor, generator: Generator) -> Tensor:
        batch = PixelBatch(pixels)
        extent = _extent(batch)
        zoom = self.donors.draw(pixels, generator)[:, 0].exp().clamp_max(1) / extent
        zoom = zoom.clamp(1 / _LARGEST_ZOOM, _LARGEST_ZOOM)
        excess = (extent / self.smallest).clamp(1, _LARGEST_ZOOM)
        reach = (_SOFTENING * excess).maximum(1 / zoom)
        rows, columns = (
            _resampler(profile, centre, zoom, reach)
            for profile, centre in zip(batch.profiles, batch.centre.unbind(1), strict=True)
        )
        backdrop = per_image(batch.backdrop)
        zoomed = rows @ (pixels - backdrop) @ columns.mT
        # Random sharpening keeps the crisp edges of untouched images familiar.
        crispness = per_image(uniform(pixels, generator, -0.5, 1.5))
        return backdrop + zoomed + crispness * (zoomed - smooth(zoomed))


def _resampler(profile: Tensor, centre: Tensor, zoom: Tensor, reach: Tensor) -> Tensor:
    """N x 1 x L x L weights that zoom one axis, through a Lanczos filter stretched by `reach`."""
    places = pixel_centres(profile)
    sources = centre[:, None] + (places - centre[:, None]) / zoom[:, None]
    stretch = reach[:, None, None]
    gaps = ((sources[:, :, None] - places) * len(places) / stretch).clamp_(-3, 3)
    return (gaps.sinc() * (gaps / 3).sinc() / stretch)[:, None]


class Zoom(Transform):
    """A photo has no outline to go by, so it is zoomed at random and mirrored at the edges."""

    def __call__(self, pixels: Tensor, generator: Generator) -> Tensor:
        span = uniform(pixels, generator, -_PHOTO_LOG_ZOOM, _PHOTO_LOG_ZOOM / 2).exp()
        affine = span[:, None, None] * torch.eye(2, 3, device=pixels.device)
        grid = F.affine_grid(affine, list(pixels.shape), align_corners=False)
        return F.grid_sample(pixels, grid, padding_mode="reflection", align_corners=False)


register_cue(
    Cue(
        name="scale",
        description="how much of the picture the object fills",
        synonyms=("size", "zoom"),
        measure=measure,
        learn_transform=lambda sample: Rescale(sample) if sample.plain else Zoom(),
        complexity=40,
        stage=50,
    )
)
