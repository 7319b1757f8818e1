"""What gives `predict` its answers: graphs in ONNX Runtime where it can, or else PyTorch."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from unconfound.commands.models import PathLike, is_onnx, open_model
from unconfound.errors import UnconfoundError
from unconfound.export.runtime import ExportedModel, GraphRunner

if TYPE_CHECKING:
    from unconfound.model import Model

_IMAGES_THAT_REPAY_A_GPU = 500  # A CPU is done with fewer before PyTorch has started.


def open_engine(
    model: PathLike, count: int, device: str, backbone: str | None
) -> "GraphRunner | Model":
    """For `count` images."""
    path, device = Path(model).expanduser(), str(device).lower()
    may_use_cpu = device in ("auto", "cpu")
    if is_onnx(path):
        if backbone is not None or not may_use_cpu:
            raise UnconfoundError(
                "An exported file holds its backbone, and runs on the CPU. "
                "Leave out --backbone and --device, or name the model's folder."
            )
        return ExportedModel(path)
    if may_use_cpu and isinstance(backbone, str | os.PathLike | None):
        prefers_gpu = device == "auto" and count >= _IMAGES_THAT_REPAY_A_GPU
        if runner := _graphs(path, backbone and str(backbone), prefers_gpu):
            return runner
    return open_model(path, device, backbone)


def _graphs(folder: Path, backbone: str | None, prefers_gpu: bool) -> GraphRunner | None:
    # Imported late, as an install that only serves exported files has no cache.
    from unconfound.export.onnx_cache import KeptGraphs

    kept = KeptGraphs(folder, backbone)
    if prefers_gpu and not kept.plan:
        kept.keep_head(open_model(folder, "cpu", backbone))
    if "failure" in kept.plan or (prefers_gpu and kept.plan.get("gains_by_a_gpu")):
        return None
    if runner := kept.open():
        return runner
    kept.make(open_model(folder, "cpu", backbone))
    return kept.open()
