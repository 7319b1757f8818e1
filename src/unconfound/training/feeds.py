"""Turning row numbers into the x that a method sees, whole batches at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from unconfound.console import progress
from unconfound.data.images import Images, Size

THUMBNAIL_SIZE = (32, 32)
_MAX_BYTES_IN_MEMORY = 2**29
_VALUES_PER_CHUNK = 2**21

BatchTransform = Callable[[Tensor, torch.Generator], Tensor]


class Feed(ABC):
    """Random choices come from PyTorch's default generator, which the loop seeds at each step."""

    device: torch.device

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def x(self, rows: Tensor) -> Tensor: ...

    def context(self, rows: Tensor) -> Tensor:
        """What front-door's x' branch reads."""
        return self.x(rows)

    def background(self, rows: Tensor) -> Tensor:
        """The features of each row's background view. Without views they have no columns."""
        return torch.empty(len(rows), 0, device=self.device)

    def chunks(self) -> Iterator[Tensor]:
        """Every x in order, in pieces of a size that suits inference."""
        if len(self):
            per_example = self.x(torch.zeros(1, dtype=torch.int64)).numel()
            size = min(max(_VALUES_PER_CHUNK // per_example, 4), 512)
            yield from map(self.x, torch.arange(len(self)).split(size))


def to_x(pixels: Tensor, grey: bool) -> Tensor:
    return pixels.mean(1, keepdim=True) if grey else pixels


class PixelStore:
    """Decoded images, held in memory when they fit and read from disk each time when not."""

    def __init__(self, images: Images, size: Size, keep: bool = True) -> None:
        self.images = images
        self.size = size
        self._keep = keep and len(images) * 3 * math.prod(size) <= _MAX_BYTES_IN_MEMORY

    def read(self, rows: Tensor, device: torch.device) -> Tensor:
        """Pixels from 0 to 1."""
        if self._keep:
            pixels = self._all.index_select(0, rows)
        else:
            pixels = self.images.pixels(rows.numpy(), self.size)
        return pixels.to(device).float().div_(255)

    @cached_property
    def _all(self) -> Tensor:
        pixels = torch.empty(len(self.images), 3, *self.size, dtype=torch.uint8)
        with progress("Reading images", len(pixels)) as advance:
            for rows in torch.arange(len(pixels)).split(256):
                pixels[rows] = self.images.pixels(rows.numpy(), self.size)
                advance(len(rows))
        return pixels


class PixelFeed(Feed):
    def __init__(
        self,
        store: PixelStore,
        grey: bool,
        device: torch.device,
        transforms: Sequence[BatchTransform] = (),
    ) -> None:
        self.store, self.grey, self.device, self.transforms = store, grey, device, transforms

    def __len__(self) -> int:
        return len(self.store.images)

    def x(self, rows: Tensor) -> Tensor:
        pixels = self.store.read(rows, self.device)
        for transform in self.transforms:
            pixels = transform(pixels, torch.default_generator)
        # A transform may leave pixels channels-last, on which MPS cannot train a backbone.
        return to_x(pixels.contiguous() if pixels.is_mps else pixels, self.grey)


class VectorFeed(Feed):
    def __init__(
        self, vectors: np.ndarray, device: torch.device, thumbnails: PixelStore | None = None
    ) -> None:
        self.vectors, self.device, self.thumbnails = vectors, device, thumbnails

    def __len__(self) -> int:
        return len(self.vectors)

    def x(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(self.vectors[rows.numpy()]).to(self.device)

    def context(self, rows: Tensor) -> Tensor:
        return self.x(rows) if self.thumbnails is None else self.thumbnails.read(rows, self.device)


class ViewFeed(VectorFeed):
    def __init__(
        self,
        vectors: np.ndarray,
        backgrounds: np.ndarray,
        device: torch.device,
        thumbnails: PixelStore,
    ) -> None:
        super().__init__(vectors, device, thumbnails)
        self._backgrounds = VectorFeed(backgrounds, device)

    def background(self, rows: Tensor) -> Tensor:
        return self._backgrounds.x(rows)


class JoinedFeed(Feed):
    """Several feeds, one after the other."""

    def __init__(self, parts: Sequence[Feed]) -> None:
        self.parts = parts
        self.device = parts[0].device
        self._starts = torch.tensor([0, *map(len, parts)]).cumsum(0)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def x(self, rows: Tensor) -> Tensor:
        return self._gather(rows, [part.x for part in self.parts])

    def context(self, rows: Tensor) -> Tensor:
        return self._gather(rows, [part.context for part in self.parts])

    def background(self, rows: Tensor) -> Tensor:
        return self._gather(rows, [part.background for part in self.parts])

    def _gather(self, rows: Tensor, readers: Sequence[Callable[[Tensor], Tensor]]) -> Tensor:
        owner = torch.searchsorted(self._starts, rows, right=True) - 1
        pieces = [readers[i](rows[owner == i] - self._starts[i]) for i in owner.unique().tolist()]
        return torch.cat(pieces)[owner.argsort(stable=True).argsort()]


class CopiesFeed(JoinedFeed):
    """Versions of the same examples. Each time, a row comes from one of them at random."""

    def __len__(self) -> int:
        return len(self.parts[0])

    def _gather(self, rows: Tensor, readers: Sequence[Callable[[Tensor], Tensor]]) -> Tensor:
        copy = torch.randint(len(self.parts), rows.shape)
        return super()._gather(rows + copy * len(self), readers)


class SubsetFeed(Feed):
    def __init__(self, whole: Feed, rows: Tensor) -> None:
        self.whole, self.rows, self.device = whole, rows, whole.device

    def __len__(self) -> int:
        return len(self.rows)

    def x(self, rows: Tensor) -> Tensor:
        return self.whole.x(self.rows[rows])

    def context(self, rows: Tensor) -> Tensor:
        return self.whole.context(self.rows[rows])

    def background(self, rows: Tensor) -> Tensor:
        return self.whole.background(self.rows[rows])
