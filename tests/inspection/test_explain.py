import json

import numpy as np
import pytest
import torch
from PIL import Image

from unconfound import commands
from unconfound.data.sources import ArrayImages
from unconfound.errors import UnconfoundError
from unconfound.inspection.explanation import explain_images
from unconfound.model.storage import save_model

NAMES = np.array(["<script>alert(1)</script>", "$x^$\x1b[31m", "猫"])


@pytest.fixture
def model(tmp_path, erm):
    save_model(erm.model, tmp_path / "model", overwrite=False)
    return tmp_path / "model"


@pytest.fixture
def files(tmp_path, stamped):
    """One image of each class, all of the same name."""
    paths = [tmp_path / folder / "same.png" for folder in "abc"]
    for path, pixels in zip(paths, stamped[0], strict=False):
        path.parent.mkdir()
        Image.fromarray(pixels).save(path)
    return paths


def explain_with(fitted, paths, folder, **options):
    save_model(fitted.model, folder / "model", overwrite=False)
    result = commands.explain(folder / "model", paths, folder / "out", **options)
    return result, figures_in(folder / "out")


def figures_in(folder):
    return json.loads((folder / "explanation.json").read_text())


def test_each_readable_image_is_explained(tmp_path, model, files):
    (tmp_path / "broken.png").write_text("no image")
    result = commands.explain(model, [tmp_path / "broken.png", *files], tmp_path / "out")
    figures = figures_in(tmp_path / "out")
    assert [bad.name for bad in result.unreadable] == [str(tmp_path / "broken.png")]
    assert [image["path"] for image in figures["images"]] == list(map(str, files))
    for label, image in zip("012", figures["images"], strict=True):
        assert image["label"] == label
        assert [found["label"] for found in image["neighbours"]["representation"]] == [label] * 5
    assert figures["reliance"]["border"] > 0.3
    assert "border" in result.text()
    assert sorted(result.pictures) == sorted((tmp_path / "out").glob("*.png"))
    assert len({path.read_bytes() for path in result.pictures}) == 6


def test_an_image_whose_cues_were_not_tried_says_so(tmp_path, model, files):
    result = commands.explain(model, files, tmp_path / "out", copies=2)
    figures = figures_in(tmp_path / "out")
    (untried,) = (image for image in figures["images"] if not image["reliance_measured"])
    assert untried["reliance"] == figures["reliance"]
    assert "in 2 of the 3 images" in result.text()
    assert (tmp_path / "out" / "index.html").read_text("utf-8").count("cues not tried") == 1


def test_front_door_has_three_views_and_names_stay_text(tmp_path, train, stamped, files):
    fitted = train(stamped[0][:30], NAMES[stamped[1][:30]], "frontdoor", 1, {"context_draws": 8})
    result, figures = explain_with(fitted, files, tmp_path)
    assert list(figures["images"][0]["views"]) == ["erm", "spurious", "model"]
    with Image.open(result.pictures[0]) as picture:
        assert round(picture.width / picture.height) == 4
    page = (tmp_path / "out" / "index.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "猫" in page
    assert "\x1b" not in page + result.text()
    assert page.count("src=") == page.count('src="data:')


def test_csg_mixes_s_by_row_with_v_by_column(tmp_path, train, stamped, files):
    fitted = train(stamped[0][:60], stamped[1][:60], "csg", 1, {"baseline": False})
    for weight in fitted.model.method.decoder.parameters():
        weight.data *= 10  # A new decoder draws the same grey for every input.
    result, figures = explain_with(
        fitted, files[:1], tmp_path, reference=(stamped[0][:60], stamped[1][:60])
    )
    assert list(figures["images"][0]["neighbours"]) == ["s", "v"]
    assert (tmp_path / "out" / "counterfactuals.png").exists()

    method, grid = fitted.model.method, result.explanation.grid
    assert grid.names[0] == str(files[0])
    assert len(grid.names) == 6
    s, v = method.factors(torch.stack(grid.sources) / 255)
    expected = 255 * method.generate(s[[0]], v[[2]])[0]
    assert (grid.mixed[0, 2] - expected).abs().max() < 0.51
    assert (grid.mixed[2, 0] - expected).abs().max() > 1


@pytest.mark.parametrize("method", ["csg", "svae"])
def test_one_grey_image_is_explained_without_a_gallery(train, stamped, method):
    grey = stamped[0][:30, 4:, :, 0]
    model = train(grey, stamped[1][:30], method, 1, {"baseline": False}).model
    found = explain_images(model, ArrayImages(grey[:1]))
    assert found.neighbours == {}
    assert (found.grid and found.grid.mixed.shape[:3]) == {"csg": (1, 1, 3), "svae": None}[method]


def test_a_second_run_replaces_only_the_first(tmp_path, model, files):
    out = tmp_path / "out"
    first = commands.explain(model, files, out)
    (out / "kept.png").write_bytes(first.pictures[0].read_bytes())
    first.pictures[-1].write_text("mine now")
    second = commands.explain(model, files[:1], out)
    assert set(out.glob("*.png")) == {*second.pictures, out / "kept.png", first.pictures[-1]}


def test_too_many_images_are_refused(tmp_path, model, stamped):
    with pytest.raises(UnconfoundError, match="at most 100 images"):
        commands.explain(model, stamped[0][:101], tmp_path / "out")


def test_nothing_is_written_if_no_image_can_be_read(tmp_path, model):
    (tmp_path / "broken.png").write_text("no image")
    result = commands.explain(model, [tmp_path / "broken.png"], tmp_path / "out")
    assert len(result.unreadable) == 1
    assert not (tmp_path / "out").exists()
