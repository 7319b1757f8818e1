"""The backbones' features of some photos, which the cues of views are read from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unconfound.backbones.extraction import Blocks
from unconfound.backbones.views.text import TextEncoder
from unconfound.stats.probe import unit_spread

# Between an image's peak objectness and its first quartile, as a share of a token's length.
# Textures lie below the first, scenes a little above it, and most objects above the second.
_FLAT, _PEAKED = 0.17, 0.33


@dataclass(frozen=True)
class PhotoFeatures:
    views: Blocks
    text: TextEncoder | None  # without it there are no words
    concepts: Sequence[str] = ()  # the user's

    @property
    def clarity(self) -> float:
        """From 0 to 1: how far the set as a whole is of objects before a background."""
        objectness = self.views["objectness"]
        gap = objectness.max(1) - np.quantile(objectness, 0.25, axis=1)
        gap /= np.linalg.norm(self.views["whole"], axis=1)
        each = np.clip((gap - _FLAT) / (_PEAKED - _FLAT), 0, 1)
        return float(np.clip(2 * each.mean() - 0.5, 0, 1))


@dataclass(frozen=True)
class Reading:
    """One cue in some photos."""

    values: np.ndarray  # N x d
    phrases: dict[str, np.ndarray]  # for each, a mask of the images that show it
    are_shares: bool = False  # and so not standardised, which would blow up a rare one's noise
    needs_phrase: bool = False  # it counts only where a phrase sets a class apart
    is_open_ended: bool = False  # the phrases name only some of it, so clusters are shown too

    @property
    def scaled(self) -> np.ndarray:
        """The values, for a probe that reads several cues."""
        return self.values if self.are_shares else unit_spread(self.values)
