"""A sequence of images that are decoded only when asked for."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from unconfound.data.decoding import DEFAULT_DECODING, Decoding
from unconfound.data.decoding import Traits as Traits
from unconfound.data.decoding.raster import Size as Size

if TYPE_CHECKING:
    import torch

Indices = Sequence[int] | np.ndarray


class Images(ABC):
    decoding = DEFAULT_DECODING
    may_be_cached = True  # If not, their features never reach the disk.

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def name(self, index: int) -> str:
        """What to call the image in output: its path, if it has one."""

    @abstractmethod
    def array(self, indices: Indices, size: Size) -> np.ndarray:
        """The images resized whole to `size`, as uint8 RGB, N x 3 x H x W."""

    @abstractmethod
    def digest(self, index: int) -> str:
        """A hash of the image's content. It changes whenever the pixels may have."""

    @abstractmethod
    def traits(self, index: int) -> Traits: ...

    @abstractmethod
    def subset(self, indices: Indices) -> "Images": ...

    def decoded_with(self, decoding: Decoding) -> "Images":
        """The same images under other settings. Those that are finished pixels ignore them."""
        return self

    def pixels(self, indices: Indices, size: Size) -> "torch.Tensor":
        """`array` as a tensor."""
        import torch

        return torch.from_numpy(self.array(indices, size))

    def fingerprint(self) -> str:
        """One hash of all the images, in order."""
        digests = " ".join(map(self.digest, range(len(self))))
        return hashlib.sha256(digests.encode()).hexdigest()


# What a model is given: images, or an (n, d) float32 array of anyone's embeddings.
Inputs = Images | np.ndarray


def decoded_with(inputs: Inputs, decoding: Decoding) -> Inputs:
    return inputs.decoded_with(decoding) if isinstance(inputs, Images) else inputs


def take(inputs: Inputs, indices: Indices) -> Inputs:
    if isinstance(inputs, Images):
        return inputs.subset(indices)
    return inputs[np.asarray(indices, dtype=np.int64)]
