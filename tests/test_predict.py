"""`predict` without PyTorch, its details, its output file, and serving an exported model."""

import csv
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import toy
from PIL import Image

from unconfound import Classifier, ExportedModel, UnconfoundError, UnconfoundWarning, commands
from unconfound.commands import engine as answering
from unconfound.commands.models import open_predictor
from unconfound.export import graph as exporting

RELEASED = Path(__file__).parent / "released"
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
    """As in a process that has yet to load PyTorch. Lists the graphs that are made."""
    made, export_graph = [], exporting.export_graph

    def counted(model, **choices):
        made.append(model)
        return export_graph(model, **choices)

    monkeypatch.setenv("UNCONFOUND_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(answering, "_would_gain_by_a_graph", lambda: True)
    monkeypatch.setattr(exporting, "export_graph", counted)
    return made


def graphs(folder):
    return list(folder.glob("cache/*/*.onnx"))


def test_a_graph_is_made_once_and_gives_the_details_without_torch(fitted, conversions, tmp_path):
    model, new = fitted / "model", fitted / "new"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(answering, "_would_gain_by_a_graph", lambda: False)
        by_torch = commands.predict(model, new, details=True, probabilities=True)
    assert not conversions
    assert by_torch.labels[:3] == ["0", "1", "2"]
    assert [by_torch.details[row].unfamiliar for row in (1, 3)] == [False, True]
    for detail, row in zip(by_torch.details, by_torch.probabilities, strict=True):
        assert detail.second_label == str(np.argsort(row)[-2])
        assert detail.margin == pytest.approx(row.max() - row[int(detail.second_label)])

    commands.predict(model, new)
    program = (
        "import sys; from unconfound.cli import run; assert run(sys.argv[1:]) == 0; "
        "assert not {'torch', 'transformers', 'sklearn', 'scipy', 'onnx'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", program, "predict", model, new, "--details"]
    header, *rows = csv.reader(subprocess.check_output(command, text=True).splitlines())
    assert header == ["path", "label", "confidence", "second_label", "margin", "unfamiliar"]
    for row, label, detail in zip(rows, by_torch.labels, by_torch.details, strict=True):
        assert row[1::2] == [label, detail.second_label, str(detail.unfamiliar).lower()]
        assert float(row[4]) == pytest.approx(detail.margin, abs=1e-4)
    assert len(conversions) == 1


def test_a_damaged_or_stale_graph_is_made_again(fitted, conversions, tmp_path):
    model, new = shutil.copytree(fitted / "model", tmp_path / "model"), fitted / "new"
    first = commands.predict(model, new)
    (graph,) = graphs(tmp_path)
    content = bytearray(graph.read_bytes())
    content[len(content) // 2] ^= 0x40
    graph.write_bytes(content)
    assert commands.predict(model, new) == first
    assert len(conversions) == 2

    description = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(description | {"classes": ["a", "b", "c"]}))
    shutil.copy(graph, model / "model.onnx")  # A graph in the folder counts for nothing.
    assert commands.predict(model, new).labels[:3] == ["a", "b", "c"]
    assert len(graphs(tmp_path)) == 1 and not graph.exists()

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
    assert graphs(tmp_path) and sorted(model.iterdir()) == before


def test_a_model_that_cannot_be_converted_is_tried_once(fitted, conversions, monkeypatch):
    monkeypatch.setattr(exporting, "to_onnx", None)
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


def test_the_serving_requirements_are_among_the_products():
    root = Path(__file__).parents[1]
    whole = tomllib.loads((root / "pyproject.toml").read_text())["project"]["dependencies"]
    _, *few = (root / "requirements-serving.txt").read_text().splitlines()
    assert set(few) < set(whole)
