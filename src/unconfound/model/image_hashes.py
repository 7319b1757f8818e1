"""Recognising the images that a model learnt from, by salted hashes of their pixels."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from unconfound.console import progress
from unconfound.data.images import Images, Inputs


@dataclass(frozen=True, eq=False)
class Seen:
    """Empty by default. Give it images that are decoded as the model decodes them.

    A copy is recognised under any name and in any lossless format.
    """

    salt: bytes = b""
    hashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # sorted

    def __len__(self) -> int:
        return len(self.hashes)

    def adding(self, inputs: Inputs) -> "Seen":
        digests = _digests(inputs)
        # Made from all the first images: two models' hashes cannot be matched, and a fit repeats.
        salt = self.salt or hashlib.sha256(b"".join(sorted(digests))).digest()
        return Seen(salt, np.union1d(self.hashes, _salted(digests, salt)))

    def contains(self, inputs: Inputs) -> np.ndarray:
        """One flag for each input."""
        if not len(self):
            return np.zeros(len(inputs), bool)
        return np.isin(_salted(_digests(inputs), self.salt), self.hashes)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"salt": np.frombuffer(self.salt, np.uint8), "hashes": self.hashes}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Seen":
        return cls(arrays["salt"].tobytes(), arrays["hashes"])


def _digests(inputs: Inputs) -> list[bytes]:
    if not isinstance(inputs, Images):
        return [_digest(row) for row in inputs.astype(np.float32)]
    digests = []
    with progress("Hashing the images", len(inputs)) as advance:
        for row in range(len(inputs)):
            # At full size, since a JPEG is reduced otherwise than its lossless copy.
            traits = inputs.traits(row)
            digests.append(_digest(inputs.array([row], (traits.height, traits.width))))
            advance(1)
    return digests


def _digest(values: np.ndarray) -> bytes:
    return hashlib.sha256(repr(values.shape).encode() + values.tobytes()).digest()


def _salted(digests: list[bytes], salt: bytes) -> np.ndarray:
    hashes = (hashlib.blake2b(digest, key=salt, digest_size=8).digest() for digest in digests)
    return np.frombuffer(b"".join(hashes), "<i8")
