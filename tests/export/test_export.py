import json
import sys

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
import tiny_backbones
import torch

from unconfound import ExportedModel, commands
from unconfound.backbones.graphs import constant
from unconfound.backbones.sessions import NotConvertible
from unconfound.data.reading import read_unlabelled
from unconfound.errors import UnconfoundError
from unconfound.export import graph as exporting
from unconfound.export import int8
from unconfound.methods import method_class, method_names
from unconfound.model.storage import save_model
from unconfound.pipeline.configure import make_config
from unconfound.pipeline.fit import fit_model
from unconfound.pipeline.inputs import read_data
from unconfound.targets import Classes

CLASSES = ["=cat", "dog", "猫"]
LABELS = np.array(CLASSES * 8)
BUILT_IN = [n for n in method_names() if method_class(n).__module__.startswith("unconfound.")]


def noise(side):
    """Each class is strong in a channel of its own."""
    pixels = np.random.default_rng(0).integers(0, 128, (len(LABELS), side, side, 3), np.uint8)
    return pixels + 127 * np.eye(3, dtype=np.uint8)[np.arange(len(LABELS)) % 3, None, None]


def save(folder, X, method="erm", settings=None, **choices):
    settings = {"baseline": False, "calibrate": False} | (settings or {})
    options = make_config(method=method, epochs=2, settings=settings, **choices)
    needs = method_class(method).needs
    groups = np.arange(len(X)) % 2 if needs.groups or needs.balanced_groups else None
    data = read_data(X, LABELS, options, groups=groups, target=X[:8] if needs.target else None)
    model = fit_model(data, options).model
    # It must reach the graph, and it magnifies any other difference.
    model.task = Classes(model.task.names, temperature=0.2)
    save_model(model, folder / "model", overwrite=False)
    return model


def assert_exports(folder, model, X):
    commands.export(folder / "model", folder / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    inputs = read_unlabelled(X)
    expected = model.probabilities(inputs)
    assert np.ptp(expected[:7], axis=0).max() > 5e-4, "a constant graph would pass"
    feed = {"embeddings": X} if X.ndim == 2 else {"images": X.transpose(0, 3, 1, 2) / 255}
    for size in (1, 7):
        batch = {name: x[:size].astype(np.float32) for name, x in feed.items()}
        (found,) = session.run(["probabilities"], batch)
        np.testing.assert_allclose(found, expected[:size], atol=1e-4, rtol=0)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == CLASSES

    content = (folder / "model.onnx").read_bytes()
    assert onnx.load_from_string(content).ir_version <= 9, "ONNX Runtime 1.17 reads no later one"
    for private in (str(folder.parent), sys.prefix, '.py", line', "decoder", "prior"):
        assert private.encode() not in content
    assert {path.name for path in folder.iterdir()} == {"model", "model.onnx"}


@pytest.fixture(scope="module")
def backbones(tmp_path_factory):
    return {
        "resnet": tiny_backbones.write_resnet(tmp_path_factory.mktemp("resnet")),
        "dinov2": tiny_backbones.write_dinov2(tmp_path_factory.mktemp("dinov2")),
        "siglip": tiny_backbones.write_siglip(tmp_path_factory.mktemp("siglip")),
    }


@pytest.mark.parametrize("method", BUILT_IN)
def test_every_method_exports_with_cnn(tmp_path, method):
    X = noise(8)
    model = save(tmp_path, X, method, {"widths": (8,)}, backbone="cnn")
    assert_exports(tmp_path, model, X)


@pytest.mark.parametrize("backbone", ["resnet", "dinov2"])
@pytest.mark.parametrize("method", ["erm", "csg-ind", "frontdoor"])
def test_a_frozen_backbone_is_part_of_the_graph(tmp_path, backbones, backbone, method):
    X, settings = noise(28), {"image_size": (28,)}
    settings |= {"z_draws": 2} if method == "frontdoor" else {}
    model = save(tmp_path, X, method, settings, backbone=backbones[backbone])
    assert_exports(tmp_path, model, X)
    constants = onnx.load(tmp_path / "model.onnx").graph.initializer
    assert onnx.TensorProto.BOOL not in {c.data_type for c in constants}, "OpenCV 4 refuses them"
    if method == "erm":
        assert_becomes_int8(tmp_path, X)


def assert_becomes_int8(folder, X):
    with pytest.MonkeyPatch.context() as patch:  # These models have hardly learnt.
        patch.setattr(int8, "MOST_CHANGED", 1)
        patch.setattr(int8, "check_varied", lambda *_: None)
        trial = commands.export(folder / "model", folder / "int8.onnx", precision="int8", images=X)
    exact, small = ExportedModel(folder / "model.onnx"), ExportedModel(folder / "int8.onnx")
    together = small.predict_proba(X)
    assert 0 < trial.difference <= np.abs(together - exact.predict_proba(X)).max() + 1e-5 < 0.1
    np.testing.assert_allclose(small.predict_proba(X[3:4]), together[3:4], atol=1e-5)
    assert sum(c.data_type == onnx.TensorProto.INT8 for c in weights_in(folder / "int8.onnx")) > 4


def weights_in(file):
    graph = onnx.load(file).graph
    bodies = [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
    return [constant for part in (graph, *bodies) for constant in part.initializer]


def test_a_model_on_views_is_one_graph_in_its_own_precision(tmp_path, backbones):
    settings = {"views": True, "words": str(backbones["siglip"]), "precision": "int8"}
    X = noise(28).repeat(9, 1).repeat(9, 2)
    model = save(tmp_path, X, "view-probes", settings, backbone=str(backbones["dinov2"]))
    assert_exports(tmp_path, model, X)
    widening = [c.data_type for c in weights_in(tmp_path / "model.onnx") if c.dims == [32, 128]]
    assert widening == [onnx.TensorProto.INT8] * 2, "each layer once, though it sees three views"
    kept = commands.predict(tmp_path / "model", X, probabilities=True).probabilities
    np.testing.assert_allclose(kept, model.probabilities(read_unlabelled(X)), atol=1e-4)


def test_a_fine_tuned_backbone_exports(tmp_path, backbones):
    X = noise(28)
    model = save(
        tmp_path, X, "erm", {"image_size": (28,)}, backbone=backbones["dinov2"], finetune=True
    )
    assert_exports(tmp_path, model, X)


def test_a_grey_model_still_takes_three_channels(tmp_path):
    X = noise(8)[..., :1].repeat(3, axis=3)
    model = save(tmp_path, X, backbone="mlp")
    assert model.frontend.preprocessing.grey
    assert_exports(tmp_path, model, X)
    shape = onnx.load(tmp_path / "model.onnx").graph.input[0].type.tensor_type.shape
    assert [axis.dim_param or axis.dim_value for axis in shape.dim] == ["batch", 3, 8, 8]


@pytest.fixture
def embeddings():
    return noise(4).reshape(len(LABELS), -1).astype(np.float32)


def test_an_embedding_model_takes_embeddings(tmp_path, embeddings):
    assert_exports(tmp_path, save(tmp_path, embeddings), embeddings)


def test_a_file_is_replaced_only_when_asked(tmp_path, embeddings):
    save(tmp_path, embeddings)
    out = tmp_path / "model.onnx"
    out.write_text("mine")
    with pytest.raises(UnconfoundError, match="--overwrite"):
        commands.export(tmp_path / "model", out)
    assert out.read_text() == "mine"
    assert (
        "'embeddings': float32, N x 48"
        in commands.export(tmp_path / "model", out, overwrite=True).text()
    )
    onnx.checker.check_model(out)


def test_a_graph_that_disagrees_with_the_model_is_not_written(tmp_path, embeddings, monkeypatch):
    kind = type(save(tmp_path, embeddings).method)
    forward = kind.forward
    monkeypatch.setattr(
        kind, "forward", lambda self, x: forward(self, -x if torch.jit.is_tracing() else x)
    )
    with pytest.raises(UnconfoundError, match="differ from the model's"):
        commands.export(tmp_path / "model", tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()


def test_a_model_too_large_for_one_file_is_refused(tmp_path, embeddings):
    model = save(tmp_path, embeddings)
    model.method.register_buffer("ballast", torch.empty(2**29, device="meta"))
    with pytest.raises(NotConvertible, match="at most 2 GB"):
        exporting.whole_graph(model)


def test_a_tie_on_one_probe_does_not_refuse_a_sound_graph(tmp_path, embeddings, monkeypatch):
    model = save(tmp_path, embeddings)
    content = exporting.as_file(exporting.whole_graph(model), model, "float32")
    tied, forward = torch.tensor(exporting._probes(model)[5:7, 0]), type(model.method).forward

    def with_ties(count):
        def breaking(self, x):
            return forward(self, torch.where(torch.isin(x[:, :1], tied[:count]), -x, x))

        monkeypatch.setattr(type(model.method), "forward", breaking)
        return exporting.checked_difference(content, model)

    assert with_ties(1) > 1e-4
    with pytest.raises(NotConvertible, match="differ from the model's"):
        with_ties(2)


def test_int8_is_tried_on_images_and_refused_if_answers_change(tmp_path, monkeypatch):
    X, out, wrong = noise(8), tmp_path / "int8.onnx", tmp_path / "wrong.onnx"
    save(tmp_path, X, settings={"widths": (8,), "lr": 0.05}, backbone="mlp")
    with pytest.raises(UnconfoundError, match="at least 16 real images"):
        commands.export(tmp_path / "model", out, precision="int8", images=X[:15])
    text = commands.export(tmp_path / "model", out, precision="int8", images=X).text()
    assert all(words in text for words in ("MB in int8", "ms an image", "18 of 18 images"))

    with pytest.raises(UnconfoundError, match="the same answer"):
        commands.export(tmp_path / "model", wrong, precision="int8", images=X[::3].repeat(2, 0))

    def with_the_classes_turned(graph, examples):
        turn = ir.node(
            "Gather",
            [graph.graph.outputs[0], constant(graph.graph, np.array([1, 2, 0]))],
            {"axis": 1},
        )
        graph.graph.append(turn)
        right, turned = graph.graph.outputs[0], turn.outputs[0]
        right.name, turned.name, turned.shape, turned.type = (
            "right",
            right.name,
            right.shape,
            right.type,
        )
        graph.graph.outputs[0] = turned
        return graph

    monkeypatch.setattr(int8, "quantise", with_the_classes_turned)
    with pytest.raises(UnconfoundError, match="18 of 18 images get another answer"):
        commands.export(tmp_path / "model", wrong, precision="int8", images=X)
    assert not wrong.exists()
