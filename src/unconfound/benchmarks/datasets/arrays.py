"""Small images in memory, on which benchmarks paint their shortcuts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unconfound.data.examples import Examples
from unconfound.data.sources import ArrayImages
from unconfound.stats.folds import rank_in_class
from unconfound.training.devices import derive_seed

_HELD_BACK_SHARE = 6  # one image in this many


@dataclass(frozen=True)
class Pictures:
    images: np.ndarray  # uint8, N x H x W, or N x H x W x 3
    labels: np.ndarray  # class numbers

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> "Pictures":
        return Pictures(self.images[rows], self.labels[rows])

    def of_classes(self, classes: Sequence[int]) -> "Pictures":
        return self[np.isin(self.labels, classes)]

    def balanced(self) -> "Pictures":
        """The first images of each class, as many as the smallest class has."""
        fewest = np.unique(self.labels, return_counts=True)[1].min()
        return self[rank_in_class(self.labels) < fewest]

    def at_most(self, count: int | None) -> "Pictures":
        """The first images of each class in turn."""
        return self[np.sort(np.argsort(rank_in_class(self.labels), kind="stable")[:count])]

    def held_back(self) -> tuple["Pictures", "Pictures"]:
        """Training and test images for a development task, which must not see the real test."""
        is_held = rank_in_class(self.labels) % _HELD_BACK_SHARE == 1
        return self[~is_held], self[is_held]

    def in_colour(self) -> np.ndarray:
        return self.images if self.images.ndim == 4 else self.images[..., None].repeat(3, axis=3)

    def examples(self, images: np.ndarray | None = None) -> Examples:
        """With `images` in place of these, if given."""
        shown = self.images if images is None else images
        return Examples(ArrayImages(shown), self.labels.astype(str))


def fixed_rng(*purpose: object) -> np.random.Generator:
    """The same draws in every process and for every seed."""
    return np.random.default_rng(derive_seed(*purpose))
