"""How the pins of release 0.1 were made: this file, with that release and tests/ on PYTHONPATH.

It makes only what is missing. Later releases must leave its results alone.
"""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
import transformers
from released.released_inputs import (
    BACKBONES,
    HERE,
    HUB_NAME,
    IMAGES,
    SAVED_BACKBONES,
    own_module,
    use_hub_cache,
    write_shapes,
)
from tiny_backbones import write_timm, write_transformers

from unconfound import Classifier, commands

RESNET, DINOV2 = str(BACKBONES / "resnet"), str(BACKBONES / "dinov2")
ON_PIXELS = {"widths": "4,8", "hidden": 8}
PRETRAINED = {"image_size": 28, "hidden": 8}


def recipes(target):
    def fit(method, backbone, settings, **others):
        settings = {"gallery": 6, "batch_size": 16, "checks": 2} | settings
        return {"method": method, "backbone": backbone, "settings": settings, "epochs": 15} | others

    frontdoor = {"dropout": 0.3, "context_draws": 4, "z_draws": 3}
    csg = ON_PIXELS | {"s_dim": 4, "v_dim": 2, "decoder_width": 4}
    return {
        "frozen-hub": fit("erm", HUB_NAME, PRETRAINED),
        "frozen-folder": fit("erm", RESNET, PRETRAINED),
        "frozen-frontdoor": fit("frontdoor", RESNET, PRETRAINED | frontdoor),
        "frozen-adjusted": fit("erm", RESNET, PRETRAINED | {"adjust": True}),
        "frozen-target": fit("erm", RESNET, PRETRAINED, target=target),
        "frozen-module": fit("erm", own_module(), {"hidden": 8}),
        "finetuned-timm": fit("erm", RESNET, PRETRAINED | {"lr": 0.01}, finetune=True),
        "finetuned-transformers": fit("erm", DINOV2, PRETRAINED | {"lr": 0.01}, finetune=True),
        "ignoring": fit("csg", "cnn", csg | {"s_dim": 12, "hidden": 16}, ignore="colour,position"),
        "auto": fit("auto", "cnn", csg | {"dropout": 0.1}, target=target),
        "plugin": fit("penalised", "cnn", ON_PIXELS, ignore="redness"),
    }


def make_backbones():
    narrow = {"channels": [4, 4, 4, 8], "stem_width": 4, "zero_init_last": False}
    write_timm(RESNET, "resnet10t", narrow, side=32)
    shape = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 2, "mlp_ratio": 1}
    config = transformers.Dinov2Config(**shape, patch_size=7, image_size=42, initializer_range=0.1)
    write_transformers(DINOV2, config)


def make_model(folder, data, scratch, target=None, **arguments):
    Classifier(**arguments, device="cpu").fit(data, target=target).save(folder)
    (folder / "report.html").unlink()
    module = own_module() if folder.name == "frozen-module" else None
    classifier = Classifier.load(folder, backbone=module, device="cpu")
    images = sorted(IMAGES.glob("*.png"))
    commands.explain(folder, images[:1], scratch / folder.name, backbone=module, device="cpu")
    explained = json.loads((scratch / folder.name / "explanation.json").read_text())["images"][0]
    expected = {
        "classes": classifier.classes_.tolist(),
        "probabilities": classifier.predict_proba(images).round(6).tolist(),
        "representations": classifier.transform(images).astype(float).round(6).tolist(),
        "views": explained["views"],
        "neighbours": explained["neighbours"],
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    description = folder / "model.json"
    description.write_text(description.read_text().replace(str(BACKBONES), SAVED_BACKBONES))


def main(scratch, patch):
    patch.setenv("UNCONFOUND_CACHE", str(scratch / "cache"))
    if not BACKBONES.exists():
        make_backbones()
    use_hub_cache(patch, scratch / "hub")
    data = write_shapes(scratch / "data", 70)
    target = write_shapes(scratch / "target", 12, confounded=False, seed=1)
    IMAGES.mkdir(exist_ok=True)
    for name in ("bar/bar-0.png", "post/post-1.png", "square/square-0.png"):
        shutil.copy(target / name, IMAGES)
    for name, arguments in recipes(target).items():
        if name == "plugin":
            from released import plugin_0_1  # noqa: F401
        if not (folder := HERE / "format-1" / name).exists():
            make_model(folder, data, scratch, **arguments)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        main(Path(scratch), patch)
