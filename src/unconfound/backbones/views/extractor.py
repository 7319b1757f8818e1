"""The views of many images, from the cache or from one decode of each."""

import copy
import math
from collections.abc import Generator, Sequence
from contextlib import nullcontext
from functools import cached_property, partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from unconfound.backbones.cache import FeatureCache
from unconfound.backbones.extraction import PREPROCESSING_VERSION, Precision, ahead, chunks, extract
from unconfound.backbones.onednn import OneDnnProducts
from unconfound.backbones.views.int8 import Int8Blocks
from unconfound.backbones.views.viewer import SIZE, Viewer, direction_hash, spans, steady_sample
from unconfound.data.images import Images
from unconfound.data.sources import PilImages

VIEWS_VERSION = 1  # Raise it whenever a tower, or its int8 form, gives other features.
_MIN_MEAN_COSINE = 0.97
_PROBE_IMAGES = 8
_CPU_BATCH = 8
_GPU_BATCH = 64


class Views:
    """Every block of features of some images, one row each."""

    def __init__(self, features: np.ndarray, widths: dict[str, int]) -> None:
        self._features, self._spans = features, spans(widths, widths)

    def __contains__(self, block: str) -> bool:
        return block in self._spans

    def __getitem__(self, block: str) -> np.ndarray:
        return self._features[:, self._spans[block]]

    def joined(self, blocks: Sequence[str]) -> np.ndarray:
        return np.concatenate([self[block] for block in blocks], axis=1)


class ViewExtractor:
    """Moves `viewer` to `device` and runs it frozen."""

    def __init__(self, viewer: Viewer, device: torch.device) -> None:
        self.viewer, self.device = viewer.to(device), device
        self._caches = {p: _TowerCaches(viewer, p) for p in ("float32", "int8")}

    def __call__(self, images: Images, precision: Precision = "float32") -> Views:
        precision = precision if self.device.type == "cpu" else "float32"
        widths, compute = self.viewer.widths, partial(self._compute, images, precision)
        name = self.viewer.checkpoints[0].pin.name
        cache = self._caches[precision]
        return Views(extract(images, sum(widths.values()), cache, compute, name), widths)

    def missing(self, images: Images, precision: Precision) -> int:
        """How many of the images have yet to go through a tower."""
        digests = {images.digest(row) for row in range(len(images))}
        found = sum(len(self._caches[precision].get(part)) for part in chunks(sorted(digests)))
        return len(digests) - found

    def choose_precision(self, images: Images) -> Precision:
        """int8 on a CPU, where it is three times as fast, if it matches float32 on a sample."""
        if self.device.type != "cpu":
            return "float32"
        sample = images.subset(steady_sample(images, _PROBE_IMAGES))
        exact, fast = self(sample, "float32"), self(sample, "int8")
        pairs = ((torch.tensor(exact[b]), torch.tensor(fast[b])) for b in self.viewer.widths)
        cosine = torch.stack([torch.cosine_similarity(*pair) for pair in pairs]).mean()
        return "int8" if cosine >= _MIN_MEAN_COSINE else "float32"

    def _compute(
        self, images: Images, precision: Precision, rows: list[int]
    ) -> Generator[np.ndarray, None, None]:
        threads = torch.get_num_threads()
        if self.device.type != "cpu":
            decode = partial(images.pixels, size=SIZE)
            for pixels in ahead(decode, chunks(rows, _GPU_BATCH), threads):
                yield self._all_blocks(self.viewer, pixels.to(self.device) / 255).cpu().numpy()
            return
        viewer = self._int8 if precision == "int8" else self.viewer

        def run(batch: list[int]) -> np.ndarray:
            digests = [images.digest(row) for row in batch]
            known = self._caches[precision].parts[0].get(digests)
            pixels = images.pixels(batch, SIZE) / 255
            found = map(partial(self._all_blocks, viewer), pixels.split(1), map(known.get, digests))
            with OneDnnProducts() if precision == "float32" else nullcontext():
                return torch.cat(list(found)).numpy()

        # Images run alone, so no view is padded and none depends on its batch. Each core takes its
        # own, so no core waits for another.
        torch.set_num_threads(1)
        try:
            yield from ahead(
                run, chunks(rows, min(_CPU_BATCH, math.ceil(len(rows) / threads))), threads
            )
        finally:
            torch.set_num_threads(threads)

    @torch.no_grad()
    def _all_blocks(
        self, viewer: Viewer, pixels: Tensor, known: np.ndarray | None = None
    ) -> Tensor:
        """`known` is what the object tower has already given for this one image."""
        with torch.autocast(self.device.type, enabled=False):
            if known is None or viewer.words is None:
                return viewer(pixels, list(viewer.widths))
            objects = torch.tensor(known)[None]
            objectness = objects[:, spans(viewer.widths, viewer.widths)["objectness"]]
            words = viewer.words(pixels, objectness, viewer.widths)
            return torch.cat([objects, *words.values()], dim=1)

    @cached_property
    def _int8(self) -> Viewer:
        from sklearn.datasets import load_sample_images

        # The large channels are the same for any input, so two photos that are always at hand do.
        photos = PilImages(list(map(Image.fromarray, load_sample_images().images)))
        pixels = photos.pixels(range(len(photos)), SIZE) / 255
        converted = {
            id(tower.blocks): Int8Blocks(tower.blocks, partial(tower.tokens, pixels))
            for tower in self.viewer.towers
        }
        return copy.deepcopy(self.viewer, converted)


class _TowerCaches:
    """A cache for each tower, so that fits with and without words share the object tower's."""

    def __init__(self, viewer: Viewer, precision: str) -> None:
        key = f"views {VIEWS_VERSION} {PREPROCESSING_VERSION} {precision}"
        key += f" {direction_hash(viewer.objects.direction)}"
        self.parts = []
        for checkpoint, tower in zip(viewer.checkpoints, viewer.towers, strict=True):
            key += f" {checkpoint.pin.fingerprint} {tower.normalise.mean.tolist()}"
            key += f" {tower.normalise.std.tolist()}"
            self.parts.append(FeatureCache(key, f"{checkpoint.pin.name} (views)"))
        self._boundary = sum(viewer.objects.widths.values())

    def get(self, digests: Sequence[str]) -> dict[str, np.ndarray]:
        found = [part.get(digests) for part in self.parts]
        in_all = (digest for digest in found[-1] if digest in found[0])
        return {digest: np.concatenate([part[digest] for part in found]) for digest in in_all}

    def put(self, digests: Sequence[str], features: np.ndarray) -> None:
        for part, own in zip(self.parts, np.hsplit(features, [self._boundary]), strict=False):
            part.put(digests, own)
