import numpy as np
import pytest
import tiny_backbones
import torch
import toy
from PIL import Image

from unconfound import Classifier, UnconfoundError
from unconfound.pipeline.configure import make_config
from unconfound.pipeline.inputs import read_data
from unconfound.pipeline.setup import set_up

LABELS = np.arange(16) % 2


@pytest.fixture
def photos(tmp_path):
    root = toy.write_folder(tmp_path / "photos", toy.objects_on_backgrounds(LABELS, LABELS), LABELS)
    (tmp_path / "masks").mkdir()
    for file in root.glob("*/*"):
        Image.fromarray(np.tri(84, dtype=bool)).save(tmp_path / "masks" / file.name)
    return root


def test_masks_change_what_is_trained_on_but_not_what_is_scored(photos, tmp_path):
    backbone, rows = str(tiny_backbones.write_dinov2(tmp_path / "backbone")), torch.arange(16)
    settings = {"precision": "float32", "views": True, "epochs": 1}
    seen = []
    for masks in (None, tmp_path / "masks"):
        config = make_config(method="erm", backbone=backbone, masks=masks, settings=settings)
        datasets = set_up(read_data(photos, None, config), config).datasets
        seen.append((datasets.for_training(()).x(rows), datasets.for_scoring((), rows).x(rows)))
    assert not seen[0][0].allclose(seen[1][0]) and seen[0][1].equal(seen[1][1])

    Classifier("erm", backbone=backbone, masks=masks, settings=settings).fit(
        photos, out=tmp_path / "model"
    )
    assert len(Classifier.load(tmp_path / "model").predict(photos)) == 16
    assert str(masks) not in (tmp_path / "model" / "model.json").read_text()


def test_masks_without_views_are_refused(photos, tmp_path):
    with pytest.raises(UnconfoundError, match="leave out --masks"):
        Classifier("erm", backbone="cnn", masks=tmp_path / "masks").fit(photos)
