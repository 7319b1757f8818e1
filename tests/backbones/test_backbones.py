import copy
import json
import shutil

import numpy as np
import pytest
import timm
import torch
import transformers
from tiny_backbones import MEAN, STD, write_dinov2, write_resnet, write_timm, write_transformers
from torch import nn

from unconfound.backbones.pretrained import build_backbone, load_backbone, wrap_module
from unconfound.errors import UnconfoundError

SIZE = (64, 96)
BLOCKS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
BLOCKS |= {"num_attention_heads": 2}
VISION = BLOCKS | {"image_size": 32, "patch_size": 16}
TEXT = BLOCKS | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}
GRIDS = {
    "resnet": (32, 2, 3),
    "timm-vit": (16, 4, 6),
    "dinov2": (32, 4, 6),
    "vit": (16, 4, 6),
    "clip": (16, 4, 6),
    "siglip": (16, 4, 6),
    "hf-resnet": (16, 8, 12),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("backbones")
    write_resnet(root / "resnet")
    write_dinov2(root / "dinov2")
    vit = {"embed_dim": 16, "depth": 2, "num_heads": 2}
    write_timm(root / "timm-vit", "vit_tiny_patch16_224", vit, side=224)
    configs = {
        "vit": transformers.ViTConfig(**VISION),
        "clip": transformers.CLIPConfig(vision_config=VISION, text_config=TEXT),
        "siglip": transformers.SiglipConfig(vision_config=VISION, text_config=TEXT),
        "hf-resnet": transformers.ResNetConfig(hidden_sizes=[8, 16], depths=[1, 1]),
    }
    for name, config in configs.items():
        write_transformers(root / name, config)
    return root


def pixels():
    return torch.rand(2, 3, *SIZE, generator=torch.Generator().manual_seed(1))


def features_from_the_library(folder):
    x = (pixels() - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(STD).view(3, 1, 1)
    if folder.name in ("resnet", "timm-vit"):
        size = {"img_size": SIZE} if "vit" in folder.name else {}
        model = timm.create_model(f"local-dir:{folder}", pretrained=True, **size).eval()
        return model.forward_head(model.forward_features(x), pre_logits=True)
    model = transformers.AutoModel.from_pretrained(folder)
    if folder.name == "vit":
        return model(x, interpolate_pos_encoding=True).last_hidden_state[:, 0]
    if folder.name in ("clip", "siglip"):
        return model.vision_model(x, interpolate_pos_encoding=True).pooler_output
    return model(x).pooler_output.flatten(1)


@pytest.mark.parametrize("name", GRIDS)
def test_features_are_the_librarys_own(folders, name, capfd):
    state = torch.get_rng_state()
    backbone = load_backbone(str(folders / name), SIZE)
    assert capfd.readouterr() == ("", "")
    assert torch.equal(state, torch.get_rng_state())
    assert backbone.width == GRIDS[name][0]
    torch.testing.assert_close(backbone(pixels()), features_from_the_library(folders / name))


@pytest.mark.parametrize("name", GRIDS)
def test_a_fine_tuned_copy_is_rebuilt_from_its_description(folders, name):
    original = load_backbone(str(folders / name), SIZE)
    tuned = copy.deepcopy(original)
    tuned(pixels())[:, 0].sum().backward()
    assert all(p.grad is not None for p in tuned.parameters())  # DDP refuses unused weights.
    torch.optim.SGD(tuned.parameters(), lr=0.01).step()
    rebuilt = build_backbone(json.loads(json.dumps(tuned.architecture)), SIZE)
    rebuilt.load_state_dict(tuned.state_dict())
    assert torch.equal(rebuilt(pixels()), tuned(pixels()))
    assert not torch.equal(original(pixels()), tuned(pixels()))


@pytest.mark.parametrize("name", GRIDS)
def test_the_saliency_layer_has_gradient_at_every_position(folders, name):
    backbone = load_backbone(str(folders / name), SIZE).requires_grad_(False)
    seen = []
    backbone.saliency_layer().register_forward_hook(lambda m, i, output: seen.append(output))
    (gradient,) = torch.autograd.grad(backbone(pixels().requires_grad_())[:, 0].sum(), seen)
    assert backbone.as_grid(gradient).shape == (2, *GRIDS[name])
    assert backbone.as_grid(gradient).abs().sum(1).all()


def test_a_transformers_saliency_layer_feeds_its_last_block(folders):
    backbone = load_backbone(str(folders / "dinov2"))
    assert backbone.saliency_layer() is backbone.network.model.encoder.layer[-2]
    tokens = torch.arange(145.0).view(1, 145, 1)
    assert torch.equal(backbone.as_grid(tokens)[0, 0], torch.arange(1.0, 145).view(12, 12))


def test_a_dead_feature_does_not_hide_the_saliency_layer():
    module = nn.Sequential(nn.Conv2d(3, 8, 8, 8), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.ReLU())
    module[0].bias.data = torch.tensor([-100.0] + [100.0] * 7)
    backbone = wrap_module(module, SIZE)
    assert backbone.saliency_layer() is backbone.network[0]


def test_default_sizes_and_names(folders, monkeypatch):
    monkeypatch.chdir(folders)
    sizes = [load_backbone(name).size for name in ("dinov2", "resnet", "vit")]
    assert sizes == [(168, 168), (64, 64), (32, 32)]
    assert load_backbone("resnet").name == str(folders.resolve() / "resnet")


def test_the_fingerprint_follows_weights_normalisation_and_size(folders, tmp_path):
    def fingerprint(folder, size=None):
        return load_backbone(str(folder), size).fingerprint

    moved = shutil.copytree(folders / "dinov2", tmp_path / "moved")
    original = fingerprint(folders / "dinov2")
    assert fingerprint(moved) == original
    others = {fingerprint(moved, SIZE), fingerprint(write_dinov2(tmp_path / "other", seed=1))}
    (moved / "preprocessor_config.json").write_text('{"image_mean": 0.1, "image_std": 0.2}')
    assert len({original, fingerprint(moved), *others}) == 4


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("resnet", {"model": "hf-hub:someone/model"}),
        ("resnet", {"model": "local-dir:elsewhere"}),
        ("resnet", {"model": "no_such_model"}),
        ("resnet", {"settings": {"checkpoint_path": "weights"}}),
        ("resnet", {"settings": {"pretrained_cfg_overlay": {"file": "weights"}}}),
        ("resnet", {"settings": {"channels": [10**5] * 4}}),
        ("resnet", {"std": [0, 1, 1]}),
        ("dinov2", {"settings": {"auto_map": {"AutoModel": "code.Model"}}}),
        ("dinov2", {"settings": {"_attn_implementation": "someone/kernel"}}),
        ("dinov2", {"settings": {"attn_implementation": "flash_attention_2"}}),
        ("dinov2", {"settings": {"hidden_act": "../file"}}),
        ("dinov2", {"settings": {"num_hidden_layers": 10**9}}),
        ("dinov2", {"model": "timm_wrapper", "settings": {}}),
        ("dinov2", {"model": "detr", "settings": {}}),
        ("dinov2", {"model": "bert", "settings": {}}),
        ("dinov2", {"settings": None}),
    ],
)
def test_a_description_cannot_do_more_than_describe(folders, name, change):
    architecture = load_backbone(str(folders / name)).architecture
    with pytest.raises(UnconfoundError, match=r"refused|no model|parameters|other models|images"):
        build_backbone(architecture | change, SIZE)


def test_pickled_or_damaged_weights_are_refused(folders, tmp_path):
    folder = shutil.copytree(folders / "dinov2", tmp_path / "model")
    shutil.copy(folders / "resnet" / "model.safetensors", folder)
    with pytest.raises(UnconfoundError, match="weights lack"):
        load_backbone(str(folder))
    (folder / "model.safetensors").write_bytes(b"junk")
    with pytest.raises(UnconfoundError, match="Cannot use"):
        load_backbone(str(folder))
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(UnconfoundError, match="can run code"):
        load_backbone(str(folder))


def test_openais_clip_configuration_is_accepted(folders, tmp_path):
    folder = shutil.copytree(folders / "clip", tmp_path / "clip")
    config = json.loads((folder / "config.json").read_text())
    config["vision_config"] |= {"pruned_heads": {}, "task_specific_params": None}
    (folder / "config.json").write_text(json.dumps(config))
    found = load_backbone(str(folder), SIZE)(pixels())
    torch.testing.assert_close(found, features_from_the_library(folders / "clip"))


SMALL_SWIN = {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 4}
SMALL_MOBILEVIT = {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8] * 7}
SMALL_EFFICIENTNET = {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128}


@pytest.mark.parametrize(
    ("family", "settings", "processor"),
    [
        ("Swinv2", SMALL_SWIN | {"pretrained_window_sizes": [12, 6]}, "ViT"),
        ("MobileViT", SMALL_MOBILEVIT, "MobileViT"),
        ("EfficientNet", SMALL_EFFICIENTNET, "EfficientNet"),
    ],
)
def test_unusual_settings_and_preprocessing_reach_the_network(
    tmp_path, family, settings, processor
):
    config = getattr(transformers, f"{family}Config")(image_size=64, **settings)
    write_transformers(tmp_path, config)
    processor = getattr(transformers, f"{processor}ImageProcessor")(
        do_resize=False, do_center_crop=False, image_mean=MEAN, image_std=STD
    )
    # Where transformers 5 may put it.
    (tmp_path / "preprocessor_config.json").unlink()
    nested = {"image_processor": json.loads(processor.to_json_string())}
    (tmp_path / "processor_config.json").write_text(json.dumps(nested))
    images = (pixels()[..., :64] * 255).to(torch.uint8)
    backbone, given = load_backbone(str(tmp_path)), []
    backbone.network.register_forward_pre_hook(lambda module, inputs: given.extend(inputs))
    backbone(images / 255)
    expected = processor(images, return_tensors="pt")["pixel_values"]
    torch.testing.assert_close(given[0], expected, atol=1e-3, rtol=1e-3)
    for key, value in settings.items():
        assert getattr(backbone.network.model.config, key) in (value, tuple(np.atleast_1d(value)))


def test_a_network_that_masks_at_random_is_refused_by_name(tmp_path):
    write_transformers(tmp_path, transformers.ViTMAEConfig(**VISION | {"patch_size": 8}))
    with pytest.raises(UnconfoundError, match="'vit_mae' gives other features at every call"):
        load_backbone(str(tmp_path))


def test_a_missing_normalisation_is_not_guessed(folders, tmp_path):
    folder = shutil.copytree(folders / "siglip", tmp_path / "siglip")
    (folder / "preprocessor_config.json").unlink()
    with pytest.raises(
        UnconfoundError, match=r"needs image_mean and image_std in preprocessor_config"
    ):
        load_backbone(str(folder))


def test_only_the_weights_that_the_library_names_are_read(folders, tmp_path):
    folder = shutil.copytree(folders / "dinov2", tmp_path / "dinov2")
    other = write_dinov2(tmp_path / "other", seed=1)
    shutil.copy(other / "model.safetensors", folder / "model_old.safetensors")
    found = load_backbone(str(folder), SIZE)(pixels())
    torch.testing.assert_close(found, features_from_the_library(folders / "dinov2"))


def test_no_kernels_are_fetched(folders, monkeypatch):
    asked = []
    monkeypatch.setattr(
        transformers.PreTrainedModel, "set_use_kernels", lambda _, use, *a, **k: asked.append(use)
    )
    load_backbone(str(folders / "vit"))
    assert asked and not any(asked)


def test_a_users_module_is_copied_and_pooled():
    module = nn.Conv2d(3, 5, 8, stride=8)
    backbone = wrap_module(module, SIZE)
    assert module.training and backbone.network is not module
    torch.testing.assert_close(backbone(pixels()), module(pixels()).mean((2, 3)))
    assert backbone.saliency_layer() is backbone.network
    with pytest.raises(UnconfoundError, match="Pass the same module"):
        build_backbone(backbone.architecture, SIZE)
    with pytest.raises(UnconfoundError, match="Cannot use Linear"):
        wrap_module(nn.Linear(7, 2), SIZE)
