"""Changes in cues, and in words through stand-in views that take a dark image for night."""

from unittest.mock import Mock

import numpy as np
import pytest
import toy

from unconfound.data.sources import ArrayImages
from unconfound.inspection.check import changes
from unconfound.inspection.check.changes import CueQuantiles, PhraseCounts

VIEWS = Mock(text=None, side_effect=lambda images: images.array(range(len(images)), (2, 2)))


def images(dark, count=100):
    return ArrayImages(np.uint8(np.arange(count) >= dark)[:, None, None].repeat(2, 1).repeat(2, 2))


@pytest.fixture
def known(monkeypatch):
    def read_phrases(features):
        is_dark = ~features.any((1, 2, 3))
        return {"day": ~is_dark, "night": is_dark}

    monkeypatch.setattr(changes, "PhotoFeatures", lambda pixels, _: pixels)
    monkeypatch.setattr(changes, "read_phrases", read_phrases)
    return PhraseCounts.of(VIEWS, images(5))


def test_a_change_is_named_with_its_images(known):
    night, day = known.changes(VIEWS, images(70))
    assert (night.phrase, night.share, night.known_share) == ("night", 0.7, 0.05)
    assert (day.phrase, day.share, day.known_share, day.rows) == ("day", 0.3, 0.95, [])
    assert night.rows and max(night.rows) < 70


def test_a_difference_that_luck_explains_is_not_named(known):
    assert known.changes(VIEWS, images(3, count=10)) == []


def test_only_a_cue_that_has_moved_is_called_changed():
    known, new = CueQuantiles.of(ArrayImages(toy.bars(90)[0])), toy.bars(90, seed=1)[0]
    assert not any(cue.changed for cue in known.changes(ArrayImages(new)))
    new[..., 0] //= 2
    changed = {cue.name for cue in known.changes(ArrayImages(new)) if cue.changed}
    assert "colour" in changed and "position" not in changed
