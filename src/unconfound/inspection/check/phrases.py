"""What has changed, in words: phrases that fit the new images more or less often than the known."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from unconfound.audit.naming import name_differences
from unconfound.backbones.extraction import Precision
from unconfound.backbones.views.lens import Lens
from unconfound.cues.available import read_phrases
from unconfound.cues.photo_features import PhotoFeatures
from unconfound.data.images import Images
from unconfound.model.model import Model
from unconfound.model.predictor import Predictor

_MOST_IMAGES = 500


@dataclass(frozen=True)
class NamedChange:
    """A phrase that fits the new images more or less often than the known ones."""

    phrase: str
    share: float
    known_share: float
    rows: list[int] = field(default_factory=list)  # of new images that show it


@dataclass(frozen=True)
class PhraseCounts:
    images: int
    counts: dict[str, int]

    @classmethod
    def of(cls, lens: Lens, images: Images, precision: Precision) -> "PhraseCounts":
        rows, masks = _phrases(lens, images, precision)
        return cls(len(rows), {phrase: int(mask.sum()) for phrase, mask in masks.items()})

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The phrases are saved too, so that the vocabulary can grow."""
        return {
            "phrases": np.array(list("\n".join(self.counts).encode()), np.uint8),
            "phrase_counts": np.array([self.images, *self.counts.values()]),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "PhraseCounts | None":
        if "phrases" not in arrays:
            return None
        images, *counts = arrays["phrase_counts"].tolist()
        if not 0 <= min(counts) <= max(counts) <= images <= _MOST_IMAGES:
            raise ValueError("The counts do not fit.")
        phrases = arrays["phrases"].tobytes().decode().split("\n")
        return cls(images, dict(zip(phrases, counts, strict=True)))


def own_lens(model: Predictor) -> Lens | None:
    """The model's lens, if that has words."""
    if not isinstance(model, Model):
        return None
    views = model.frontend.preprocessing.views
    return model.frontend.lens if views and views.words else None


def named_changes(
    known: PhraseCounts, lens: Lens, images: Images, precision: Precision
) -> list[NamedChange]:
    """Those that have become commoner, and then those that have become rarer."""
    rows, masks = _phrases(lens, images, precision)
    both = {
        phrase: np.concatenate([mask, np.arange(known.images) < known.counts[phrase]])
        for phrase, mask in masks.items()
        if phrase in known.counts
    }
    sides = np.repeat([0, 1], [len(rows), known.images])
    changes = [
        NamedChange(one.phrase, one.share, one.share_elsewhere, rows[one.indices].tolist())
        if one.label == "new"
        else NamedChange(one.phrase, one.share_elsewhere, one.share)
        for one in name_differences(both, sides, ["new", "known"])
    ]
    return sorted(changes, key=lambda change: not change.rows)


def _phrases(
    lens: Lens, images: Images, precision: Precision
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """A sample of the rows, and for each phrase a mask of that sample."""
    rows = np.random.default_rng(0).permutation(len(images))[:_MOST_IMAGES]
    return rows, read_phrases(PhotoFeatures(lens.views(images.subset(rows), precision), lens.text))
