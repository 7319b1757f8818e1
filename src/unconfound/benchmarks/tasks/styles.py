"""CIFAR-10 redrawn in four styles: a development task like PACS, with none of its images."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

from unconfound.benchmarks.benchmark import Benchmark, Row, Trials, register_benchmark
from unconfound.benchmarks.datasets.small_images import Pictures, read_cifar
from unconfound.data.examples import Examples

_SIDE = 128
_IMAGES_PER_STYLE = 600


def _edges(image: Image.Image, threshold: float) -> np.ndarray:
    grey = np.asarray(image.convert("L"), dtype=np.float32)
    ridges = ndimage.gaussian_filter(grey, 4) - ndimage.gaussian_filter(grey, 2)
    return np.clip((ridges / (ridges.std() + 1e-6) - threshold) * 1.5, 0, 1)[..., None]


def _photo(image: Image.Image) -> np.ndarray:
    return np.asarray(image)


def _painting(image: Image.Image) -> np.ndarray:
    pixels = np.asarray(image, dtype=np.float32)
    noise = np.random.default_rng(int(pixels.sum())).normal(size=pixels.shape)
    strokes = ndimage.gaussian_filter(noise, (0.7, 2.5, 0.6))
    return pixels * [1.05, 0.95, 0.75] + 9 * strokes / strokes.std()


def _cartoon(image: Image.Image) -> np.ndarray:
    flat = image.quantize(12).convert("RGB").filter(ImageFilter.ModeFilter(3))
    return 1.2 * np.asarray(flat) * (1 - 0.7 * _edges(image, 1.2))


def _sketch(image: Image.Image) -> np.ndarray:
    shading = 0.6 + 0.4 * np.asarray(image.convert("L"))[..., None] / 255
    return 255 * (shading * (1 - 0.6 * _edges(image, 0.4))).repeat(3, axis=2)


STYLES: dict[str, Callable[[Image.Image], np.ndarray]] = {
    "cartoon": _cartoon,
    "painting": _painting,
    "photo": _photo,
    "sketch": _sketch,
}


def restyle(images: np.ndarray, style: str) -> np.ndarray:
    """N x H x W x 3 photos, enlarged and redrawn."""
    enlarged = (Image.fromarray(x).resize((_SIDE, _SIDE), Image.Resampling.BICUBIC) for x in images)
    return np.stack([np.clip(STYLES[style](image), 0, 255).astype(np.uint8) for image in enlarged])


@register_benchmark
class StylesDev(Benchmark):
    name = "styles-dev"
    summary = (
        "For tuning on frozen features: train on three styles of CIFAR-10, test on the fourth."
    )

    def trials(self, row: Row) -> Trials:
        return {style: [style] for style in STYLES}

    def training(self, trial: str) -> Examples:
        parts = [part for style, part in self._parts.items() if style != trial]
        images = np.concatenate([part.images for part in parts])
        return Pictures(images, np.concatenate([part.labels for part in parts])).examples()

    def test(self, split: str) -> Examples:
        return self._parts[split].examples()

    @cached_property
    def _parts(self) -> dict[str, Pictures]:
        photos = read_cifar(self.data)[0]
        count = min(_IMAGES_PER_STYLE, len(photos) // len(STYLES))
        parts = {style: photos[i * count : (i + 1) * count] for i, style in enumerate(STYLES)}
        return {style: Pictures(restyle(p.images, style), p.labels) for style, p in parts.items()}
