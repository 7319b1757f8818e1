"""Which cues tell new images from those that a model knows."""

from dataclasses import dataclass

import numpy as np

from unconfound.audit.measuring import measure_cues, working_size
from unconfound.audit.scoring import guess_from_measurements
from unconfound.cues import get_cue
from unconfound.data.images import Images, Size

MOST_IMAGES = 300
FEWEST_IMAGES = 10


@dataclass(frozen=True)
class CueChange:
    name: str
    description: str
    score: float  # cross-validated balanced accuracy at telling new from known; 0.5 is chance
    changed: bool


@dataclass(frozen=True, eq=False)
class Measurements:
    size: Size  # at which the images were measured
    by_cue: dict[str, np.ndarray]

    @classmethod
    def of(cls, images: Images, size: Size | None = None) -> "Measurements":
        sample = images.subset(np.random.default_rng(0).permutation(len(images))[:MOST_IMAGES])
        size = size or working_size(sample)
        return cls(size, measure_cues(sample, size))


def cue_changes(known: Measurements, images: Images) -> list[CueChange]:
    """Every cue that was measured alike in both sets, the most changed first."""
    changes = []
    for name, new in Measurements.of(images, known.size).by_cue.items():
        old = known.by_cue.get(name)
        if old is None or old.shape[1:] != new.shape[1:] or min(len(old), len(new)) < FEWEST_IMAGES:
            continue
        is_new = np.repeat([0, 1], [len(old), len(new)])
        guesses = guess_from_measurements(np.concatenate([old, new]), is_new, seed=0)
        changed = guesses.matters
        changes.append(CueChange(name, get_cue(name).description, guesses.score, changed))
    return sorted(changes, key=lambda change: -change.score)
