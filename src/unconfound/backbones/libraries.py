"""timm and transformers networks behind one interface: normalised pixels in, features out."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from unconfound.backbones.architectures import Architecture
from unconfound.backbones.hub import quietly, read_json
from unconfound.data.images import Size

_UNUSED = re.compile(r"^pooler\.dense\.|^embeddings\.mask_token$")  # `PooledOutput` drops them.


def create_network(
    architecture: Architecture, size: Size | None, weights: Path | None
) -> nn.Module:
    """The network, with the weights in the folder `weights`, or else random ones.

    Without `size`, it takes that at which it was trained.
    """
    model, settings = architecture["model"], architecture["settings"]
    if architecture["source"] == "timm":
        return _from_timm(model, settings, size, weights)
    return PooledOutput(_from_transformers(model, settings, weights))


def _from_timm(
    model: str, settings: dict[str, Any], size: Size | None, weights: Path | None
) -> nn.Module:
    import timm

    if not timm.is_model(model):
        raise ValueError(f"timm {timm.__version__} has no model '{model}'")
    arguments = {**settings, "num_classes": 0, "pretrained": weights is not None}
    if size and getattr(timm.models.get_pretrained_cfg(model), "fixed_input_size", False):
        arguments["img_size"] = size  # timm resamples the position embeddings as it loads.
    if weights:
        saved = read_json(weights / "config.json")
        arguments["pretrained_cfg_overlay"] = {
            "file": str(weights / "model.safetensors"),
            "custom_load": False,
            "num_classes": saved.get("num_classes", 1000),
        }
    with quietly():
        return timm.create_model(model, **arguments)


def _from_transformers(model: str, settings: dict[str, Any], weights: Path | None) -> Any:
    import transformers

    with quietly():
        config = transformers_config_class(model)(**settings)
        network_class = transformers.MODEL_MAPPING[type(config)]
        if "pixel_values" not in inspect.signature(network_class.forward).parameters:
            raise ValueError(f"'{model}' does not take images")
        if weights is None:
            return network_class(config)
    return from_pretrained(network_class, weights, config=config)


def from_pretrained(network_class: Any, folder: Path, **arguments: Any) -> Any:
    """A transformers model from the data in `folder`. No code is fetched or run."""
    with quietly(), no_progress_bars():
        network, report = network_class.from_pretrained(
            folder,
            dtype=torch.float32,
            use_safetensors=True,
            local_files_only=True,
            use_kernels=False,  # they are code, fetched from the Hub
            output_loading_info=True,
            **arguments,
        )
    if missing := sorted(key for key in report["missing_keys"] if not _UNUSED.search(key)):
        raise ValueError(f"its weights lack {missing[0]}")
    return network


def transformers_config_class(model: str) -> Any:
    import transformers

    if model not in transformers.CONFIG_MAPPING:
        raise ValueError(f"transformers {transformers.__version__} has no model '{model}'")
    config_class = transformers.CONFIG_MAPPING[model]
    if config_class.sub_configs:  # Their defaults can name further models to download.
        raise ValueError(f"'{model}' is built from other models. Name its image encoder")
    return config_class


@contextmanager
def no_progress_bars() -> Iterator[None]:
    from transformers.utils import logging

    were_shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if were_shown:
            logging.enable_progress_bar()


class PooledOutput(nn.Module):
    """A transformers model, cut down to the features that its own classifier would read."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        # ViT's dense pooler is untrained in most checkpoints, and no image uses the mask token.
        if hasattr(getattr(model, "pooler", None), "dense"):
            model.pooler = None
        embeddings = getattr(model, "embeddings", None)
        if embeddings is not None and hasattr(embeddings, "mask_token"):
            embeddings.mask_token = None
        self.model = model
        self._has_class_token = hasattr(embeddings, "cls_token")
        can_resize = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if can_resize else {}

    def forward(self, x: Tensor) -> Tensor:
        output = self.model(pixel_values=x, **self._options)
        if getattr(output, "pooler_output", None) is not None:
            return output.pooler_output
        hidden = output.last_hidden_state
        return hidden[:, 0] if self._has_class_token else hidden

    def fix_positions(self, size: Size) -> None:
        """Resample the position embeddings to `size` now, instead of in every forward pass."""
        embeddings = getattr(self.model, "embeddings", None)
        if embeddings is None or not hasattr(embeddings, "interpolate_pos_encoding"):
            return
        if not isinstance(getattr(embeddings, "position_embeddings", None), nn.Parameter):
            return
        interpolate = embeddings.interpolate_pos_encoding
        resampled = []

        def record(*args: Any, **kwargs: Any) -> Tensor:
            resampled.append(interpolate(*args, **kwargs))
            return resampled[-1]

        embeddings.interpolate_pos_encoding = record
        with torch.no_grad():
            self.eval()(torch.zeros(1, 3, *size))
        del embeddings.interpolate_pos_encoding
        if resampled:
            embeddings.position_embeddings = nn.Parameter(resampled[0].detach().contiguous())
            embeddings.interpolate_pos_encoding = _FixedPositions(embeddings)


class _FixedPositions:
    """Not a closure, so that a deep copy of the model reads its own embeddings."""

    def __init__(self, embeddings: Any) -> None:
        self.embeddings = embeddings

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.embeddings.position_embeddings
