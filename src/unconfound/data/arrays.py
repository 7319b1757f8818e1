"""Making sense of users' arrays: which axis is which, and what range the values have."""

import sys
from typing import Any

import numpy as np
from PIL import Image

from unconfound.data.decoding.colours import white_level
from unconfound.errors import UnconfoundError

_CHANNELS = (3, 1, 4)  # the likeliest first


def is_torch(value: Any, kind: str = "Tensor") -> bool:
    """Whether the value is a Tensor, or a `kind` from torch.utils.data, without importing torch.

    Whoever holds one of these has imported it already.
    """
    module = sys.modules.get("torch" if kind == "Tensor" else "torch.utils.data")
    return isinstance(value, getattr(module, kind, ()))


def as_numpy(values: Any) -> np.ndarray:
    if is_torch(values):
        values = values.detach().cpu()
        return (values.float() if str(values.dtype) == "torch.bfloat16" else values).numpy()
    try:
        return np.asarray(values)
    except ValueError as error:
        raise UnconfoundError("The rows differ in length. Give every row one shape.") from error


def channels_last(images: np.ndarray) -> np.ndarray:
    """A view of a stack of images as N x H x W x C."""
    if 0 not in images.shape[1:]:
        if images.ndim == 3:
            return images[..., None]
        for channels in _CHANNELS if images.ndim == 4 else ():
            if images.shape[3] == channels:
                return images
            if images.shape[1] == channels:
                return images.transpose(0, 2, 3, 1)
    raise UnconfoundError(
        f"An array of shape {images.shape} is not a stack of images. "
        "Give N x H x W, N x H x W x C or N x C x H x W, with 1, 3 or 4 channels."
    )


def is_one_image(array: np.ndarray) -> bool:
    """Whether it is H x W x C. Nobody means a stack of grey images that are C pixels wide."""
    return array.ndim == 3 and array.shape[2] in _CHANNELS and min(array.shape[:2]) > max(_CHANNELS)


def white_of(images: np.ndarray) -> int:
    """The value that stands for white. Values in no usual range are refused."""
    if images.dtype.kind not in "buif":
        raise UnconfoundError(f"Images must be numbers, not {images.dtype}. Convert them to uint8.")
    if (white := white_level(images)) is not None:
        return white
    low, high = float(images.min()), float(images.max())
    if not np.isfinite([low, high]).all():
        raise UnconfoundError("The images contain NaN or infinity. Replace those values.")
    raise UnconfoundError(
        f"The pixel values run from {low:.3g} to {high:.3g}, so they look already normalised. "
        "Give values from 0 to 1 or 0 to 255, without Normalize: each backbone applies its own."
    )


def to_pil(pixels: np.ndarray) -> Image.Image:
    """From uint8, H x W x C."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def as_embeddings(array: np.ndarray) -> np.ndarray:
    if array.ndim == 2 and array.shape[1] == 0:
        raise UnconfoundError(
            f"The embeddings have 0 feature(s) (shape={array.shape}) while a minimum of 1 is "
            "required. Check how they were made."
        )
    if array.ndim != 2:
        raise UnconfoundError(
            f"An array of shape {array.shape} is neither images nor embeddings. "
            "Reshape your data to (n, d) for embeddings, or to N x H x W x C for images."
        )
    if array.dtype.kind == "c":
        raise UnconfoundError("Complex data not supported. Give real embeddings.")
    try:
        with np.errstate(over="ignore"):
            embeddings = np.require(array, np.float32, ["C_CONTIGUOUS", "WRITEABLE"])
    except (TypeError, ValueError) as error:
        raise UnconfoundError(
            f"Embeddings must be numbers ({error}). For image files, give one column of paths."
        ) from error
    bad_rows = np.flatnonzero(~np.isfinite(embeddings).all(axis=1))
    if len(bad_rows):
        raise UnconfoundError(
            f"The embeddings contain NaN or infinity, first in row {bad_rows[0]}. "
            "Remove or fill in such rows."
        )
    return embeddings
