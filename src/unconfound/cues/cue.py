"""What a cue is, and the registry of cues."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from torch import Generator, Tensor

from unconfound.cues.photo_features import PhotoFeatures, Reading
from unconfound.cues.pixel_batch import PixelBatch
from unconfound.cues.sample import Sample
from unconfound.errors import UnconfoundError, unknown_name

# Pixels to N x K class scores, judged by one cue alone.
Probe = Callable[[Tensor], Tensor]


class Transform(ABC):
    """One cue's intervention. Pixels are floats in 0..1, N x 3 x H x W, on any device."""

    reach: float = 1.0  # the share of the image that it may change

    @abstractmethod
    def __call__(self, pixels: Tensor, generator: Generator) -> Tensor: ...


@dataclass(frozen=True)
class Cue:
    """A variation factor. A cue of views has `read`, and is removed by adjusting for it.

    For a cue of pixels, `measure` gives a few numbers for each image, scaled so that 0.01 is
    barely noticeable.
    `learn_probe` is for cues that take labels to find, and gives None where it finds nothing.
    `learn_transform` is None for a cue that is only measured.
    Of two cues that explain each other, the one of lower `complexity` is named.
    Interventions run in order of `stage`.
    """

    name: str
    description: str
    synonyms: tuple[str, ...] = ()
    measure: Callable[[PixelBatch], Tensor] | None = None
    learn_probe: Callable[[Sample], Probe | None] | None = None
    learn_transform: Callable[[Sample], Transform] | None = None
    complexity: int = 100
    stage: int = 100
    read: Callable[[PhotoFeatures], Reading] | None = None
    needs_words: bool = False
    pixel_cue: str | None = None  # is ignored or kept with it, and stands in where views are off
    surrounds_object: bool = False  # it is all that lies outside the object


_CUES: dict[str, Cue] = {}
_PACKAGE = Path(__file__).parents[1]


def register_cue(cue: Cue) -> Cue:
    for spelling in (cue.name, *cue.synonyms):
        if other := find_cue(spelling):
            raise UnconfoundError(
                f"'{spelling}' already names the cue '{other.name}'. Choose another name."
            )
    _CUES[cue.name] = cue
    return cue


def cue_names(removable: bool = False) -> tuple[str, ...]:
    """The cues of pixels, simplest first, or only those that have an intervention."""
    cues = sorted(_CUES.values(), key=lambda cue: (cue.complexity, cue.name))
    return tuple(c.name for c in cues if c.learn_transform or not (removable or c.read))


def view_cues() -> list[Cue]:
    return [_CUES[name] for name in sorted(_CUES) if _CUES[name].read]


def removable_cues() -> tuple[str, ...]:
    """Those that `--ignore` takes."""
    return (*cue_names(removable=True), *(cue.name for cue in view_cues()))


def find_cue(name: str) -> Cue | None:
    """By its name or a synonym, in any case."""
    spellings = {word.lower(): cue for cue in _CUES.values() for word in (cue.name, *cue.synonyms)}
    return spellings.get(name.strip().lower())


def get_cue(name: str) -> Cue:
    if cue := find_cue(name):
        return cue
    raise unknown_name("cue", name.strip(), _CUES)


def split_names(names: str | Iterable[str]) -> list[str]:
    entries = [names] if isinstance(names, str) else names
    return [word.strip() for entry in entries for word in str(entry).split(",") if word.strip()]


def resolve_cues(names: str | Iterable[str]) -> tuple[str, ...]:
    """The cues of pixels, once each, that text such as "Color, position" names."""
    cues = map(get_cue, split_names(names))
    return tuple(dict.fromkeys(cue.pixel_cue or cue.name for cue in cues))


def cues_fingerprint() -> str:
    """Changes with anything that a result about the cues rests on, so a cached one stays fresh."""
    return _fingerprint(cue_names(), _source_hash(""))


def transforms_fingerprint(names: Iterable[str]) -> str:
    """The same for images that these cues have changed, which no later layer can alter."""
    return _fingerprint(sorted(names), _source_hash("data") + _source_hash("cues"))


def _fingerprint(names: Iterable[str], source: str) -> str:
    digest = hashlib.sha256(source.encode())
    for cue in map(get_cue, names):
        digest.update(repr((cue.name, cue.description, cue.complexity, cue.stage)).encode())
        for part in filter(None, (cue.measure, cue.learn_probe, cue.learn_transform)):
            # A user's code may read any file or variable, so its results are never reused.
            if not str(getattr(part, "__module__", "")).startswith("unconfound."):
                digest.update(os.urandom(8))
    return digest.hexdigest()


@cache
def _source_hash(layer: str) -> str:
    files = sorted((_PACKAGE / layer).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
