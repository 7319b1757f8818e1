"""A model can be handed over: its folder and its export hold nothing of any one image."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
import tiny_backbones
import toy
from PIL import Image
from released.released_inputs import HERE, IMAGES

import unconfound
from unconfound import Classifier, commands
from unconfound.methods import method_class, method_names

MARK = "zq7xk"
# A tensor with a row for each image would have one of these sides, which no layer has.
TRAINING, VALIDATION, TARGET = 37, 13, 31
COUNTS = {TRAINING, VALIDATION, TRAINING + VALIDATION, TARGET}
SIGNS_OF_PICTURES = (b"data:image", b"<img", b"\x89PNG", b"JFIF")
QUICK = {"widths": "16", "activation": "gelu", "checks": 1, "baseline": False}
EXPORTED = ("erm", "frontdoor")  # Only front-door keeps samples, and an export takes seconds.


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Every folder, file and patient has the mark in its name."""
    root = tmp_path_factory.mktemp(MARK)
    (root / f"{MARK}-target").mkdir()
    images, labels = toy.bars(TRAINING + VALIDATION + TARGET, classes=2, side=28)
    images[labels == 1, ..., 0] //= 2  # a shortcut, of which a report could show examples
    lines = ["path,label,split,patient,group"]
    for row, (image, label) in enumerate(zip(images, labels, strict=True)):
        name = f"{MARK}-{row}.png"
        if row >= TRAINING + VALIDATION:
            name = f"{MARK}-target/{name}"
        else:
            split = "train" if row < TRAINING else "val"
            patient = f"{MARK}-{split}-{row // 4}"
            lines.append(f"{name},{label},{split},{patient},{patient}")
        Image.fromarray(image).save(root / name)
    (root / f"{MARK}.csv").write_text("\n".join(lines))
    return root, images


def leaks(folder, pixels=(), counts=COUNTS):
    found = set()
    signs = [MARK.encode(), str(Path(unconfound.__file__).parent).encode(), *SIGNS_OF_PICTURES]
    for file in filter(Path.is_file, folder.rglob("*")):
        content, tensors = file.read_bytes(), {}
        found |= {f"{file.name}: {sign}" for sign in signs if sign in content + file.name.encode()}
        lines = (line.tobytes() for image in pixels for line in (image[0], image[0, :, 0]))
        found |= {f"{file.name}: pixels" for line in lines if line in content}
        if file.suffix == ".safetensors":
            tensors = {name: x.shape for name, x in safetensors.numpy.load(content).items()}
        elif file.suffix == ".onnx":
            tensors = {x.name: x.dims for x in onnx.load(file).graph.initializer}
        found |= {name for name, shape in tensors.items() if counts & set(shape)}
    return found - {"seen/hashes", "reference/harmless"}  # The latter is text: the names of cues.


def fit(data, out, method, has_target=False, **options):
    root, _ = data
    target = root / f"{MARK}-target" if has_target else None
    options = {"backbone": "mlp", "settings": QUICK} | options
    commands.fit(root / f"{MARK}.csv", out, method=method, target=target, epochs=1, **options)


def cases():
    for method in ("auto", *method_names()):
        needs_target = method != "auto" and method_class(method).needs.target
        yield from ((method, has_target) for has_target in {True, bool(needs_target)})


@pytest.fixture(scope="module")
def dino(data):
    return str(tiny_backbones.write_dinov2(data[0] / "dino"))


@pytest.mark.parametrize(("method", "has_target"), list(cases()))
def test_no_method_keeps_anything_of_one_image(data, dino, tmp_path, method, has_target):
    on_views = {"backbone": dino, "settings": {"views": True, "checks": 1, "baseline": False}}
    fit(data, tmp_path, method, has_target, **on_views if method == "view-probes" else {})
    if method in EXPORTED and has_target:
        commands.export(tmp_path, tmp_path / "model.onnx")
    assert leaks(tmp_path, data[1]) == set()


def test_a_gallery_is_kept_on_request_and_a_clean_copy_has_none(data, tmp_path):
    fit(data, tmp_path / "model", "erm", settings=QUICK | {"gallery": 100})
    found = " ".join(leaks(tmp_path / "model", data[1]))
    assert all(word in found for word in (MARK, "data:image", "pixels", "thumbnails"))
    assert "holds training images" in (tmp_path / "model/report.html").read_text("utf-8")
    commands.clean(tmp_path / "model", tmp_path / "clean")
    assert leaks(tmp_path / "clean", data[1]) == set()


@pytest.mark.parametrize("name", ["pixels", "pixels-frontdoor"])
def test_a_clean_copy_of_a_released_model_still_answers_and_checks(name, tmp_path):
    old, new = shutil.copytree(HERE / "format-2" / name, tmp_path / "old"), tmp_path / "new"
    commands.clean(old, new)
    before, after = (safetensors.numpy.load_file(f / "model.safetensors") for f in (old, new))
    rows = {x.tobytes() for key in before if key.endswith(("known", "bank")) for x in before[key]}
    assert rows and not any(row in tensor.tobytes() for row in rows for tensor in after.values())
    names = json.loads((old / "model.json").read_text())["record"]["gallery"]
    assert not any(name in (new / "model.json").read_text() for name in names)
    assert not any(key.startswith("gallery") or "cue." in key for key in after)
    assert leaks(new, counts=set()) == set()

    files = sorted(IMAGES.glob("*.png"))
    answers = [Classifier.load(folder).predict_proba(files) for folder in (old, new)]
    np.testing.assert_allclose(*answers, atol=0.05 if "frontdoor" in name else 0)
    checks = [commands.check(folder, files, reliance=False) for folder in (old, new)]
    assert checks[0].known_accuracy == checks[1].known_accuracy
    assert checks[1].unfamiliar is not None


def test_a_local_backbone_is_found_here_and_named_elsewhere(data, dino, tmp_path, monkeypatch):
    fit(data, tmp_path / "model", "erm", backbone=dino, settings={"baseline": False})
    assert leaks(tmp_path / "model") == set()
    expected = Classifier.load(tmp_path / "model").predict_proba(data[1][:2])
    monkeypatch.setenv("UNCONFOUND_CACHE", str(tmp_path / "another computer"))
    with pytest.raises(unconfound.UnconfoundError, match="--backbone"):
        Classifier.load(tmp_path / "model").predict_proba(data[1][:2])
    moved = Classifier.load(tmp_path / "model", backbone=dino)
    np.testing.assert_allclose(moved.predict_proba(data[1][:2]), expected, atol=1e-5)
