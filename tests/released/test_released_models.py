"""Models saved by earlier releases still open, whole, and still give the same answers.

The folders here are never made again. A change that breaks them needs a migration.
"""

import csv
import json
import shutil

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from released.released_inputs import BACKBONES, HERE, IMAGES, SAVED_BACKBONES, own_module

from unconfound import Classifier, ExportedModel, UnconfoundError, commands

PICTURES = sorted(IMAGES.glob("*.png"))
MODELS = sorted(str(path.parent.relative_to(HERE)) for path in HERE.glob("format-*/*/model.json"))
RELEASED_METHODS = (
    "cdan cnbb csg csg-da csg-ind dan dann dfr erm frontdoor groupdro mdd svae svae-da"
)
RECORD_KEYS = ("recipe", "data", "history", "validation", "adjusted_for", "warnings", "adaptation")


def read(folder, name):
    return json.loads((folder / name).read_text())


def inputs_of(expected):
    if "inputs" in expected:
        return np.array(expected["inputs"])
    return [HERE / name for name in expected.get("images", PICTURES)]


@pytest.fixture
def released(tmp_path, hub_cache, plugin):
    """Gives a model's folder as its owner has it, and what to pass as its backbone."""

    def copy(name):
        folder = shutil.copytree(HERE / name, tmp_path / "model")
        if read(folder, "model.json")["preprocessing"]["kind"] == "frozen":
            text, here = (folder / "model.json").read_text(), json.dumps(BACKBONES.as_posix())
            (folder / "model.json").write_text(text.replace(f'"{SAVED_BACKBONES}', here[:-1]))
        return folder, own_module() if name.endswith("module") else None

    return copy


@pytest.mark.parametrize("name", MODELS)
def test_a_released_model_predicts_as_it_did(released, name):
    folder, backbone = released(name)
    expected = read(folder, "expected.json")
    inputs = inputs_of(expected)
    classifier = Classifier.load(folder, backbone=backbone, device="cpu")
    assert classifier.classes_.tolist() == expected["classes"]
    probabilities = classifier.predict_proba(inputs)
    np.testing.assert_allclose(probabilities, expected["probabilities"], atol=1e-4)
    if "representations" in expected:
        found = classifier.transform(inputs)
        np.testing.assert_allclose(found, expected["representations"], atol=1e-3)
    record, saved = json.loads(json.dumps(classifier.record_)), read(folder, "model.json")["record"]
    saved["recipe"] = {step: value for step, value in saved["recipe"].items() if value}
    assert_holds(record, {key: saved[key] for key in RECORD_KEYS if key in saved})

    classifier.save(folder.with_name("again"))
    again = Classifier.load(folder.with_name("again"), backbone=backbone, device="cpu")
    np.testing.assert_allclose(again.predict_proba(inputs), probabilities, atol=1e-6)


@pytest.mark.parametrize("name", [name for name in MODELS if name.startswith("format-2")])
def test_a_released_model_gives_the_details_that_it_did(released, name):
    folder, _ = released(name)
    assert_predicts(folder, read(folder, "expected.json"))


@pytest.mark.filterwarnings("ignore:.*unfamiliar")
def test_a_released_export_predicts_as_it_did():
    folder = HERE / "format-2/exported"
    expected = read(folder, "expected.json")
    assert_predicts(folder / "model.onnx", expected)
    found = ExportedModel(folder / "model.onnx").predict_proba(inputs_of(expected))
    np.testing.assert_allclose(found, expected["probabilities"], atol=1e-4)


def assert_predicts(model, expected):
    found = commands.predict(
        model, inputs_of(expected), probabilities=True, details=True, device="cpu"
    )
    rows = list(csv.DictReader(found.to_csv().splitlines()))
    probabilities = [[float(row[f"p({name})"]) for name in expected["classes"]] for row in rows]
    np.testing.assert_allclose(probabilities, expected["probabilities"], atol=1e-4)
    flags = {"true": True, "false": False, "unknown": None}
    details = [[r["second_label"], float(r["margin"]), flags[r["unfamiliar"]]] for r in rows]
    assert_holds(details, expected["details"])


def assert_holds(found, saved):
    """Equal, except that `found` may have further keys."""
    if isinstance(saved, dict):
        for key in saved:
            assert_holds(found[key], saved[key])
    elif isinstance(saved, list):
        for pair in zip(found, saved, strict=True):
            assert_holds(*pair)
    else:
        assert found == (pytest.approx(saved, abs=1e-3) if isinstance(saved, float) else saved)


def test_no_released_method_or_kind_of_model_has_lost_its_folder():
    saved = [read(HERE / name, "model.json") for name in MODELS]
    assert {model["method"]["name"] for model in saved} >= set(RELEASED_METHODS.split())
    kinds = {model["preprocessing"]["kind"] for model in saved}
    assert kinds >= {"embeddings", "pixels", "frozen", "finetune"}
    for step in ("ignore", "adjust", "adapt"):
        assert any(model["record"]["recipe"][step] for model in saved)


def test_a_backbone_that_has_moved_is_named_and_another_is_refused():
    folder = HERE / "format-1/frozen-folder"
    result = commands.predict(
        folder, IMAGES, probabilities=True, backbone=str(BACKBONES / "resnet")
    )
    expected = read(folder, "expected.json")["probabilities"]
    np.testing.assert_allclose(result.probabilities, expected, atol=1e-4)
    with pytest.raises(UnconfoundError, match="trained on"):
        commands.predict(folder, IMAGES, backbone=str(BACKBONES / "dinov2"))


@pytest.mark.parametrize(
    "name",
    [
        *(f"format-1/{name}" for name in ("frozen-frontdoor", "finetuned-timm", "ignoring")),
        *(f"format-2/{name}" for name in ("pixels", "views-words", "views-frontdoor")),
    ],
)
def test_a_released_model_is_explained_as_it_was(released, name, tmp_path):
    folder, _ = released(name)
    commands.explain(folder, PICTURES[:1], tmp_path / "why", device="cpu", copies=1)
    (found,) = read(tmp_path / "why", "explanation.json")["images"]
    expected = read(folder, "expected.json")
    assert_holds(found["views"], expected.get("views", {}))
    for space, neighbours in expected["neighbours"].items():
        for now, then in zip(found["neighbours"][space], neighbours, strict=True):
            assert now["similarity"] == pytest.approx(then["similarity"], abs=1e-3)
            is_tied = sum(abs(n["similarity"] - now["similarity"]) < 1e-3 for n in neighbours) > 1
            assert is_tied or (now["name"], now["label"]) == (then["name"], then["label"])
    assert all((tmp_path / "why" / found["pictures"][k]).is_file() for k in ("heat", "neighbours"))


@pytest.mark.parametrize("name", ["frozen-hub", "ignoring"])
def test_a_released_model_is_exported_with_its_answers(released, name, tmp_path):
    folder, _ = released(f"format-1/{name}")
    assert "model.onnx" in commands.export(folder, tmp_path / "model.onnx").text()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    height, width = session.get_inputs()[0].shape[2:]
    resized = [Image.open(p).resize((width, height), Image.Resampling.BICUBIC) for p in PICTURES]
    images = np.array(resized, dtype=np.float32).transpose(0, 3, 1, 2) / 255
    (probabilities,) = session.run(["probabilities"], {"images": images})
    expected, metadata = read(folder, "expected.json"), session.get_modelmeta().custom_metadata_map
    np.testing.assert_allclose(probabilities, expected["probabilities"], atol=2e-3)
    assert json.loads(metadata["classes"]) == expected["classes"]
    assert metadata["method"] == read(folder, "model.json")["method"]["name"]
