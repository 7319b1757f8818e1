"""The cues of one data set: the registered ones, and those made of the user's concepts."""

from collections.abc import Iterable

import numpy as np

from unconfound.cues.concept import concept_cue
from unconfound.cues.cue import Cue, find_cue, split_names, view_cues
from unconfound.cues.photo_features import PhotoFeatures, Reading


def read_cues(photos: PhotoFeatures) -> dict[Cue, Reading]:
    """Every cue of views that these features can show."""
    cues = [*view_cues(), *map(concept_cue, photos.concepts)]
    return {
        cue: cue.read(photos) for cue in cues if cue.read and (photos.text or not cue.needs_words)
    }


def read_phrases(photos: PhotoFeatures) -> dict[str, np.ndarray]:
    """For each phrase of any cue, a mask of the images that show it."""
    return {
        k: mask for reading in read_cues(photos).values() for k, mask in reading.phrases.items()
    }


def named_cues(names: str | Iterable[str]) -> tuple[str, ...]:
    """The names in `--ignore` or `--keep`, once each. Any but a cue's is left as it is."""
    found = []
    for name in split_names(names):
        found += [cue.pixel_cue or cue.name, cue.name] if (cue := find_cue(name)) else [name]
    return tuple(dict.fromkeys(found))
