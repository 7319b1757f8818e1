"""The bounded, class-balanced sample from which probes and interventions are learnt."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from unconfound.cues.pixel_batch import PixelBatch
from unconfound.data.images import Images, Size

_MOST_IMAGES = 4000
_MOST_PIXELS = 32_000_000
_PIXELS_PER_CHUNK = 250_000
_FEWEST_PER_CLASS = 3


def chunk_length(size: Size) -> int:
    return max(1, _PIXELS_PER_CHUNK // (size[0] * size[1]))


def sample_limit(size: Size) -> int:
    return max(1, min(_MOST_IMAGES, _MOST_PIXELS // (size[0] * size[1])))


def to_bytes(pixels: Tensor) -> Tensor:
    return (pixels * 255).round_().clamp_(0, 255).to(torch.uint8)


@dataclass(frozen=True)
class Sample:
    pixels: Tensor  # uint8, N x 3 x H x W
    labels: Tensor  # int64, N

    @classmethod
    def read(cls, images: Images, labels: np.ndarray, rows: np.ndarray, size: Size) -> "Sample":
        return cls(images.pixels(rows, size), torch.as_tensor(labels[rows], dtype=torch.int64))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | Tensor) -> "Sample":
        return Sample(self.pixels[rows], self.labels[rows])

    @property
    def size(self) -> Size:
        return self.pixels.shape[2], self.pixels.shape[3]

    def chunks(self) -> Iterator[Tensor]:
        for chunk in self.pixels.split(chunk_length(self.size)):
            yield chunk.contiguous() / 255

    def map(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        return torch.cat([function(chunk) for chunk in self.chunks()])

    def changed(self, function: Callable[[Tensor], Tensor]) -> "Sample":
        return Sample(self.map(lambda chunk: to_bytes(function(chunk))), self.labels)

    @cached_property
    def plain(self) -> bool:
        """Whether these are objects on plain backdrops, as opposed to photos."""
        return bool(self[:256].map(lambda chunk: PixelBatch(chunk).plain).float().mean() > 0.75)

    @cached_property
    def classes(self) -> Tensor:
        """The labels with enough images here to have a typical look."""
        labels, counts = self.labels.unique(return_counts=True)
        return labels[counts >= _FEWEST_PER_CLASS]

    def class_medians(self, values: Tensor) -> Tensor:
        """The median of N x ... `values` in each of `classes`, or overall if there are none."""
        groups = [values[self.labels == label] for label in self.classes] or [values]
        return torch.stack([group.median(0).values for group in groups])

    def class_moments(self, function: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """The mean of `function` in each of `classes`, its variance within them, and counts."""
        means, scatter, counts = [], torch.zeros(()), []
        for label in self.classes:
            members = self[self.labels == label]
            total = squares = torch.zeros(())
            for chunk in members.chunks():
                values = function(chunk)
                total = total + values.sum(0)
                squares = squares + values.square().sum(0)
            means.append(total / len(members))
            scatter = scatter + squares - total.square() / len(members)
            counts.append(len(members))
        variance = (scatter / (sum(counts) - len(counts))).clamp_min(0)
        return torch.stack(means), variance, torch.tensor(counts)

    def spread_scores(self, scores: Tensor) -> Tensor:
        """Scores for `classes`, placed in columns numbered by label."""
        table = torch.full((len(scores), int(self.labels.max()) + 1), -torch.inf)
        table[:, self.classes] = scores
        return table
