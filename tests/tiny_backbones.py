"""Model folders with a few thousand random weights, laid out as the Hub's are."""

import json
from pathlib import Path
from unittest import mock

import torch
from safetensors.torch import save_file

MEAN, STD = [0.5, 0.4, 0.3], [0.2, 0.25, 0.3]


def write_timm(folder, architecture, model_args, side, seed=0):
    import timm

    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = timm.create_model(architecture, num_classes=5, **model_args)
    save_file(model.state_dict(), folder / "model.safetensors")
    config = {
        "architecture": architecture,
        "num_classes": 5,
        "model_args": model_args,
        "pretrained_cfg": {"input_size": [3, side, side], "mean": MEAN, "std": STD},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_transformers(folder, config, seed=0):
    import transformers

    def normal(tensor, mean=0.0, std=1.0, **_):
        return torch.nn.init.normal_(tensor, mean, std)

    # The truncated normal's draws differ between versions of PyTorch.
    with (
        torch.random.fork_rng(devices=[]),
        mock.patch("transformers.initialization.trunc_normal_", normal),
    ):
        torch.manual_seed(seed)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
    preprocessing = {"image_mean": MEAN, "image_std": STD}
    (Path(folder) / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return Path(folder)


def write_resnet(folder, seed=0):
    """A timm ResNet that gives 32 features from 64 x 64 pixels."""
    model_args = {"channels": [8, 16, 16, 32], "zero_init_last": False}
    return write_timm(folder, "resnet10t", model_args, side=64, seed=seed)


def write_dinov2(folder, seed=0):
    """A transformers DINOv2 that gives 32 features from 168 x 168 pixels, in patches of 14."""
    import transformers

    config = transformers.Dinov2Config(
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        patch_size=14,
        image_size=56,
        initializer_range=0.1,
    )
    return write_transformers(folder, config, seed)


def write_siglip(folder, seed=0):
    """A transformers SigLIP of width 32, whose tokenizer knows single characters."""
    import string

    import transformers
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers

    sizes = {"hidden_size": 32, "intermediate_size": 64}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 2}
    text = sizes | {"vocab_size": 64, "max_position_embeddings": 24}
    text |= {"bos_token_id": None, "eos_token_id": None}
    vision = sizes | {"image_size": 64, "patch_size": 16}
    config = transformers.SiglipConfig(text_config=text, vision_config=vision)
    folder = write_transformers(folder, config, seed)
    letters = ["<unk>", "<pad>", *string.ascii_lowercase, *string.digits, " "]
    tokenizer = Tokenizer(models.WordLevel(dict(zip(letters, range(64), strict=False)), "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex("."), "isolated")
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder
