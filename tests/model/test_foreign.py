import json

import numpy as np
import onnx
import pytest
import tiny_backbones
import torch
import toy
from onnx import TensorProto, helper
from PIL import Image
from scipy.special import softmax

from unconfound import commands
from unconfound.cli import run
from unconfound.commands.models import open_predictor
from unconfound.data.sources import ArrayImages
from unconfound.errors import UnconfoundError

COLOURS = ["red", "green", "blue"]
PLAIN = {"mean": 0, "std": 1, "resize": "whole"}
LABELS = np.arange(21) % 3
PIXELS = np.random.default_rng(0).integers(0, 50, (21, 12, 20, 3), dtype=np.uint8)
PIXELS += 200 * np.eye(3, dtype=np.uint8)[LABELS, None, None]


def write_onnx(folder, shape=("N", 3, 8, 8), axes=(2, 3), classes=None):
    """Its logits are the mean of each channel."""
    node = helper.make_node("ReduceMean", ["x"], ["y"], axes=axes, keepdims=0)
    ends = [
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, s)]
        for n, s in (("x", shape), ("y", None))
    ]
    graph = helper.make_graph([node], "means", *ends)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    if classes:
        model.graph.node.append(helper.make_node("Softmax", ["y"], ["probabilities"]))
        model.graph.input[0].name = model.graph.node[0].input[0] = "images"
        model.graph.output[0].name, model.producer_name = "probabilities", "unconfound"
        helper.set_model_props(model, {"classes": json.dumps(classes)})
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def probabilities(model, pixels=PIXELS, classes=COLOURS, preprocess=None):
    predictor = open_predictor(model, "cpu", None, classes, preprocess)
    return predictor.probabilities(ArrayImages(pixels))


@pytest.mark.parametrize(
    ("shape", "axes", "more"),
    [
        (("N", 3, 8, 8), (2, 3), {}),
        ((1, 8, 6, 3), (1, 2), {}),
        ((3, 3, "H", "W"), (2, 3), {"size": "8,6"}),
    ],
)
def test_an_onnx_file_gets_the_preprocessing_that_was_named(tmp_path, shape, axes, more):
    steps = {"mean": "0.1,0.2,0.3", "std": "1/2", "resize": "whole", "channels": "bgr"} | more
    found = probabilities(write_onnx(tmp_path, shape, axes), preprocess=steps)
    means = PIXELS.mean((1, 2))[:, ::-1] / 255
    np.testing.assert_allclose(found, softmax((means - [0.1, 0.2, 0.3]) * 2, axis=1), atol=0.01)


def test_a_crop_keeps_only_the_centre(tmp_path):
    framed = np.full((1, 40, 80, 3), (255, 0, 0), dtype=np.uint8)
    framed[:, 8:32, 28:52] = 0, 0, 255
    whole, cropped = (
        probabilities(
            write_onnx(tmp_path), framed, preprocess=PLAIN | {"std": 0.5, "resize": resize}
        )[0]
        for resize in ("whole", 20)
    )
    assert whole.argmax() == 0
    np.testing.assert_allclose(cropped, softmax([0, 0, 2]), atol=0.01)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"classes": None}, "what its classes are"),
        ({"classes": "a,b"}, r"shape \(8, 3\).*2 classes"),
        ({"classes": "a,,b"}, "Class 2"),
        ({"classes": "names.txt"}, "neither a file"),
        ({"preprocess": {"mean": 0}}, "for std, resize"),
        ({"preprocess": PLAIN | {"men": 0}}, "Did you mean 'mean'"),
        ({"preprocess": PLAIN | {"std": "0"}}, "above 0"),
        ({"preprocess": PLAIN | {"mean": "1,x"}}, "1 or 3 number"),
        ({"preprocess": PLAIN | {"resize": 4}}, "no room"),
        ({"preprocess": PLAIN | {"size": 9}}, "only the size"),
    ],
)
def test_nothing_about_an_onnx_file_is_guessed(tmp_path, choices, message):
    with pytest.raises(UnconfoundError, match=message):
        probabilities(write_onnx(tmp_path), **{"preprocess": PLAIN} | choices)


def test_an_exported_file_needs_no_flags(tmp_path):
    data = PIXELS, np.array(COLOURS)[LABELS]
    result = commands.evaluate(write_onnx(tmp_path, classes=COLOURS), data, reliance=False)
    assert result.scores.accuracy == 1


def test_the_commands_take_an_onnx_file(tmp_path, capsys):
    data = toy.write_folder(tmp_path / "data", PIXELS, np.array(COLOURS)[LABELS])
    (tmp_path / "names.txt").write_text("\ufeffred\r\ngreen\r\nblue\r\n\r\n", encoding="utf-8")
    flags = ["--classes", tmp_path / "names.txt", "--json"]
    flags += [f"--preprocess={key}={value}" for key, value in PLAIN.items()]

    def figures(command, *more):
        assert run(list(map(str, [command, write_onnx(tmp_path), data, *flags, *more]))) == 0
        return json.loads(capsys.readouterr().out)

    scores = figures("evaluate", "--out", tmp_path / "out")
    assert scores["accuracy"] == 1 and scores["reliance"]["colour"] > 0.3
    blind = figures("check", "--reference", data, "--backbone", "none", "--no-reliance")
    assert blind["unfamiliar"] is None and not blind["trusted"]
    assert blind["class_shares"] == pytest.approx(dict.fromkeys(COLOURS, 1 / 3))


def test_a_backbone_finds_what_is_unfamiliar_to_a_function(tmp_path):
    def means(images):
        return torch.tensor(np.array(images).mean((1, 2)))

    new = np.concatenate([PIXELS[:3], 255 - PIXELS[:1]])
    choices = {"reference": (PIXELS, np.array(COLOURS)[LABELS]), "classes": COLOURS}
    result = commands.check(means, new, backbone=tiny_backbones.write_resnet(tmp_path), **choices)
    assert result.unfamiliar_rows.tolist() == [3]


def test_outputs_of_one_name_are_one_class_and_images_come_as_they_are():
    def fixed(images):
        assert {(image.mode, image.size) for image in images} == {("RGB", (20, 12))}
        return [[0.3, 0.4, 0.3]] * len(images)

    assert probabilities(fixed, classes=["a", "b", "a"])[0] == pytest.approx([0.6, 0.4])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda images: 1 / 0, "division by zero"),
        (lambda images: np.full((len(images), 3), np.nan), "NaN"),
        (lambda images: [0] * len(images), "a row for each image"),
        (object(), "predict_proba"),
        ("gone.onnx", "as an ONNX model"),
    ],
)
def test_a_model_that_does_not_work_is_named(model, message):
    with pytest.raises(UnconfoundError, match=message):
        probabilities(model)


def test_flags_that_nothing_would_read_are_refused(tmp_path):
    with pytest.raises(UnconfoundError, match="knows its classes"):
        commands.evaluate(tmp_path, (PIXELS, LABELS), classes=COLOURS)
    with pytest.raises(UnconfoundError, match="for someone else's ONNX file"):
        commands.check(tmp_path, PIXELS, preprocess=PLAIN)


def test_a_hugging_face_classifier_answers_as_in_transformers(tmp_path):
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 8, "patch_size": 4}
    config = transformers.ViTConfig(
        **sizes, num_hidden_layers=1, num_attention_heads=1, num_labels=3, initializer_range=0.5
    )
    torch.manual_seed(0)
    network = transformers.ViTForImageClassification(config).eval()
    processor = transformers.ViTImageProcessor(size={"height": 8, "width": 8})
    network.save_pretrained(tmp_path)
    with pytest.raises(UnconfoundError, match="preprocessor_config"):
        probabilities(tmp_path)
    processor.save_pretrained(tmp_path)
    with pytest.raises(UnconfoundError, match="what its classes are"):
        probabilities(tmp_path, classes=None)

    network.config.id2label = dict(enumerate(COLOURS))
    network.config.label2id = {name: number for number, name in enumerate(COLOURS)}
    network.save_pretrained(tmp_path)
    logits = network(**processor(list(map(Image.fromarray, PIXELS)), return_tensors="pt")).logits
    found = probabilities(tmp_path, classes=None)
    np.testing.assert_allclose(found, logits.softmax(1).detach(), atol=1e-5)
    with pytest.raises(UnconfoundError, match="--classes your own name"):
        commands.evaluate(tmp_path, (PIXELS, LABELS))

    network.vit.save_pretrained(tmp_path)
    with pytest.raises(UnconfoundError, match="no trained head"):
        probabilities(tmp_path)


def test_sigmoids_of_one_class_do_not_add_up():
    def sigmoids(images):
        return np.tile([0.9, *[0.3] * 5], (len(images), 1))

    np.testing.assert_allclose(probabilities(sigmoids, classes=list("abbbbb"))[0], [0.75, 0.25])


@pytest.mark.parametrize(("score", "second"), [([0.8], 0.8), (0.8, 0.8), ([-np.log(4)], 0.2)])
def test_a_single_output_is_the_score_of_the_second_class(score, second):
    found = probabilities(lambda images: np.array([score] * len(images)), classes=["no", "yes"])
    np.testing.assert_allclose(found, [[1 - second, second]] * len(PIXELS))


def test_an_onnx_file_needs_no_suffix(tmp_path):
    bare = write_onnx(tmp_path, classes=COLOURS).rename(tmp_path / "model")
    assert (probabilities(bare, classes=None).argmax(1) == LABELS).all()
