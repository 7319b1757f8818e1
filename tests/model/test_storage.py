import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from tiny_backbones import write_resnet

from unconfound import Classifier
from unconfound.data.sources import ArrayImages
from unconfound.errors import UnconfoundError
from unconfound.model.storage import load_model, save_model

IMAGES, LABELS = toy.bars(count=24)
PROBE = ArrayImages(IMAGES[:4])


@pytest.fixture(scope="module")
def models():
    return [toy.fit(IMAGES, LABELS, seed=seed, settings={"hidden": 8}).model for seed in (0, 1)]


@pytest.fixture
def saved(models, tmp_path):
    save_model(models[0], tmp_path / "model", overwrite=False, report="first")
    return tmp_path / "model"


def edit(folder, change):
    description = json.loads((folder / "model.json").read_text())
    change(description)
    (folder / "model.json").write_text(json.dumps(description))


def test_a_model_is_replaced_only_when_asked_and_other_files_stay(models, saved):
    (saved / "notes.txt").write_text("mine")
    with pytest.raises(UnconfoundError, match="--overwrite"):
        save_model(models[1], saved, overwrite=False)
    assert toy.same_weights(load_model(saved).method, models[0].method)
    save_model(models[1], saved, overwrite=True)
    assert toy.same_weights(load_model(saved).method, models[1].method)
    names = {path.name for path in saved.iterdir()}
    assert names == {"model.json", "model.safetensors", "report.html", "notes.txt"}


def test_a_replacement_cut_short_at_any_rename_leaves_one_whole_model(models, saved, monkeypatch):
    replace, outcomes = Path.replace, []
    for allowed in range(8):
        calls = iter(range(100))

        def failing(source, destination, calls=calls, allowed=allowed):
            if next(calls) >= allowed:
                raise OSError(errno.EIO, "lost power")
            return replace(source, destination)

        save_model(models[0], saved, overwrite=True)
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", failing)
            try:
                save_model(models[1], saved, overwrite=True, report="second")
            except UnconfoundError as error:
                assert "lost power" in str(error)
        found = load_model(saved)
        assert toy.same_weights(
            found.method, models[found.record.to_json()["request"]["seed"]].method
        )
        outcomes.append(found.record.to_json()["request"]["seed"])
    assert outcomes == sorted(outcomes) and set(outcomes) == {0, 1}


def test_a_full_disk_is_named_and_leaves_the_earlier_model(models, saved, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    for folder in (saved, saved.with_name("new")):
        with pytest.raises(UnconfoundError, match="is full"):
            save_model(models[1], folder, overwrite=True)
    assert [path.name for path in saved.parent.iterdir()] == ["model"]
    assert toy.same_weights(load_model(saved).method, models[0].method)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(format=4), "Upgrade unconfound"),
        (lambda d: d.update(temperature=1e-60), "temperature"),
        (lambda d: d["preprocessing"]["decoding"].update(version=9), "decoding"),
        (lambda d: d.pop("classes"), "its classes are not valid"),
        (lambda d: d["classes"].pop(), "record is not valid"),
        (lambda d: d["method"].update(name="os.system"), "not installed"),
        (lambda d: d["method"]["settings"].update(hidden=10**11), "does not describe"),
        (lambda d: d["preprocessing"].update(size=[10**6, 10**6]), "not valid"),
    ],
)
def test_a_wrong_description_is_refused(saved, change, message):
    edit(saved, change)
    with pytest.raises(UnconfoundError, match=message):
        load_model(saved)


def test_one_changed_bit_in_the_weights_is_noticed(saved):
    weights = bytearray((saved / "model.safetensors").read_bytes())
    weights[-1] ^= 1
    (saved / "model.safetensors").write_bytes(weights)
    with pytest.raises(UnconfoundError, match=r"damaged.*checksum"):
        load_model(saved)


def test_a_link_out_of_the_folder_is_not_followed(saved, tmp_path):
    (saved / "model.safetensors").rename(tmp_path / "elsewhere")
    (saved / "model.safetensors").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(UnconfoundError, match="leads out"):
        load_model(saved)


def test_a_frozen_backbone_may_move_but_not_change(tmp_path):
    write_resnet(tmp_path / "backbone")
    model = toy.fit(IMAGES, LABELS, backbone=tmp_path / "backbone").model
    save_model(model, tmp_path / "model", overwrite=False)
    (tmp_path / "backbone").rename(tmp_path / "moved")
    write_resnet(tmp_path / "backbone", seed=1)
    with pytest.raises(UnconfoundError, match="not those that this model was trained on"):
        load_model(tmp_path / "model").probabilities(PROBE)
    moved = load_model(tmp_path / "model", backbone=str(tmp_path / "moved"))
    np.testing.assert_allclose(moved.probabilities(PROBE), model.probabilities(PROBE))


def test_a_fine_tuned_model_needs_no_other_file(tmp_path):
    write_resnet(tmp_path / "backbone")
    model = toy.fit(IMAGES, LABELS, backbone=tmp_path / "backbone", finetune=True).model
    save_model(model, tmp_path / "model", overwrite=False)
    shutil.rmtree(tmp_path / "backbone")
    found = load_model(tmp_path / "model").probabilities(PROBE)
    np.testing.assert_allclose(found, model.probabilities(PROBE), atol=1e-6)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


def test_any_description_gives_a_model_or_our_own_error(saved):
    original = (saved / "model.json").read_bytes()

    def outcome():
        try:
            return Classifier.load(saved).predict_proba(PROBE).shape
        except UnconfoundError:
            return "refused"

    @given(st.data(), JSON)
    def with_one_value_changed(data, value):
        def change(description):
            sections = [description, description["preprocessing"], description["method"]]
            sections += [description["record"], description["record"]["request"]]
            section = data.draw(st.sampled_from([*sections, description["method"]["settings"]]))
            section[data.draw(st.sampled_from(sorted(section)))] = value

        (saved / "model.json").write_bytes(original)
        edit(saved, change)
        assert outcome() in ("refused", (4, 3))

    @given(st.integers(0, len(original)), st.binary(max_size=8))
    def with_its_end_replaced(cut, tail):
        (saved / "model.json").write_bytes(original[:cut] + tail)
        assert outcome() in ("refused", (4, 3))

    with_one_value_changed()
    with_its_end_replaced()


@pytest.mark.parametrize("number", [1, 2])
def test_an_earlier_format_is_saved_as_this_one_with_the_same_answers(number, tmp_path):
    released = Path(__file__).parents[1] / "released"
    folder = shutil.copytree(released / "format-1/frontdoor", tmp_path / "old")
    if number == 2:
        added = {"revision": None, "decoding": load_model(folder).decoding.to_json()}
        edit(folder, lambda d: d.update(format=2, preprocessing=d["preprocessing"] | added))
    old = load_model(folder)
    assert old.statistics is None and not old.seen
    save_model(old, tmp_path / "new", overwrite=False)
    assert json.loads((tmp_path / "new/model.json").read_text())["format"] == 3
    new = load_model(tmp_path / "new")
    np.testing.assert_array_equal(new.probabilities(PROBE), old.probabilities(PROBE))
