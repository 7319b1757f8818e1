"""Describing the backbone in a folder, as its own library reads it."""

import json
import re
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from unconfound.backbones.architectures import Architecture, may_set, validate
from unconfound.backbones.cache import remembered
from unconfound.backbones.hub import processor_settings, quietly, read_json, timm_architecture
from unconfound.backbones.libraries import transformers_config_class
from unconfound.data.images import Size
from unconfound.errors import UnconfoundError

_PROBE_COLOURS = np.array([(0, 0, 0), (255, 255, 255), (200, 120, 40)])
_DINOV2_SIZE = (168, 168)  # 12 x 12 patches. Its native 518 pixels would cost ten times as much.
# Saved beside the architecture, but about the head, the run or the library.
_BOOKKEEPING = re.compile(
    r"label|^architectures$|dtype|_version$|^output_(attentions|hidden_states)$|^return_dict"
    r"|^out_(features|indices)$|^stage_names$|^num_classes$|^img_size$|^model_type$|^_"
)


def describe(folder: Path, name: str = "") -> tuple[Architecture, Size]:
    """The architecture of the model in `folder`, which is called `name`, and its default size."""
    files = read_json(folder / "config.json"), processor_settings(folder)
    # Remembered, as importing transformers takes seconds, and cached features need none of it.
    key = repr(("description", name, files, metadata.version("transformers")))
    found = json.loads(remembered(key, lambda: json.dumps(_describe(folder, name)).encode()))
    architecture, (height, width) = found
    validate(architecture)
    return architecture, (height, width)


def _describe(folder: Path, name: str) -> tuple[Architecture, Size]:
    config, network = read_json(folder / "config.json"), describe_network(folder)
    is_timm = network["source"] == "timm"
    inputs = config.get("pretrained_cfg", config) if is_timm else processor_settings(folder)
    keys = {"mean": "mean", "std": "std"} if is_timm else {"mean": "image_mean", "std": "image_std"}
    if inputs.keys() & {"image_processor_type", "feature_extractor_type"}:
        normalisation = _normalisation(folder, network["model"])
    elif inputs.keys() >= set(keys.values()):
        normalisation = {ours: np.resize(inputs[key], 3).tolist() for ours, key in keys.items()}
    else:
        lacks = f"{' and '.join(keys.values())} in {'' if is_timm else 'preprocessor_'}config.json"
        raise UnconfoundError(
            f"The backbone in {folder} does not say how its pixels are normalised, and a guess "
            f"could give wrong features. It needs {lacks}. Add that, or if it is from the Hugging "
            "Face Hub, connect once."
        )
    if is_timm:
        network["model"] = timm_architecture(name) or network["model"]
        native = (config.get("model_args") or {}).get("img_size")
        native = native or inputs.get("input_size", [224, 224])[-2:]
    else:
        native = (config.get("vision_config") or config).get("image_size")
        native = native or inputs.get("crop_size") or inputs.get("size") or 224
    size = _DINOV2_SIZE if "dinov2" in network["model"] else _as_size(native)
    return network | normalisation, size


def describe_network(folder: Path) -> dict[str, Any]:
    """An architecture without its normalisation."""
    config = read_json(folder / "config.json")
    if "architecture" in config:
        settings = _checked(config["architecture"], config.get("model_args") or {})
        return {"source": "timm", "model": config["architecture"], "settings": settings}
    tower = config.get("vision_config") or config
    model = tower.get("model_type") or f"{config.get('model_type')}_vision_model"
    settings = transformers_settings(model, folder)
    return {"source": "transformers", "model": model, "settings": settings}


def transformers_settings(model: str, folder: Path) -> dict[str, Any]:
    """All of them, so that a later change of the library's defaults does not reach a model."""
    config_class = transformers_config_class(model)
    with quietly():
        config = config_class.from_pretrained(folder, local_files_only=True)
        saved, defaults = (json.loads(json.dumps(c.to_dict())) for c in (config, config_class()))

    def matters(key: str) -> bool:
        return key == "quantization_config" or saved[key] != defaults.get(key, saved[key])

    return _checked(model, {k: v for k, v in saved.items() if may_set(k, v) or matters(k)})


def _checked(model: str, settings: dict[str, Any]) -> dict[str, Any]:
    settings = {key: value for key, value in settings.items() if not _BOOKKEEPING.search(key)}
    for key, value in settings.items():
        if not may_set(key, value):
            raise ValueError(f"'{model}' is not supported with this value of its setting '{key}'")
    return settings


def _normalisation(folder: Path, model: str) -> dict[str, Any]:
    """The mean and std that the processor applies to flat colours, and `bgr` if it swaps them.

    Its configuration does not always say: MobileViT's swaps, and EfficientNet's divides twice.
    """
    flat = [Image.new("RGB", (64, 64), tuple(colour)) for colour in _PROBE_COLOURS.tolist()]
    with quietly():
        from transformers import AutoImageProcessor

        processor = AutoImageProcessor.from_pretrained(
            folder, local_files_only=True, trust_remote_code=False
        )
        pixels = np.asarray(processor(flat, return_tensors="pt")["pixel_values"], dtype=np.float64)
    if pixels.ndim == 4 and pixels.shape[1] == 3:
        centres = pixels[:, :, pixels.shape[2] // 2, pixels.shape[3] // 2]
        for order, answers in (({}, centres), ({"bgr": True}, centres[:, ::-1])):
            std = 1 / (answers[1] - answers[0])
            mean = -answers[0] * std
            if np.allclose((_PROBE_COLOURS / 255 - mean) / std, answers, rtol=1e-4, atol=1e-4):
                return {"mean": mean.round(6).tolist(), "std": std.round(6).tolist()} | order
    raise ValueError(f"'{model}' prepares its images in a way that is not supported")


def _as_size(size: Any) -> Size:
    if isinstance(size, dict):
        size = size.get("shortest_edge") or (size["height"], size["width"])
    height, width = (size, size) if isinstance(size, int) else size
    return height, width
