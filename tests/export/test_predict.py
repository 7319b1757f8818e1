"""`predict` without PyTorch, its details, its output file, and serving an exported model."""

import csv
import json
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import tiny_backbones
import torch
import toy
from PIL import Image

from unconfound import (
    Classifier,
    ExportedModel,
    UnconfoundError,
    UnconfoundWarning,
    commands,
)
from unconfound.commands._fit import save
from unconfound.commands._predict import answer
from unconfound.commands.evidence import add_reference
from unconfound.commands.models import open_predictor
from unconfound.data.reading import read_unlabelled
from unconfound.model.site import Site
from unconfound.model.storage import load_model, save_model

RELEASED = Path(__file__).parents[1] / "released"
QUICK = {"baseline": False, "widths": 16, "batch_size": 16, "lr": 0.01}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A model trained on a narrow band of 16 bits, and new files of several kinds."""
    root = tmp_path_factory.mktemp("fitted")
    images, labels = toy.bars(60)
    toy.write_folder(root / "data", images[..., 0].astype(np.uint16) + 30_000, labels)
    commands.fit(
        root / "data", root / "model", method="erm", backbone="mlp", epochs=15, settings=QUICK
    )
    new = toy.bars(3, seed=1)[0][..., 0]
    (root / "new").mkdir()
    Image.fromarray(new[0]).save(root / "new/0.jpg", quality=95)
    Image.fromarray(new[1].astype(np.uint16) + 30_000).save(root / "new/1.png")
    Image.fromarray(np.dstack([0 * new[2]] * 3 + [255 - new[2]])).save(root / "new/2.png")
    Image.new("L", (12, 12), 255).save(root / "new/3.png")
    return root


@pytest.fixture
def conversions(tmp_path, monkeypatch):
    """Lists the networks that are converted to graphs."""
    made, export = [], torch.onnx.export

    def counted(module, *arguments, **options):
        made.append(type(module).__name__)
        return export(module, *arguments, **options)

    monkeypatch.setenv("UNCONFOUND_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(torch.onnx, "export", counted)
    return made


def without_torch(*arguments):
    program = (
        "import sys; from unconfound.cli import run; assert run(sys.argv[1:]) == 0; "
        "assert not {'torch', 'transformers', 'sklearn', 'scipy', 'onnx'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", program, "predict", *arguments]
    return list(csv.reader(subprocess.check_output(command, text=True).splitlines()))


def test_a_graph_is_made_once_and_gives_the_details_without_torch(fitted, conversions):
    model, new = fitted / "model", fitted / "new"
    loaded = load_model(model)
    by_torch = answer(loaded, read_unlabelled(new).decoded_with(loaded.decoding), True, True)
    assert by_torch.labels[:3] == ["0", "1", "2"]
    assert [by_torch.details[row].unfamiliar for row in (1, 3)] == [False, True]
    for detail, row in zip(by_torch.details, by_torch.probabilities, strict=True):
        assert detail.second_label == str(np.argsort(row)[-2])
        assert detail.margin == pytest.approx(row.max() - row[int(detail.second_label)])

    commands.predict(model, new)
    header, *rows = without_torch(model, new, "--details")
    assert header == ["path", "label", "confidence", "second_label", "margin", "unfamiliar"]
    for row, label, detail in zip(rows, by_torch.labels, by_torch.details, strict=True):
        assert row[1::2] == [label, detail.second_label, str(detail.unfamiliar).lower()]
        assert float(row[4]) == pytest.approx(detail.margin, abs=1e-4)
    assert len(conversions) == 1


@pytest.mark.parametrize("kind", ["frozen", "tuned", "finetune"])
def test_models_share_their_backbones_graphs(kind, conversions, tmp_path):
    backbone = str(tiny_backbones.write_dinov2(tmp_path / "dinov2"))
    data = toy.write_folder(tmp_path / "data", *toy.bars(12))
    settings = {"baseline": False, "views": True} if kind == "tuned" else {}
    for seed in range(2):
        options = {"backbone": backbone, "finetune": kind == "finetune", "settings": settings}
        model = toy.fit(data, None, seed=seed, epochs=1, **options).model
        if kind == "tuned":
            model = with_a_tuned_block(model, seed)
        save(model, None, tmp_path / "saved", overwrite=False)
        moved = (tmp_path / "saved").rename(tmp_path / f"moved-{seed}")
        if not seed:
            commands.predict(moved, data)
    assert len(set(conversions)) == len(conversions) - 1 and conversions.count("_Head") == 2
    _, *rows = without_torch(moved, data, "--probabilities")
    expected = model.probabilities(read_unlabelled(data))
    np.testing.assert_allclose(np.float32([row[3:] for row in rows]), expected, atol=1e-4)
    if kind == "tuned":
        np.testing.assert_allclose(load_model(moved).probabilities(read_unlabelled(data)), expected)
        file = commands.export(moved, tmp_path / "tuned.onnx").path
        np.testing.assert_allclose(ExportedModel(file).predict_proba(data), expected, atol=1e-4)
        found = commands.explain(moved, sorted(data.glob("*/*"))[:1], tmp_path / "why", copies=1)
        assert found.explanation.views["model"].heat.max() == 1


def with_a_tuned_block(model, seed):
    network, generator = model.frontend.trainable(28), torch.Generator().manual_seed(seed)
    for weights in network.parameters():
        weights.data += 0.1 * torch.randn(weights.shape, generator=generator)
    frontend = model.frontend.with_tuned(network)
    spec, method = frontend.preprocessing, model.method
    assert spec.blocks["tuned"] == slice(spec.width - 64, spec.width)
    head = type(method)(frontend.new_encoder(), spec.task(model.task), method.settings)
    return replace(model, frontend=frontend, method=head.eval(), statistics=None)


def test_a_changed_model_meets_no_old_graph(fitted, conversions, tmp_path):
    model, new = shutil.copytree(fitted / "model", tmp_path / "model"), fitted / "new"
    assert commands.predict(fitted / "model", new) == commands.predict(model, new)
    assert len(conversions) == 1
    description = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(description | {"classes": ["a", "b", "c"]}))
    assert commands.predict(model, new).labels[:3] == ["a", "b", "c"]
    (model / "model.safetensors").write_bytes(b"other weights")
    with pytest.raises(UnconfoundError, match="damaged"):
        commands.predict(model, new)


def test_a_format_1_model_gets_a_graph_but_no_all_clear(conversions, tmp_path):
    model = shutil.copytree(RELEASED / "format-1/ignoring", tmp_path / "model")
    before = sorted(model.iterdir())
    with pytest.warns(UnconfoundWarning, match="cannot tell which images are unfamiliar"):
        found = commands.predict(model, RELEASED / "images", details=True, probabilities=True)
    expected = json.loads((model / "expected.json").read_text())["probabilities"]
    np.testing.assert_allclose(found.probabilities, expected, atol=1e-4)
    assert {line.split(",")[5] for line in found.to_csv().splitlines()[1:]} == {"unknown"}
    assert conversions and sorted(model.iterdir()) == before


def test_a_model_that_cannot_be_converted_is_tried_once(fitted, conversions, monkeypatch):
    monkeypatch.setattr(onnx, "load_from_string", None)
    for _ in range(2):
        assert commands.predict(fitted / "model", fitted / "new").labels[:3] == ["0", "1", "2"]
    assert len(conversions) == 1


def test_nothing_is_converted_that_cannot_be_kept(fitted, conversions, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    with pytest.warns(UnconfoundWarning, match="UNCONFOUND_CACHE"):
        assert commands.predict(fitted / "model", fitted / "new").labels[:3] == ["0", "1", "2"]
    assert not conversions


def test_an_exported_file_reads_images_as_the_model_does(fitted, tmp_path):
    file, new = commands.export(fitted / "model", tmp_path / "model.onnx").path, fitted / "new"
    expected, served = Classifier.load(fitted / "model").predict_proba(new), ExportedModel(file)
    np.testing.assert_allclose(served.predict_proba(new), expected, atol=1e-4)
    assert served.predict(new / "1.png") == ["1"]
    assert commands.predict(file, new).labels == served.predict(new)
    assert open_predictor(file, "cpu").decoding == served.decoding
    assert served.decoding.scales


@pytest.mark.filterwarnings("ignore::unconfound.UnconfoundWarning")
@pytest.mark.parametrize("task", ["classes", "labels", "number"])
def test_an_exported_file_gives_the_columns_of_its_model(task, tmp_path):
    images, y = toy.bars(240)
    options = {"backbone": "mlp", "epochs": 8, "settings": QUICK, "task": task}
    if task == "classes":
        options |= {"positive": "1", "sensitivity": 0.6, "abstain": 0.3}
    else:
        y = y + np.linspace(0, 1, len(y)) if task == "number" else np.c_[y > 0, y == 1].astype(int)
    fitted = toy.fit(images, y, **options)
    add_reference(fitted)
    model = replace(
        fitted.model, site=Site.shifted(torch.full((16,), 0.02), len(fitted.model.classes))
    )
    save_model(model, tmp_path / "model", overwrite=False)
    new = np.concatenate([images[:9], 0 * images[:1] + 255])
    assert not np.allclose(*(m.probabilities(read_unlabelled(new)) for m in (model, fitted.model)))
    assert task != "classes" or model.decision.thresholds
    expected = answer(model, read_unlabelled(new), True, True).columns()
    assert set(expected["unfamiliar"]) == {True, False}
    for source in (
        tmp_path / "model",
        commands.export(tmp_path / "model", tmp_path / "m.onnx").path,
    ):
        found = commands.predict(source, new, details=True, probabilities=task != "number")
        assert found.columns() == {k: pytest.approx(v, abs=1e-4) for k, v in expected.items()}


def test_the_serving_requirements_are_among_the_products():
    root = Path(__file__).parents[2]
    whole = tomllib.loads((root / "pyproject.toml").read_text())["project"]["dependencies"]
    _, *few = (root / "requirements-serving.txt").read_text().splitlines()
    assert set(few) < set(whole)
