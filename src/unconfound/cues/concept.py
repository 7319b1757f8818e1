"""Concepts: suspects that the user puts in words, such as "a ruler"."""

from collections.abc import Iterable

import numpy as np

from unconfound.cues.cue import Cue
from unconfound.cues.photo_features import PhotoFeatures, Reading
from unconfound.cues.vocabulary import vocabulary
from unconfound.errors import UnconfoundError

_LONGEST_TEXT = 200
_MOST_CONCEPTS = 50
_PRESENT_ABOVE = 0.95  # a concept is present where it fits better than this share of the settings


def concept_cue(concept: str) -> Cue:
    def read(photos: PhotoFeatures) -> Reading:
        assert photos.text is not None
        leads = []
        # It may lie in the background or be taken for part of the object.
        for block in ("words", "background words"):
            settings = vocabulary()["setting"].similarities(photos.text, photos.views[block])
            bar = np.quantile(settings, _PRESENT_ABOVE, axis=1)
            leads.append(photos.views[block] @ photos.text([concept])[0] - bar)
        values = np.stack(leads, axis=1)
        return Reading(values, {concept: values.max(1) > 0})

    description = f"how far an image shows {concept}"
    return Cue(f"concept: {concept}", description, read=read, needs_words=True)


def checked_concepts(given: str | Iterable[str] | None) -> tuple[str, ...]:
    texts = [given] if isinstance(given, str) else list(given or ())
    if len(texts) > _MOST_CONCEPTS:
        raise UnconfoundError(f"Give at most {_MOST_CONCEPTS} concepts, not {len(texts):,}.")
    return tuple(dict.fromkeys(checked_text(text, "A concept") for text in texts))


def checked_text(text: object, what: str) -> str:
    words = " ".join(str(text).split())
    if not 0 < len(words) <= _LONGEST_TEXT:
        raise UnconfoundError(
            f"{what} takes 1 to {_LONGEST_TEXT} characters, not {len(words):,}. "
            'Give a few words, such as "a ruler".'
        )
    return words
