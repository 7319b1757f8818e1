"""Several cues' interventions as one, for training batches and for cached copies."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from unconfound._version import __version__
from unconfound.cues.cue import (
    Cue,
    Transform,
    cue_names,
    get_cue,
    resolve_cues,
    transforms_fingerprint,
)
from unconfound.cues.sample import Sample, sample_limit, to_bytes
from unconfound.data.images import Images, Indices, Size, Traits
from unconfound.errors import UnconfoundError
from unconfound.stats.folds import balanced_rows


@dataclass(frozen=True)
class Intervention:
    """Gives each image values of the named cues that have nothing to do with its label."""

    names: tuple[str, ...]
    size: Size
    transforms: Sequence[Callable[[Tensor, Generator], Tensor]]
    fingerprint: str  # of its code and its data, for caches
    seed: str = ""  # of its data alone, so that editing code changes no draw

    @classmethod
    def fit(
        cls, names: str | Iterable[str], images: Images, labels: np.ndarray, size: Size, seed: int
    ) -> "Intervention":
        """Learn the cues' values from a bounded, class-balanced sample of the images."""
        resolved = resolve_cues(names)
        cues = sorted(map(get_cue, resolved), key=lambda cue: (cue.stage, cue.name))
        learners = [transform_learner(cue) for cue in cues]
        if not isinstance(images, Images) or not len(images):
            raise UnconfoundError(
                "Cues can be removed only from images. Give image files or pixels."
            )

        rows = balanced_rows(labels, sample_limit(size), np.random.default_rng(seed))
        sample = Sample.read(images, labels, rows, size)
        learnt_from = hashlib.sha256(repr((sorted(resolved), size, seed)).encode())
        learnt_from.update(sample.pixels.contiguous().numpy().data)
        learnt_from.update(sample.labels.numpy().data)
        data = learnt_from.hexdigest()
        fingerprint = _hash(__version__, transforms_fingerprint(resolved), data)

        generator = Generator().manual_seed(seed)
        transforms: list[Transform] = []
        for learn in learners:
            if transforms:  # each one learns from images as they will reach it
                sample = sample.changed(partial(transforms[-1], generator=generator))
            transforms.append(learn(sample))
        return cls(resolved, sample.size, transforms, fingerprint, data)

    @torch.no_grad()
    def __call__(self, pixels: Tensor, generator: Generator) -> Tensor:
        """Intervene on floats in 0..1, N x 3 x H x W. `generator` lives on the CPU."""
        if not len(pixels):
            return pixels
        with torch.autocast(pixels.device.type, enabled=False):
            changed = _resize(pixels.float().contiguous(), self.size)
            for transform in self.transforms:
                changed = transform(changed, generator).clamp(0, 1)
            return _resize(changed, (pixels.shape[2], pixels.shape[3])).to(pixels.dtype)


def transform_learner(cue: Cue) -> Callable[[Sample], Transform]:
    if cue.learn_transform is None:
        raise UnconfoundError(
            f"The cue '{cue.name}' can be measured but not removed. Save every image in the same "
            f"way, or choose from: {', '.join(cue_names(removable=True))}."
        )
    return cue.learn_transform


class IntervenedImages(Images):
    """One fixed, numbered copy of some images under an intervention."""

    def __init__(self, images: Images, intervention: Intervention, copy: int) -> None:
        self.images = images
        self.intervention = intervention
        self.copy = copy

    def __len__(self) -> int:
        return len(self.images)

    def name(self, index: int) -> str:
        return self.images.name(index)

    def traits(self, index: int) -> Traits:
        return self.images.traits(index)

    def digest(self, index: int) -> str:
        return _hash(self.images.digest(index), self.intervention.fingerprint, self.copy)

    def subset(self, indices: Indices) -> "IntervenedImages":
        return IntervenedImages(self.images.subset(indices), self.intervention, self.copy)

    def array(self, indices: Indices, size: Size) -> np.ndarray:
        originals = self.images.pixels(indices, self.intervention.size)
        copies = torch.empty((len(originals), 3, *size), dtype=torch.uint8)
        # One at a time, so that an image's copy cannot depend on its neighbours in the batch.
        for row, index in enumerate(indices):
            seed = _hash(self.images.digest(int(index)), self.intervention.seed, self.copy)
            generator = Generator().manual_seed(int(seed[:15], 16))
            changed = self.intervention(originals[row : row + 1] / 255, generator)
            copies[row] = to_bytes(_resize(changed, size))[0]
        return copies.numpy()


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _resize(pixels: Tensor, size: Size) -> Tensor:
    if pixels.shape[2:] == tuple(size):
        return pixels
    return F.interpolate(pixels, size, mode="bilinear", antialias=True).clamp(0, 1)
