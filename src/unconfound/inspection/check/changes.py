"""What tells new images from those that a model knows: cues, and phrases that fit them."""

import math
from dataclasses import dataclass, field

import numpy as np

from unconfound.audit.measuring import measure_cues, working_size
from unconfound.audit.naming import name_differences
from unconfound.backbones.views.extractor import ViewExtractor
from unconfound.cues import get_cue
from unconfound.cues.available import read_phrases
from unconfound.cues.photo_features import PhotoFeatures
from unconfound.data.images import Images, Size
from unconfound.model import Model
from unconfound.model.predictor import Predictor

FEWEST_IMAGES = 10
LEVELS = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95])
_IMAGES_FOR_CUES, _IMAGES_FOR_PHRASES = 300, 500
_BARELY_NOTICEABLE = 0.01  # in a cue's measurements
_GAP_THAT_MATTERS = 0.25
_FALSE_ALARMS = 0.01  # for all the measurements together


@dataclass(frozen=True)
class CueChange:
    name: str
    description: str
    score: float  # balanced accuracy of the best cut between new and known; 0.5 is chance
    changed: bool


@dataclass(frozen=True, eq=False)
class CueQuantiles:
    """The distribution of each of the cues' measurements, over a sample of the known images."""

    images: int
    size: Size  # at which they were measured
    by_cue: dict[str, np.ndarray]  # LEVELS x measurements

    @classmethod
    def of(cls, images: Images) -> "CueQuantiles | None":
        sample = images.subset(_sample(images, _IMAGES_FOR_CUES))
        size = working_size(sample)
        return cls.of_rows(measure_cues(sample, size), size)

    @classmethod
    def of_rows(cls, by_cue: dict[str, np.ndarray], size: Size) -> "CueQuantiles | None":
        if (count := min(map(len, by_cue.values()), default=0)) < FEWEST_IMAGES:
            return None
        return cls(count, size, {cue: np.quantile(x, LEVELS, axis=0) for cue, x in by_cue.items()})

    def changes(self, images: Images) -> list[CueChange]:
        """A Kolmogorov-Smirnov test of each measurement. The most changed cue comes first."""
        if len(images) < FEWEST_IMAGES:
            return []
        sample = images.subset(_sample(images, _IMAGES_FOR_CUES))
        tests = sum(known.shape[1] for known in self.by_cue.values())
        variance = 1 / self.images + 1 / len(sample)
        luck = math.sqrt(math.log(2 * tests / _FALSE_ALARMS) / 2 * variance)
        changes = []
        for name, new in measure_cues(sample, self.size).items():
            if (known := self.by_cue.get(name)) is not None and known.shape[1:] == new.shape[1:]:
                lower = (new[:, None] < known - _BARELY_NOTICEABLE).mean(0) - LEVELS[:, None]
                higher = LEVELS[:, None] - (new[:, None] <= known + _BARELY_NOTICEABLE).mean(0)
                gap = float(max(0, lower.max(), higher.max()))
                changed = gap >= max(luck, _GAP_THAT_MATTERS)
                changes.append(CueChange(name, get_cue(name).description, (1 + gap) / 2, changed))
        return sorted(changes, key=lambda change: -change.score)


@dataclass(frozen=True)
class NamedChange:
    """A phrase that fits the new images more or less often than the known ones."""

    phrase: str
    share: float
    known_share: float
    rows: list[int] = field(default_factory=list)  # of new images that show it


@dataclass(frozen=True)
class PhraseCounts:
    """How many of a sample of the known images each phrase fits."""

    images: int
    counts: dict[str, int]

    def __post_init__(self) -> None:
        if not all(0 <= n <= self.images <= _IMAGES_FOR_PHRASES for n in self.counts.values()):
            raise ValueError("The counts do not fit.")

    @classmethod
    def of(cls, views: ViewExtractor, images: Images) -> "PhraseCounts":
        rows, masks = _phrases(views, images)
        return cls(len(rows), {phrase: int(mask.sum()) for phrase, mask in masks.items()})

    def changes(self, views: ViewExtractor, images: Images) -> list[NamedChange]:
        """Those that have become commoner, and then those that have become rarer."""
        rows, masks = _phrases(views, images)
        both = {
            phrase: np.concatenate([mask, np.arange(self.images) < self.counts[phrase]])
            for phrase, mask in masks.items()
            if phrase in self.counts
        }
        sides = np.repeat([0, 1], [len(rows), self.images])
        changes = [
            NamedChange(one.phrase, one.share, one.share_elsewhere, rows[one.indices].tolist())
            if one.label == "new"
            else NamedChange(one.phrase, one.share_elsewhere, one.share)
            for one in name_differences(both, sides, ["new", "known"])
        ]
        return sorted(changes, key=lambda change: not change.rows)


def own_views(model: Predictor) -> ViewExtractor | None:
    """The model's backbones, if they connect images with words."""
    spec = model.frontend.preprocessing.views if isinstance(model, Model) else None
    return model.frontend.views if isinstance(model, Model) and spec and spec.words else None


def _phrases(views: ViewExtractor, images: Images) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """A sample of the rows, and for each phrase a mask of that sample."""
    rows = _sample(images, _IMAGES_FOR_PHRASES)
    return rows, read_phrases(PhotoFeatures(views(images.subset(rows)), views.text))


def _sample(images: Images, count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(len(images))[:count]
