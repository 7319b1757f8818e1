"""Any bit depth and colour mode, brought to 8-bit RGB."""

import numpy as np
from PIL import Image, ImageStat

# Resampling and rounding leave float images a little outside their nominal range.
OVERSHOOT = 0.1
_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_NEARLY_WHITE = 215


def white_level(values: np.ndarray) -> int | None:
    """The value that stands for white, or None if the values fit no usual range.

    Files do not say whether their 16 bits hold 8, 12 or 16 bits of data, so the values must.
    """
    if values.dtype == np.uint8 or values.size == 0:
        return 255
    if values.dtype == np.bool_:
        return 1
    low, high = float(values.min()), float(values.max())
    levels = (1, 255, 4095, 65535) if values.dtype.kind == "f" else (255, 4095, 65535)
    for white in levels:
        slack = OVERSHOOT if values.dtype.kind == "f" and white <= 255 else 0
        if high <= white * (1 + slack):
            return white if low >= -slack * max(high, 1) else None
    return None


def to_bytes(values: np.ndarray, white: int) -> np.ndarray:
    """Scale 0..`white` to uint8."""
    if values.dtype == np.uint8:
        return values
    if white > 255:
        return (values // ((white + 1) // 256)).astype(np.uint8)
    return np.rint(values.astype(np.float32) * (255 / white)).clip(0, 255).astype(np.uint8)


def to_rgb(image: Image.Image) -> Image.Image:
    if image.mode in _DEEP_MODES:
        return Image.fromarray(_deep_to_bytes(np.asarray(image))).convert("RGB")
    if image.has_transparency_data:
        return _flatten(image.convert("LA") if image.mode == "La" else image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _deep_to_bytes(values: np.ndarray) -> np.ndarray:
    finite = np.isfinite(values)
    if not finite.all():
        values = np.where(finite, values, values[finite].min() if finite.any() else 0)
    if (white := white_level(values)) is not None:
        return to_bytes(values, white)
    low, high = float(values.min()), float(values.max())
    return to_bytes((values.astype(np.float64) - low) / (high - low or 1), white=1)


def _flatten(image: Image.Image) -> Image.Image:
    """Lay the image on white, or on black if what shows of it would vanish on white."""
    image = image.convert("RGBA")
    alpha = image.getchannel("A")
    shown = ImageStat.Stat(image.convert("L"), mask=alpha)
    is_pale = shown.count[0] > 0 and shown.mean[0] > _NEARLY_WHITE
    backdrop = Image.new("RGB", image.size, "black" if is_pale else "white")
    backdrop.paste(image, mask=alpha)
    return backdrop
