"""How the pins of format 2 were made: this file, with c409274's src/ and tests/ on PYTHONPATH.

It makes only what is missing. Later releases must leave its results alone.
"""

import json
import shutil
import string
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from released.released_inputs import (
    BACKBONES,
    HERE,
    IMAGES,
    OTHER_IMAGES,
    SAVED_BACKBONES,
    write_shapes,
)
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from unconfound import Classifier, commands

OBJECTS, WORDS = str(BACKBONES / "dinov2-14"), str(BACKBONES / "siglip")
PIXEL_CUES = "colour,brightness,position,scale,sharpness,border,pattern"


def recipes(scratch):
    def fit(method, backbone, settings, data="data", **others):
        settings = {"gallery": 0, "batch_size": 16, "checks": 2, "copies": 1} | settings
        chosen = {"method": method, "backbone": backbone, "settings": settings, "epochs": 12}
        return chosen | {"data": scratch / data} | others

    views = {"views": True, "precision": "float32", "words": "none", "baseline": False}
    words, pixels = views | {"words": WORDS}, {"widths": "4,8", "hidden": 8}
    frontdoor = {"hidden": 8, "context_draws": 4, "z_draws": 3, "baseline": True, "gallery": 4}
    csg = {"hidden": 8, "s_dim": 4, "v_dim": 2}
    target = {"target": scratch / "target"}
    return {
        "views": fit("auto", OBJECTS, views, keep=PIXEL_CUES),
        "views-words": fit("auto", OBJECTS, words | {"gallery": 6}, keep=PIXEL_CUES),
        "views-adapted": fit("auto", OBJECTS, words, keep=PIXEL_CUES, **target),
        "views-probes": fit("view-probes", OBJECTS, words),
        "views-frontdoor": fit("frontdoor", OBJECTS, views | frontdoor),
        "views-csg": fit("csg-ind", OBJECTS, views | csg),
        "views-csg-da": fit("csg-da", OBJECTS, views | csg, **target),
        "frozen": fit("erm", OBJECTS, {"hidden": 8, "precision": "float32", "image_size": 56}),
        "frozen-adapted": fit(
            "erm",
            str(BACKBONES / "resnet"),
            {"hidden": 8, "precision": "float32"},
            target_labels=scratch / "labelled",
            **target,
        ),
        "pixels": fit("erm", "cnn", pixels | {"gallery": 6}),
        "pixels-frontdoor": fit("frontdoor", "cnn", pixels | frontdoor | {"dropout": 0.3}),
        "pixels-deep": fit("erm", "cnn", pixels, data="deep"),
    }


def write_backbone(folder, config):
    """Every weight is random, so that a norm, a bias or a scale left out would show."""
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(config)
    for name, weights in model.named_parameters():
        if weights.ndim == 1:
            weights.data += torch.randn_like(weights) * (0.02 if "bias" in name else 0.2)
    model.save_pretrained(folder)
    normalisation = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.25, 0.3]}
    Path(folder, "preprocessor_config.json").write_text(json.dumps(normalisation))


def make_backbones():
    shape = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    objects = shape | {"mlp_ratio": 2, "patch_size": 14, "image_size": 56, "initializer_range": 0.1}
    write_backbone(OBJECTS, transformers.Dinov2Config(**objects))
    shape["intermediate_size"] = 16
    text = shape | {"vocab_size": 40, "max_position_embeddings": 24}
    text |= {"bos_token_id": None, "eos_token_id": None}
    vision = shape | {"image_size": 64, "patch_size": 16}
    write_backbone(WORDS, transformers.SiglipConfig(text_config=text, vision_config=vision))
    letters = ["<unk>", "<pad>", *string.ascii_lowercase, *string.digits, " "]
    tokenizer = Tokenizer(models.WordLevel({s: n for n, s in enumerate(letters)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex("."), "isolated")
    tokenizer.save(f"{WORDS}/tokenizer.json", pretty=False)


def deepen(path, to):
    """A 16-bit grey copy that uses a twentieth of the range."""
    to.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(Image.open(path).convert("L"), np.uint16) * 12 + 300).save(to)


def make_other_images(scratch):
    OTHER_IMAGES.mkdir()
    rows, columns = np.mgrid[:180, :260]
    waves = np.stack([rows, columns * 0.9, rows + columns], axis=2).astype(np.uint8)
    Image.fromarray(waves).save(OTHER_IMAGES / "large.png")
    noise = np.random.default_rng(0).integers(0, 2, (16, 16, 3), dtype=np.uint8) * 255
    Image.fromarray(noise).save(OTHER_IMAGES / "noise.png")
    usual = write_shapes(scratch / "usual", 1, seed=3)
    shutil.copy(usual / "post/post-0.png", OTHER_IMAGES / "usual.png")
    deepen(usual / "bar/bar-0.png", OTHER_IMAGES / "deep" / "bar.png")
    deepen(usual / "post/post-0.png", OTHER_IMAGES / "deep" / "post.png")


def predictions(model, images):
    found = commands.predict(model, images, probabilities=True, details=True, device="cpu")
    return {
        "images": [path.relative_to(HERE).as_posix() for path in images],
        "classes": found.classes,
        "probabilities": found.probabilities.astype(float).round(6).tolist(),
        "details": [
            [detail.second_label, round(detail.margin, 6), detail.unfamiliar]
            for detail in found.details
        ],
    }


def make_model(folder, images, scratch, data, target=None, target_labels=None, **arguments):
    fitted = Classifier(**arguments, device="cpu")
    fitted.fit(data, target=target, target_labels=target_labels).save(folder)
    (folder / "report.html").unlink()
    expected = predictions(folder, images)
    representations = Classifier.load(folder, device="cpu").transform(images)
    expected["representations"] = representations.astype(float).round(5).tolist()
    if arguments["settings"]["gallery"]:
        commands.explain(folder, images[:1], scratch / folder.name, device="cpu", copies=1)
        explained = json.loads((scratch / folder.name / "explanation.json").read_text())
        expected["neighbours"] = explained["images"][0]["neighbours"]
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    text = (folder / "model.json").read_text().replace(str(BACKBONES), SAVED_BACKBONES)
    (folder / "model.json").write_text(json.dumps(json.loads(text)) + "\n")


def main(scratch, patch):
    patch.setenv("UNCONFOUND_CACHE", str(scratch / "cache"))
    if not Path(WORDS).exists():
        make_backbones()
    if not OTHER_IMAGES.exists():
        make_other_images(scratch)
    data = write_shapes(scratch / "data", 20)
    for path in data.glob("*/*.png"):
        deepen(path, scratch / "deep" / path.relative_to(data))
    write_shapes(scratch / "target", 14, confounded=False, seed=1)
    write_shapes(scratch / "labelled", 3, confounded=False, seed=2)
    images = [*sorted(IMAGES.glob("*.png")), *sorted(OTHER_IMAGES.glob("*.png"))]
    for name, arguments in recipes(scratch).items():
        if not (folder := HERE / "format-2" / name).exists():
            shown = sorted(OTHER_IMAGES.glob("deep/*.png")) if "deep" in name else images
            make_model(folder, shown, scratch, **arguments)
    if not (exported := HERE / "format-2/exported/model.onnx").exists():
        exported.parent.mkdir()
        commands.export(HERE / "format-2/pixels", exported)
        expected = json.dumps(predictions(exported, images))
        exported.with_name("expected.json").write_text(expected + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        main(Path(scratch), patch)
