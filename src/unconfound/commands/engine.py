"""What gives `predict` its answers: a graph in ONNX Runtime where it can, or else PyTorch."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from unconfound.commands.models import PathLike, is_onnx, open_model
from unconfound.data.images import Images
from unconfound.errors import UnconfoundError
from unconfound.export.onnx_cache import KeptGraph
from unconfound.export.runtime import FAMILIARITY, ExportedModel, GraphRunner
from unconfound.model.ood import Familiarity

if TYPE_CHECKING:
    from unconfound.model import Model

_IMAGES_THAT_REPAY_A_GPU = 500  # A CPU is done with fewer before PyTorch has started.


@dataclass(frozen=True)
class Answerer:
    predictor: "GraphRunner | Model"
    familiarity: Familiarity | None

    def answers(self, images: Images) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        """Pieces of probabilities, and of which images are unfamiliar if there is a rule."""
        if self.familiarity is None:
            yield from ((piece, None) for piece in self.predictor.probabilities_in_pieces(images))
            return
        for piece, vectors in self._with_vectors(images):
            if vectors.shape[1:] != self.familiarity.known.shape[1:]:
                raise UnconfoundError(
                    "The model is damaged: its rule for unfamiliar images does not fit its "
                    "features. Restore it from a copy, or fit it again."
                )
            yield piece, self.familiarity.unfamiliar(vectors)

    def _with_vectors(self, images: Images) -> Iterator[list[np.ndarray]]:
        model = self.predictor
        if isinstance(model, GraphRunner):
            return model.outputs_in_pieces(images, [model.task.output_name, FAMILIARITY])
        import torch

        pieces = model.apply(
            lambda x: torch.cat([model.answers(x), model.familiarity_vectors(x)], dim=1),
            images,
        )
        return (np.hsplit(piece, [len(model.task.columns)]) for piece in pieces)


def open_answerer(
    model: PathLike, count: int, details: bool, device: str, backbone: str | None
) -> Answerer:
    """For `count` images."""
    path, device = Path(model).expanduser(), str(device).lower()
    may_use_cpu = device in ("auto", "cpu")
    if is_onnx(path):
        if backbone is not None or not may_use_cpu:
            raise UnconfoundError(
                "An exported file holds its backbone, and runs on the CPU. "
                "Leave out --backbone and --device, or name the model's folder."
            )
        return Answerer(ExportedModel(path), None)
    if may_use_cpu and isinstance(backbone, str | os.PathLike | None):
        kept = KeptGraph(path, backbone and str(backbone))
        prefers_gpu = device == "auto" and count >= _IMAGES_THAT_REPAY_A_GPU
        if runner := _graph(kept, path, backbone, prefers_gpu):
            return Answerer(runner, kept.familiarity() if details else None)
    loaded = open_model(path, device, backbone)
    return Answerer(loaded, loaded.familiarity if details else None)


def _graph(
    kept: KeptGraph, folder: Path, backbone: str | None, prefers_gpu: bool
) -> GraphRunner | None:
    if kept.has_failed or (prefers_gpu and kept.receipt and kept.receipt.has_gpu):
        return None
    if runner := kept.open():
        return runner
    if not _would_gain_by_a_graph():
        return None
    from unconfound.training.devices import choose_device

    if prefers_gpu and choose_device().type != "cpu":
        return None
    model = open_model(folder, "cpu", backbone)
    # An installed plug-in's code can change while the model's files stay as they are.
    is_built_in = type(model.method).__module__.startswith("unconfound.")
    if is_built_in and model.frontend.preprocessing.kind != "embeddings":
        model.frontend.is_brief = True
        kept.make(model)
    return kept.open()


def _would_gain_by_a_graph() -> bool:
    """A graph saves the start of PyTorch, which a program that has just fitted has paid for."""
    return "torch" not in sys.modules
