"""A frozen backbone's features of whole images."""

from collections.abc import Generator
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from unconfound.backbones.cache import FeatureCache
from unconfound.backbones.extraction import PREPROCESSING_VERSION, Precision, ahead, chunks, extract
from unconfound.backbones.hub import first_line
from unconfound.backbones.onednn import OneDnnProducts
from unconfound.backbones.pretrained import Pretrained
from unconfound.backbones.quantised import INT8_VERSION, Int8Backbone, is_transformer
from unconfound.console import note
from unconfound.data.images import Images

MIN_IMAGES_FOR_INT8 = 500  # Fewer do not repay the conversion.
MIN_MEAN_COSINE = 0.98
_PROBE_IMAGES = 16
_CPU_BATCH = 8
_GPU_BATCH = 64


class FeatureExtractor:
    """Moves `backbone` to `device` and runs it frozen. Its weights must not change afterwards."""

    def __init__(self, backbone: Pretrained, device: torch.device) -> None:
        self.backbone = backbone.to(device).eval()
        self.device = device
        self._batch_size = _CPU_BATCH if device.type == "cpu" else _GPU_BATCH
        self._key = f"{backbone.fingerprint} {backbone.structure_hash} {PREPROCESSING_VERSION}"
        self._caches = {
            "float32": FeatureCache(f"{self._key} float32", backbone.name),
            "int8": FeatureCache(f"{self._key} int8 {INT8_VERSION}", backbone.name),
        }

    def __call__(self, images: Images, precision: Precision = "float32") -> np.ndarray:
        """N x width float32."""
        if precision == "int8" and not self._has_int8:
            precision = "float32"
        compute = partial(self._compute, images, precision)
        cache = self._caches[precision]
        return extract(images, self.backbone.width, cache, compute, self.backbone.name)

    def choose_precision(self, images: Images) -> Precision:
        """int8 where it saves time, and where it matches float32 on a sample of `images`."""
        if self.device.type != "cpu" or len(images) < MIN_IMAGES_FOR_INT8:
            return "float32"
        if not is_transformer(self.backbone):
            return "float32"
        sample = images.subset(np.linspace(0, len(images) - 1, _PROBE_IMAGES, dtype=int))
        exact, fast = (torch.from_numpy(self(sample, p)) for p in ("float32", "int8"))
        if torch.equal(exact, fast):  # The conversion failed, and float32 stood in.
            return "float32"
        cosine = torch.cosine_similarity(exact, fast).mean()
        return "int8" if cosine >= MIN_MEAN_COSINE else "float32"

    def _compute(
        self, images: Images, precision: Precision, rows: list[int]
    ) -> Generator[np.ndarray, None, None]:
        def decode(batch: list[int]) -> Tensor:
            return images.pixels(batch, self.backbone.size)

        threads = torch.get_num_threads()
        batches = chunks(rows, self._batch_size)
        if precision == "int8" and (int8 := self._int8):
            # Each core decodes and runs its own images, so no core waits for another.
            return ahead(lambda batch: int8(decode(batch)), batches, threads)
        decoders = 1 if self.device.type == "cpu" else threads
        return (self._forward(pixels) for pixels in ahead(decode, batches, decoders))

    @cached_property
    def _has_int8(self) -> bool:
        """Cached int8 features show that the conversion works, without loading it."""
        return self._caches["int8"].path.exists() or self._int8 is not None

    @torch.no_grad()
    def _forward(self, pixels: Tensor) -> np.ndarray:
        # Kernels round differently at different batch sizes, so every batch is padded to one.
        batch = torch.zeros(self._batch_size, *pixels.shape[1:], device=self.device)
        batch[: len(pixels)] = pixels.to(self.device) / 255
        batch = batch.contiguous(memory_format=self._memory_format)
        with torch.autocast(self.device.type, enabled=False), OneDnnProducts():
            return self.backbone.eval()(batch)[: len(pixels)].float().cpu().numpy()

    @cached_property
    def _memory_format(self) -> torch.memory_format:
        """Convolutions are faster channels-last, but a user's module may `view` its input."""
        is_custom = self.backbone.architecture["source"] == "custom"
        if is_custom or self.device.type == "mps" or is_transformer(self.backbone):
            return torch.contiguous_format
        return torch.channels_last

    @cached_property
    def _int8(self) -> Int8Backbone | None:
        try:
            return Int8Backbone(self.backbone, self._key)
        except Exception as error:  # Exporters fail in many ways, and float32 always works.
            note(f"Using float32, as the backbone did not convert to int8: {first_line(error)}.")
            return None
