"""A Hugging Face image classifier, from transformers or timm, with its own preprocessing."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from unconfound.backbones.hub import first_line, locate, quietly
from unconfound.backbones.libraries import no_progress_bars
from unconfound.errors import UnconfoundError
from unconfound.foreign.classifier import ForeignClassifier, missing_classes
from unconfound.training.devices import own_random_state


def open_hugging_face(
    name: str, classes: Sequence[str] | None, device: torch.device
) -> ForeignClassifier:
    """`name` is a folder or owner/model. `classes` replace the names in its config."""
    network, processor = _load(name, _folder(name))
    network.to(device).eval()
    if classes is None:
        labels = network.config.id2label
        classes = [labels[number] for number in range(len(labels))]
        if classes == [f"LABEL_{number}" for number in range(len(labels))]:
            raise missing_classes(name)

    @torch.no_grad()
    def score(images: list[Image.Image]) -> Tensor:
        return network(**processor(images, return_tensors="pt").to(device)).logits

    return ForeignClassifier(name, score, classes)


def _folder(name: str) -> Path:
    try:
        return locate(name)[1]
    except UnconfoundError as error:
        if Path(name).exists():
            raise UnconfoundError(
                f"{name} has no complete model.safetensors, and weights in other formats can run "
                "code. Save it again with save_pretrained, or pass a function in Python."
            ) from error
        cause = error.__cause__
        raise UnconfoundError(
            f"There is no model folder at {name}, and Hugging Face gave no model of that name "
            f"({first_line(cause) if isinstance(cause, Exception) else 'no model.safetensors'}). "
            "Check the path, or the name and the connection."
        ) from error


def _load(name: str, folder: Path) -> tuple:
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    data_only = {"local_files_only": True, "trust_remote_code": False}
    try:
        with quietly(), no_progress_bars(), own_random_state(torch.device("cpu")):
            network, report = AutoModelForImageClassification.from_pretrained(
                folder,
                dtype=torch.float32,
                use_safetensors=True,
                output_loading_info=True,
                **data_only,
            )
            if missing := sorted(report["missing_keys"]):
                raise ValueError(f"its weights lack {missing[0]}, so it has no trained head")
            if network.config.model_type != "timm_wrapper" and not (
                (folder / "preprocessor_config.json").is_file()
            ):
                raise ValueError("it has no preprocessor_config.json to say how images are read")
            return network, AutoImageProcessor.from_pretrained(folder, **data_only)
    except Exception as error:  # A stranger's files can be wrong in any way.
        raise UnconfoundError(
            f"Cannot use {name} as an image classifier: {first_line(error)}. Name one that was "
            "saved with its head and its image processor, or pass a function in Python."
        ) from error
