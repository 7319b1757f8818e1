"""On small images, auto takes a pretrained backbone only if that does better than its cnn."""

import numpy as np
import pytest
import tiny_backbones
import toy

from unconfound import Classifier, UnconfoundError
from unconfound.pipeline import small_photos

LABELS = np.arange(120) % 3
PIXELS = toy.objects_on_backgrounds(np.arange(120) // 3 % 2, LABELS, side=28)
UNTRAINED = {"epochs": 1, "checks": 1, "lr": 1e-12, "baseline": False}

pytestmark = pytest.mark.filterwarnings("ignore::unconfound.UnconfoundWarning")


@pytest.fixture
def pretrained(tmp_path, monkeypatch):
    folder = str(tiny_backbones.write_dinov2(tmp_path / "backbone"))
    monkeypatch.setattr(small_photos, "DEFAULT_BACKBONE", folder)
    return folder


def backbone_of(**options):
    classifier = Classifier(keep="colour,border,brightness", **options).fit(PIXELS, LABELS)
    return classifier._model.frontend.preprocessing.backbone, classifier.record_


def test_a_cnn_that_fails_gives_way(pretrained):
    backbone, record = backbone_of(settings=UNTRAINED)
    assert (backbone, record["request"]["backbone"]) == (pretrained, "auto")
    assert "So it is the backbone" in " ".join(record["auto"]["reasons"])


@pytest.mark.parametrize("asked", [{"method": "erm"}, {"backbone": "cnn"}])
def test_a_named_method_or_backbone_is_left_alone(pretrained, asked):
    assert backbone_of(settings=UNTRAINED, **asked)[0] == "cnn"


def test_a_missing_backbone_stops_the_fit_with_the_way_out(tmp_path, monkeypatch):
    monkeypatch.setattr(small_photos, "DEFAULT_BACKBONE", str(tmp_path))
    with pytest.raises(UnconfoundError, match="--backbone cnn"):
        backbone_of(settings=UNTRAINED)
