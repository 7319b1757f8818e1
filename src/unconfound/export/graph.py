"""A model as one ONNX file, checked against the model in ONNX Runtime."""

import itertools
import json
from dataclasses import dataclass

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unconfound._version import __version__
from unconfound.backbones.hub import first_line
from unconfound.backbones.onnx_graph import to_onnx
from unconfound.errors import UnconfoundError
from unconfound.export.portable import make_portable
from unconfound.export.runtime import FAMILIARITY, PRODUCER, open_session
from unconfound.model.model import Model

TOLERANCE = 1e-4
CHECKED_BATCH_SIZES = (1, 7)
MAX_BYTES = 2**31 - 1  # Protocol Buffers' limit for one message.
_ATTEMPTS = 3
_NUDGE = 0.01


class NotExportable(UnconfoundError):
    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return (
            f"Cannot export this model, as {self.cause}. Nothing was written. Predict with the "
            "model's folder, or fit it with another method or backbone."
        )


@dataclass(frozen=True)
class Graph:
    content: bytes
    input_name: str
    input_shape: tuple[int, ...]  # of one example
    difference: float  # the largest between its probabilities and the model's


class _Predictor(nn.Module):
    """All the way from pixels, or embeddings, to probabilities."""

    def __init__(self, model: Model, with_familiarity: bool) -> None:
        super().__init__()
        self.model, self.kind = model, model.frontend.preprocessing.kind
        self.outputs = [model.task.output_name] + [FAMILIARITY] * with_familiarity
        # The exporter finds weights only in registered modules.
        self.method = model.method
        self.backbone = model.frontend.frozen if self.kind == "frozen" else None

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        x = inputs if self.kind == "embeddings" else self.model.frontend.x_from_pixels(inputs)
        probabilities = self.model.answers(x)
        if FAMILIARITY in self.outputs:
            return probabilities, self.model.familiarity_vectors(x)
        return (probabilities,)


def export_graph(model: Model, with_familiarity: bool = False) -> Graph:
    """The checked ONNX graph of a model that is on the CPU."""
    predictor = _Predictor(model, with_familiarity).eval()
    _check_size(predictor)
    name = "embeddings" if predictor.kind == "embeddings" else "images"
    probes = _probes(model, sum(CHECKED_BATCH_SIZES))
    try:
        graph = to_onnx(predictor, probes[:2], name, *predictor.outputs)
        make_portable(graph)
        _describe(graph, model)
        content = graph.SerializeToString()
        del graph
        difference = _difference(content, name, predictor, probes)
    except MemoryError:
        raise
    except Exception as error:  # A plugin's method or a user's backbone can fail in any way.
        cause = first_line(error.__cause__ if isinstance(error.__cause__, Exception) else error)
        raise NotExportable(f"converting {model.method.name} failed: {cause}") from error
    if not difference <= TOLERANCE:
        raise NotExportable(
            f"the ONNX graph's outputs differ from the model's by {difference:.2g}, which is more "
            f"than {TOLERANCE:g}"
        )
    return Graph(content, name, tuple(probes.shape[1:]), difference)


def _check_size(predictor: nn.Module) -> None:
    size = sum(t.nbytes for t in itertools.chain(predictor.parameters(), predictor.buffers()))
    if size > MAX_BYTES:
        raise NotExportable(
            f"its weights take {size / 1e9:.1f} GB, and one ONNX file holds at most 2 GB"
        )


def _probes(model: Model, count: int) -> Tensor:
    """Inputs to compare on: training images where the model has them, and some noise."""
    spec, generator = model.frontend.preprocessing, torch.Generator().manual_seed(0)
    if spec.kind == "embeddings":
        noise = torch.randn(count, *spec.x_shape, generator=generator)
        standardiser = model.method.encoder
        return standardiser.get_buffer("mean") + standardiser.get_buffer("scale") * noise
    probes = torch.rand(count, 3, *spec.image_size, generator=generator)
    if "thumbnails" in model.gallery:
        known = model.gallery["thumbnails"][: count // 2] / 255
        probes[: len(known)] = F.interpolate(known, spec.image_size, mode="bilinear")
    return probes


def _describe(graph: onnx.ModelProto, model: Model) -> None:
    """Replace the exporter's notes, which can name this computer's files, with our own."""
    body = graph.graph
    for part in (body, *body.input, *body.output, *body.initializer, *body.value_info):
        del part.metadata_props[:]
    graph.producer_name, graph.producer_version = PRODUCER, __version__
    metadata = {
        "classes": json.dumps(model.classes),
        "task": json.dumps(model.task.to_json()),
        "decision": json.dumps(model.decision.to_json()),
        "method": model.method.name,
        "decoding": json.dumps(model.decoding.to_json()),
    }
    onnx.helper.set_model_props(graph, metadata)


@torch.no_grad()
def _difference(content: bytes, name: str, predictor: _Predictor, probes: Tensor) -> float:
    """The largest between the graph's outputs and the model's.

    Rounding can put a patch on either side of the object's threshold, and both answers are sound.
    Such a tie is gone when the probes are nudged, whereas a fault in the graph stays.
    """
    session = open_session(content, torch.get_num_threads())
    generator = torch.Generator().manual_seed(0)
    for _ in range(_ATTEMPTS):
        batches = probes.split(list(CHECKED_BATCH_SIZES))
        found = zip(*(session.run(None, {name: x.numpy()}) for x in batches), strict=True)
        gaps = [
            np.abs(np.concatenate(ours) - exact.numpy()).max() / max(1, float(exact.abs().max()))
            for ours, exact in zip(found, predictor(probes), strict=True)
        ]
        if (difference := float(np.max(gaps))) <= TOLERANCE:
            break
        probes = probes * (1 - _NUDGE * torch.rand(probes.shape, generator=generator))
    return difference
