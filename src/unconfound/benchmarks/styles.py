"""Drawing styles for small photos, to imitate PACS with none of its images."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

_SIDE = 128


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
