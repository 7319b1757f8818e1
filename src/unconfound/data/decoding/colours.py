"""Any bit depth and colour mode, brought to 8-bit RGB."""

import io
from collections.abc import Callable
from functools import lru_cache
from itertools import chain, product

import numpy as np
from PIL import Image, ImageChops, ImageCms, ImageFilter, ImageStat

# Resampling and rounding leave float images a little outside their nominal range.
OVERSHOOT = 0.1
DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_NEARLY_WHITE = 215
_PROFILE_MODES = {"RGB": "RGB", "RGBA": "RGB", "P": "RGB", "L": "L", "LA": "L", "CMYK": "CMYK"}
_SAME_AS_SRGB = 4  # levels of 255, by which the many sRGB profiles differ among themselves
_TABLE_SIDE = 65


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
    """From any 8-bit mode."""
    if image.has_transparency_data:
        return _flatten(image.convert("LA") if image.mode == "La" else image)
    return image if image.mode == "RGB" else image.convert("RGB")


def in_srgb(image: Image.Image) -> Image.Image:
    """The image with its ICC profile applied. Without one, it is taken to be sRGB already."""
    transform = srgb_transform(image)
    if transform is None:
        return image
    with_alpha = image.convert("RGBA") if image.has_transparency_data else None
    converted = transform.apply((with_alpha or image).convert(transform.input_mode))
    if with_alpha is not None:
        converted.putalpha(with_alpha.getchannel("A"))
    return converted


def srgb_transform(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    profile, mode = image.info.get("icc_profile"), _PROFILE_MODES.get(image.mode)
    return _transform(profile, mode) if isinstance(profile, bytes) and mode else None


@lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is sRGB under any name, damaged, or made for another mode."""
    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    colours = bytes(chain.from_iterable(product(range(0, 256, 51), repeat=len(mode))))
    probe = Image.frombytes(mode, (len(colours) // len(mode), 1), colours)
    change = ImageChops.difference(transform.apply(probe), probe.convert("RGB"))
    return transform if np.asarray(change).max() > _SAME_AS_SRGB else None


def nclx_to_srgb(primaries: int, transfer: int) -> ImageFilter.Color3DLUT | None:
    """From the colours that HEIC and AVIF declare by ITU-T H.273's numbers. None for sRGB."""
    if primaries not in _TO_SRGB_PRIMARIES and transfer not in _TO_LINEAR:
        return None
    return _lookup_table(primaries, transfer)


@lru_cache(maxsize=4)
def _lookup_table(primaries: int, transfer: int) -> ImageFilter.Color3DLUT:
    levels = _TO_LINEAR.get(transfer, _from_srgb)(np.linspace(0, 1, _TABLE_SIDE))
    blue, green, red = np.meshgrid(levels, levels, levels, indexing="ij")
    matrix = np.array(_TO_SRGB_PRIMARIES.get(primaries, np.eye(3)))
    light = (np.stack([red, green, blue], axis=-1) @ matrix.T).clip(0, 1)
    srgb = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(_TABLE_SIDE, srgb.astype(np.float32))


def _from_srgb(signal: np.ndarray) -> np.ndarray:
    return np.where(signal < 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _from_pq(signal: np.ndarray) -> np.ndarray:
    """SMPTE ST 2084, with white at 203 of 10,000 candelas a square metre."""
    root = signal ** (1 / 78.84375)
    light = ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593018)
    return light * 10_000 / 203


def _from_hlg(signal: np.ndarray) -> np.ndarray:
    """Hybrid log-gamma, with white at 75% of the signal."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, bright) / 0.265


# The curves and primaries that are not listed are close to sRGB's.
_TO_LINEAR: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    8: np.asarray,
    16: _from_pq,
    18: _from_hlg,
}
_BT_2020 = ((1.6605, -0.5876, -0.0728), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1187))
_P3 = ((1.2249, -0.2249, 0), (-0.0421, 1.0421, 0), (-0.0196, -0.0786, 1.0983))
_TO_SRGB_PRIMARIES = {9: _BT_2020, 11: _P3, 12: _P3}


def scaled_by_brightest(values: np.ndarray) -> np.ndarray:
    """Deep values as uint8, as models of format 1 know them."""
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
