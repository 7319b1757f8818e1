"""A cached result is reused only while all that it rests on is the same."""

import shutil
from functools import cache

import numpy as np
import pytest
import toy

from unconfound import commands
from unconfound.cues import Cue, IntervenedImages, Intervention, cue, register_cue
from unconfound.data.sources import ArrayImages


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Edits a file in a copy of the package, as if between two runs."""
    shutil.copytree(cue._PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(cue, "_PACKAGE", tmp_path / "copy")

    def append(name):
        with (tmp_path / "copy" / name).open("a") as file:
            file.write("\n")
        monkeypatch.setattr(cue, "_source_hash", cache(cue._source_hash.__wrapped__))

    return append


def test_an_edit_to_any_code_behind_an_audit_changes_its_key(edit):
    seen = [cue.cues_fingerprint()]
    assert cue.cues_fingerprint() in seen
    for name in ("cues/pixel_batch.py", "audit/scoring.py", "data/decode.py"):
        edit(name)
        assert cue.cues_fingerprint() not in seen
        seen.append(cue.cues_fingerprint())


def test_an_edit_renews_cached_copies_but_changes_no_draw(edit):
    pixels, labels = toy.bars(count=12)

    def copies():
        images = ArrayImages(pixels)
        return IntervenedImages(images, Intervention.fit("colour", images, labels, (12, 12), 0), 0)

    before = copies()
    edit("audit/scoring.py")
    assert copies().digest(0) == before.digest(0)
    edit("cues/pixel_batch.py")
    assert copies().digest(0) != before.digest(0)
    assert copies().pixels([0, 1], (12, 12)).equal(before.pixels([0, 1], (12, 12)))


def test_a_users_cue_is_measured_again_when_something_that_it_reads_has_changed(own_registers):
    labels = np.arange(40) % 2
    images = np.random.default_rng(0).integers(0, 50, (40, 8, 8, 3), dtype=np.uint8)
    images[labels == 1, ..., 0] += 200
    channel = [0]
    register_cue(Cue("mine", "a channel", measure=lambda v: v.pixels[:, channel].mean((2, 3))))

    def score():
        found = commands.audit((images, labels)).to_json()["cues"]
        return next(finding["score"] for finding in found if finding["name"] == "mine")

    assert score() == 1
    channel[0] = 1
    assert score() < 0.8
