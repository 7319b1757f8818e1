"""A model decodes files as it did in training, and a fit notices files that change under it."""

import json
import os

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from unconfound import Classifier, UnconfoundError, commands
from unconfound.data.file_changes import Watch
from unconfound.data.sources import FileImages

QUICK = {"backbone": "mlp", "settings": {"baseline": False}}


@pytest.fixture
def paths(tmp_path):
    """Two classes that differ only in level, within a sliver of 16 bits."""
    rng = np.random.default_rng(0)
    for name, level in (("dim", 30000), ("bright", 30060)):
        (tmp_path / "data" / name).mkdir(parents=True)
        for number in range(10):
            values = rng.integers(level, level + 30, (8, 8), dtype=np.uint16)
            Image.fromarray(values).save(tmp_path / "data" / name / f"{number}.png")
    return sorted((tmp_path / "data").glob("*/*.png"))


def test_the_scale_is_saved_and_applied_to_new_images(paths, tmp_path):
    model = tmp_path / "model"
    Classifier("erm", epochs=30, **QUICK).fit(tmp_path / "data").save(model)
    with Image.open(paths[-1]) as image:
        values = np.array(image)
    values[0, 0] = 65535
    Image.fromarray(values).save(tmp_path / "hot.tif")
    new = [paths[0], paths[-1], tmp_path / "hot.tif"]
    assert commands.predict(model, new).labels == ["bright", "dim", "dim"]
    assert Classifier.load(model).predict([values]).tolist() == ["dim"]

    description = json.loads((model / "model.json").read_text())
    del description["preprocessing"]["decoding"]
    (model / "model.json").write_text(json.dumps(description | {"format": 1}))
    first, second = Classifier.load(model).predict_proba(new[:2])
    np.testing.assert_allclose(first, second, atol=1e-6)  # format 1 sees one flat grey


@pytest.fixture
def when_training_begins(monkeypatch):
    def arrange(action):
        backward, pending = torch.Tensor.backward, [action]

        def first_act(*args, **kwargs):
            while pending:
                pending.pop()()
            return backward(*args, **kwargs)

        monkeypatch.setattr(torch.Tensor, "backward", first_act)

    return arrange


def test_an_image_that_changes_stops_the_fit(paths, tmp_path, when_training_begins):
    when_training_begins(lambda: [path.write_bytes(paths[-1].read_bytes()) for path in paths[:3]])
    with pytest.raises(UnconfoundError, match=r"[012]\.png changed during the fit"):
        Classifier("erm", epochs=1, **QUICK).fit(tmp_path / "data")


def test_a_lost_image_is_named_and_a_touched_one_is_no_change(paths):
    files = Watch().over(FileImages(paths))
    paths[0].unlink()
    os.utime(paths[1], (0, 0))
    assert files.array([1], (8, 8)).shape == (1, 3, 8, 8)
    with pytest.raises(UnconfoundError, match=r"0\.png vanished.*--resume"):
        files.array([0], (8, 8))


def test_the_chosen_slice_is_saved_with_the_model(paths, tmp_path):
    for path in paths:
        with Image.open(path) as image:
            volume = np.stack([np.full((8, 8), 30045, np.uint16), np.array(image)])
        tifffile.imwrite(path, volume, imagej=True, metadata={"axes": "ZYX"})
    with pytest.raises(UnconfoundError, match="slice=middle"):
        Classifier("erm", **QUICK).fit(tmp_path / "data")
    middle = Classifier("erm", epochs=30, backbone="mlp", settings={"slice": "middle"})
    middle.fit(tmp_path / "data").save(tmp_path / "model")
    assert commands.predict(tmp_path / "model", [paths[0], paths[-1]]).labels == ["bright", "dim"]
