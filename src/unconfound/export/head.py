"""A model in two parts: its towers, which many models share, and its own small head."""

import json
from dataclasses import replace

import onnx_ir as ir
import torch
from torch import Tensor, nn

from unconfound._version import __version__
from unconfound.backbones.graphs import convert
from unconfound.backbones.pretrained import Pretrained
from unconfound.backbones.towers import IMAGES, StoredBackbone, Tower
from unconfound.export.runtime import PRODUCER, UNFAMILIARITY
from unconfound.model.model import Model
from unconfound.training.feeds import to_x

_FEATURES = "features"
_EXAMPLES = 8


def towers_of(model: Model) -> list[Tower]:
    """None for a model of embeddings or one that was trained from scratch: its head is all."""
    spec, encoder = model.frontend.preprocessing, model.method.encoder
    if spec.kind == "finetune":
        assert isinstance(encoder, Pretrained)
        return [StoredBackbone(encoder, spec.image_size, _FEATURES, "method/encoder.")]
    return model.frontend.towers if spec.kind == "frozen" else []


def head_graph(model: Model, with_flag: bool) -> ir.Model:
    """From the towers' blocks to the answers. Raises `NotConvertible`."""
    outputs = [model.task.output_name, *[UNFAMILIARITY] * with_flag]
    graph = convert(_Head(model, with_flag), example_inputs(model), outputs)
    describe(graph, model)
    return graph


def describe(graph: ir.Model, model: Model) -> None:
    """Write what it takes to prepare the images and to read the answers."""
    graph.producer_name, graph.producer_version = PRODUCER, __version__
    graph.metadata_props.update(
        classes=json.dumps(model.classes),
        task=json.dumps(model.task.to_json()),
        decision=json.dumps(model.decision.to_json()),
        method=model.method.name,
        decoding=json.dumps(model.decoding.to_json()),
    )


def example_inputs(model: Model) -> dict[str, Tensor]:
    """Random inputs of the head, which lie where its features do."""
    spec, encoder = model.frontend.preprocessing, model.method.encoder
    device, generator = model.frontend.device, torch.Generator().manual_seed(0)
    if spec.kind == "pixels":
        return {IMAGES: torch.rand(_EXAMPLES, 3, *spec.image_size, generator=generator).to(device)}
    x = torch.randn(_EXAMPLES, encoder.width, generator=generator).to(device)
    if spec.kind == "finetune":
        return {_FEATURES: x}
    x = encoder.get_buffer("mean") + encoder.get_buffer("scale") * x
    if spec.kind == "embeddings":
        return {"embeddings": x}
    return {name: x[:, span].contiguous() for name, span in spec.blocks.items()}


class _Head(nn.Module):
    def __init__(self, model: Model, with_flag: bool) -> None:
        super().__init__()
        is_tuned = model.frontend.preprocessing.kind == "finetune"
        self.model = replace(model, method=model.head) if is_tuned else model
        self.method = self.model.method  # The exporter finds weights only in registered modules.
        self.with_flag = with_flag

    def forward(self, *blocks: Tensor) -> tuple[Tensor, ...]:
        x = torch.cat(blocks, dim=1) if len(blocks) > 1 else blocks[0]
        x = to_x(x, self.model.frontend.preprocessing.grey)
        answers = self.model.answers(x)
        return (answers, self.model.unfamiliarity(x)) if self.with_flag else (answers,)
