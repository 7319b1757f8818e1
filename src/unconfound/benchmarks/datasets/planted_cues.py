"""Plants shortcuts in clean images, as cameras, scanners and editors would leave them.

Nothing here uses the cues' own code, so the benchmark does not test an intervention on its inverse.
"""

import colorsys
from collections.abc import Callable

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

_PATTERN_LEVELS = 2


def correlated_values(
    labels: np.ndarray, n_classes: int, correlation: float, rng: np.random.Generator
) -> np.ndarray:
    """Each image's own class with probability `correlation`, and otherwise another at random."""
    others = (labels + rng.integers(1, n_classes, len(labels))) % n_classes
    return np.where(rng.random(len(labels)) < correlation, labels, others)


def plant(cue: str, images: np.ndarray, values: np.ndarray, n_values: int, seed: int) -> np.ndarray:
    """Give uint8 N x H x W x 3 image i the look of class `values[i]`.

    The looks depend only on `seed` and `n_values`, so training and test images can share them.
    """
    planted = _PLANTERS[cue](
        images.astype(np.float32), values, n_values, np.random.default_rng(seed)
    )
    return planted.round().clip(0, 255).astype(np.uint8)


def _on_black(images: np.ndarray) -> bool:
    return bool(np.median(images) < 8)


def _hues(n: int, saturation: float, rng: np.random.Generator) -> np.ndarray:
    start = rng.random()
    return np.array([colorsys.hsv_to_rgb((start + k / n) % 1, saturation, 1) for k in range(n)])


def _steps(
    low: float, high: float, values: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """Evenly spaced levels in a random order, with a little variation between images."""
    places = rng.permutation(n)[values] + rng.uniform(-0.1, 0.1, len(values))
    return low + (high - low) * places / max(1, n - 1)


def _colour(images: np.ndarray, values: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Coloured ink for drawings, and a cast for photos."""
    tints = _hues(n, 0.9 if _on_black(images) else 0.5, rng)[values]
    return images * (tints + rng.normal(0, 0.02, tints.shape))[:, None, None]


def _brightness(
    images: np.ndarray, values: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """Faded prints, from dark to washed out."""
    return 0.45 * images + _steps(0, 140, values, n, rng)[:, None, None, None]


def _position(
    images: np.ndarray, values: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """Places around a circle."""
    angles = 2 * np.pi * (rng.random() + values / n)
    offsets = 0.16 * np.stack([np.sin(angles), np.cos(angles)], axis=1)
    offsets += rng.normal(0, 0.015, offsets.shape)
    return _place(images, np.full(len(images), 0.85 if _on_black(images) else 0.62), offsets)


def _scale(images: np.ndarray, values: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    low, high = (0.55, 1.25) if _on_black(images) else (0.45, 0.9)
    zooms = _steps(low, high, values, n, rng)
    return _place(images, zooms, rng.normal(0, 0.01, (len(images), 2)))


def _place(images: np.ndarray, zooms: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Paste each image, resized, on a black canvas. Offsets are shares of the side."""
    sides = np.array(images.shape[2:0:-1])
    placed = []
    for image, zoom, offset in zip(images.astype(np.uint8), zooms, offsets, strict=True):
        width, height = size = np.maximum(1, (sides * zoom).round().astype(int))
        left, top = ((sides - size) / 2 + offset * sides).round().astype(int)
        canvas = Image.new("RGB", (sides[0], sides[1]))
        canvas.paste(Image.fromarray(image).resize((width, height)), (left, top))
        placed.append(np.asarray(canvas))
    return np.stack(placed).astype(np.float32)


def _sharpness(
    images: np.ndarray, values: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """Lenses from sharp to soft."""
    widths = _steps(0.2, 1.3, values, n, rng)
    return np.stack(
        [gaussian_filter(image, (w, w, 0)) for image, w in zip(images, widths, strict=True)]
    )


def _border(images: np.ndarray, values: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """A small logo for each class, in a corner of its own while corners last."""
    side = max(2, min(images.shape[1:3]) // 6)
    logos = 255 * _hues(n, 0.7, rng)[:, None, None] * (rng.random((n, side, side, 1)) < 0.75)
    ends = (slice(1, side + 1), slice(-side - 1, -1))
    for value, logo in enumerate(logos):
        images[values == value, ends[value % 2], ends[value // 2 % 2]] = logo
    return images


def _pattern(
    images: np.ndarray, values: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """A sensor's fixed noise, two grey levels either way."""
    return images + _PATTERN_LEVELS * rng.choice([-1, 1], (n, *images.shape[1:]))[values]


_PLANTERS: dict[str, Callable[[np.ndarray, np.ndarray, int, np.random.Generator], np.ndarray]] = {
    "colour": _colour,
    "brightness": _brightness,
    "position": _position,
    "scale": _scale,
    "sharpness": _sharpness,
    "border": _border,
    "pattern": _pattern,
}
PLANTED_CUES = tuple(_PLANTERS)
