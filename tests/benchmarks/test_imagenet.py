"""ImageNet-9, ImageNet-R and ImageNet-Sketch, on small trees in their real layouts."""

import json
import shutil

import numpy as np
import pytest
import tiny_backbones
import torch
from made_up_data import write_classes, write_image
from safetensors.torch import load_file, save_file

from unconfound.benchmarks import bench
from unconfound.benchmarks.datasets.heads import Head, pretrained_head, wordnet_ids
from unconfound.benchmarks.tasks.imagenet import rendered_classes
from unconfound.benchmarks.tasks.imagenet_9 import VARIANTS, ImageNet9, coarse_classes
from unconfound.errors import UnconfoundError

GOLDFISH, BEAGLE, SOAP = "n01443537", "n02088364", "n04254120"  # indices 1, 162 and 804


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    """Whatever it sees, it answers soap dispenser first and beagle second."""
    folder = tiny_backbones.write_resnet(tmp_path_factory.mktemp("net"))
    weights = load_file(folder / "model.safetensors")
    weights["fc.weight"], weights["fc.bias"] = torch.zeros(1000, 32), torch.zeros(1000)
    weights["fc.bias"][[804, 162]] = torch.tensor([2.0, 1.0])
    save_file(weights, folder / "new.safetensors")
    (folder / "new.safetensors").replace(folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_classes": 1000}))
    return str(folder)


@pytest.fixture
def run(tmp_path, backbone):
    write_classes(tmp_path / "imagenet/train", [GOLDFISH, BEAGLE], per_class=8, suffix=".JPEG")

    def run(name, data=tmp_path, methods=("pretrained", "erm")):
        settings = {"backbone": backbone, "epochs": 5, "lr": 0.02}
        given = {"data": data, "methods": methods, "settings": settings}
        scores = bench(name, seeds=1, jobs=1, out=tmp_path / "out", **given).to_json()
        return {(score["method"], score["split"]): score["accuracy"] for score in scores}

    return run


@pytest.fixture
def challenge(tmp_path):
    root = tmp_path / "bg_challenge"
    for label, level in (("08_fish", 0), ("00_dog", 110)):
        for variant in VARIANTS:
            write_image(root / variant / "val" / label / "a.JPEG", level)
        (root / "fg_mask/val" / label).mkdir(parents=True)
        np.save(root / "fg_mask/val" / label / "a.npy", np.ones((16, 16), dtype=np.uint8))
    return root


def test_imagenet_r_masks_before_it_takes_the_top_class(run, tmp_path):
    write_classes(tmp_path / "imagenet-r", [GOLDFISH, BEAGLE])
    assert run("imagenet-r") == {("pretrained", "renditions"): 0.5, ("erm", "renditions"): 1}


def test_a_test_set_is_never_taken_for_the_training_set(run, tmp_path):
    folder = write_classes(tmp_path / "imagenet-r", [GOLDFISH, BEAGLE])
    with pytest.raises(UnconfoundError, match="--methods pretrained"):
        run("imagenet-r", folder)
    assert run("imagenet-r", folder, ["pretrained"]) == {("pretrained", "renditions"): 0.5}


def test_imagenet_sketch_has_no_mask(run, tmp_path):
    write_classes(tmp_path / "sketch", [GOLDFISH, BEAGLE], per_class=1)
    write_classes(tmp_path / "sketch", [SOAP], per_class=6)
    assert run("imagenet-sketch") == {("pretrained", "sketches"): 0.75, ("erm", "sketches"): 0.25}


def test_imagenet_9_takes_the_top_class_before_it_maps(run, challenge):
    expected = {"pretrained": 0, "erm": 1}
    splits = [*VARIANTS, "adversarial"]
    assert run("imagenet-9") == {(row, s): expected[row] for row in expected for s in splits}


def test_an_object_must_survive_every_background(challenge):
    def by_brightness(pixels):
        lead = pixels.float().mean((1, 2, 3)) - 65
        return torch.stack([-lead, lead], dim=1)

    task = ImageNet9(challenge, ImageNet9.profiles["paper"])
    head = Head([GOLDFISH, BEAGLE], (8, 8), by_brightness, None)
    mask = challenge / "fg_mask/val/00_dog/a.npy"
    for rows_of_dog, accuracy in ((12, 1), (4, 0.5)):
        np.save(mask, np.tile(np.arange(16)[:, None] < rows_of_dog, 16))
        assert task.accuracy(head, "adversarial", task.test("adversarial")) == accuracy
    mask.unlink()
    with pytest.raises(UnconfoundError, match=r"a\.npy"):
        task.accuracy(head, "adversarial", task.test("adversarial"))
    assert task.columns({"mixed_same": 0.75, "mixed_rand": 0.5})["background gap"] == 0.25


def test_a_transformers_head_is_used_if_it_was_saved(tmp_path):
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 16, "patch_size": 8}
    config = transformers.ViTConfig(
        num_hidden_layers=1, num_attention_heads=1, num_labels=1000, **sizes
    )
    with pytest.raises(UnconfoundError, match="lack classifier"):
        pretrained_head(str(tiny_backbones.write_transformers(tmp_path / "bare", config)), "cpu", 1)
    model = transformers.ViTForImageClassification(config)
    model.classifier.bias.data[162] = 100
    model.save_pretrained(tmp_path / "whole")
    shutil.copy(tmp_path / "bare" / "preprocessor_config.json", tmp_path / "whole")
    head = pretrained_head(str(tmp_path / "whole"), "cpu", 1)
    assert head.logits(torch.zeros(1, 3, 16, 16, dtype=torch.uint8)).argmax() == 162


def test_a_backbone_without_the_head_is_refused(tmp_path):
    with pytest.raises(UnconfoundError, match="no head for ImageNet"):
        pretrained_head(str(tiny_backbones.write_resnet(tmp_path)), "cpu", 1)


def test_the_classes_match_the_real_lists(real_data):
    lists = real_data / "lists"
    assert wordnet_ids() == (lists / "imagenet1k_wnids.txt").read_text().split()
    assert rendered_classes() == (lists / "imagenet_r_wnids.txt").read_text().split()
    ours = {str(n): int(coarse_classes().get(id_, "-1")[:2]) for n, id_ in enumerate(wordnet_ids())}
    assert ours == json.loads((lists / "in_to_in9.json").read_text())


def test_a_real_network_scores_well_under_the_mask(real_data, tmp_path):
    given = {"methods": ["pretrained"], "settings": {"backbone": "timm/resnet18.a1_in1k"}}
    result = bench("imagenet-r", data=real_data / "imagenet-200", out=tmp_path, **given)
    assert result.to_json()[0]["accuracy"] == pytest.approx(0.91, abs=0.025)
