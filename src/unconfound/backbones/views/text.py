"""SigLIP's text tower. Each phrase is embedded once, and then comes from the cache."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor
from torch.nn import functional as F

from unconfound.backbones.cache import FeatureCache
from unconfound.backbones.describing import transformers_settings
from unconfound.backbones.extraction import chunks
from unconfound.backbones.hub import quietly
from unconfound.backbones.libraries import from_pretrained
from unconfound.backbones.pretrained import constructing
from unconfound.backbones.views.checkpoint import Checkpoint
from unconfound.console import progress
from unconfound.errors import UnconfoundError

TOKENIZER = "tokenizer.json"
# The audit's phrases for the default weights, which would take a sixth of a small first fit.
SHIPPED = Path(__file__).with_name("phrases.safetensors")
_PHRASES_AT_ONCE = 8
_PROMPTS = ("a photo of a {}", "a picture of {}", "{}")


class TextEncoder:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._cache = FeatureCache(
            f"text {checkpoint.pin.fingerprint}", f"{checkpoint.pin.name} (text)"
        )

    def __call__(self, phrases: Sequence[str]) -> np.ndarray:
        """N x width, each of unit length."""
        # SigLIP saw only lower case. The prefix keeps a phrase apart from the cache's own names.
        keys = [f": {phrase.lower()}" for phrase in phrases]
        found = self._cache.get(keys) | self._shipped
        missing = sorted(set(keys) - set(found))
        with progress("Reading phrases", len(missing)) as advance:
            for batch in chunks(missing, _PHRASES_AT_ONCE):
                vectors = self._embed([key.removeprefix(": ") for key in batch]).numpy()
                self._cache.put(batch, vectors)
                found |= zip(batch, vectors, strict=True)
                advance(len(batch))
        return np.stack([found[key] for key in keys])

    def things(self, names: Sequence[str]) -> np.ndarray:
        """The same, averaged over a few ways to say that a picture shows each thing."""
        prompts = self([prompt.format(name) for name in names for prompt in _PROMPTS])
        means = prompts.reshape(len(names), len(_PROMPTS), -1).mean(1)
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    @torch.no_grad()
    def _embed(self, phrases: list[str]) -> Tensor:
        readable = [phrase.encode("utf-8", "replace").decode() for phrase in phrases]
        numbers = torch.tensor([self._tokenizer.encode(phrase).ids for phrase in readable])
        return F.normalize(self._network(numbers).pooler_output)

    @cached_property
    def _shipped(self) -> dict[str, np.ndarray]:
        """The file's keys are the weights' fingerprint, then the cache's key."""
        own, vectors = self._checkpoint.pin.fingerprint, safetensors.numpy.load_file(SHIPPED)
        return {key.removeprefix(own): v for key, v in vectors.items() if key.startswith(own)}

    @cached_property
    def _network(self) -> Any:
        from transformers import SiglipTextConfig, SiglipTextModel

        folder = self._checkpoint.folder
        with constructing(self._checkpoint.pin.name, None, "Use an undamaged copy."), quietly():
            config = SiglipTextConfig(**transformers_settings("siglip_text_model", folder))
            return from_pretrained(SiglipTextModel, folder, config=config).eval()

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        file, config = self._checkpoint.folder / TOKENIZER, self._network.config
        if not file.is_file():
            raise UnconfoundError(
                f"{self._checkpoint.pin.name} has no {TOKENIZER}, so it cannot read words. "
                "Add that file."
            )
        tokenizer = Tokenizer.from_file(str(file))
        # It reads the last of a fixed number of tokens, so the padding is part of the input.
        padding = tokenizer.padding or {"pad_id": config.pad_token_id}
        tokenizer.enable_truncation(config.max_position_embeddings)
        tokenizer.enable_padding(length=config.max_position_embeddings, pad_id=padding["pad_id"])
        return tokenizer
