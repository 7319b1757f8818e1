"""An exported graph with int8 products, in standard operators.

No scale depends on a batch, so an image's answer does not depend on its neighbours. In a
transformer, a few channels and tokens are far larger than the rest. Each channel is therefore
centred and evened out against its weights (SmoothQuant, Xiao et al. 2023), and each token gets a
scale of its own. Other networks get ONNX Runtime's fixed scales.
"""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from unconfound.backbones.hub import quietly
from unconfound.export.portable import drop_unused
from unconfound.export.runtime import open_session

# Without VNNI, x86 sums pairs of 8-bit products in 16 bits. Seven-bit weights cannot overflow that.
_LARGEST_WEIGHT = 63
_LARGEST_INPUT = 127
_NARROWEST_LAYER = 32

Layers = dict[str, list[NodeProto]]  # the products with fixed matrices, by the tokens they read
Matrices = tuple[str, ...]  # their names, which are the same in each pass through a backbone


def to_int8(content: bytes, examples: Sequence[np.ndarray]) -> bytes:
    """`examples` are a few typical batches of images."""
    model = onnx.load_from_string(content)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    producer = model.producer_name, model.producer_version
    if layers := _layers_on_tokens(model.graph):
        _Rewriter(model.graph, _moments(model, layers, examples)).rewrite(layers)
    else:
        model = _with_fixed_scales(model, examples)
    model.producer_name, model.producer_version = producer
    helper.set_model_props(model, metadata | {"precision": "int8"})
    return model.SerializeToString()


def _layers_on_tokens(graph: onnx.GraphProto) -> Layers:
    """The linear layers after the first LayerNorm: not the resizing, the patches or the head."""
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in graph.value_info}
    wide = {
        c.name for c in graph.initializer if len(c.dims) == 2 and min(c.dims) >= _NARROWEST_LAYER
    }
    after_norm: set[str] = set()
    layers = defaultdict(list)
    for node in graph.node:
        if node.op_type == "LayerNormalization" or after_norm.intersection(node.input):
            after_norm.update(node.output)
            if (
                node.op_type == "MatMul"
                and node.input[1] in wide
                and ranks.get(node.input[0], 0) > 2
            ):
                layers[node.input[0]].append(node)
    return dict(layers)


def _matrices(readers: list[NodeProto]) -> Matrices:
    return tuple(node.input[1] for node in readers)


def _moments(
    model: onnx.ModelProto, layers: Layers, examples: Sequence[np.ndarray]
) -> dict[Matrices, tuple[np.ndarray, np.ndarray]]:
    """The centre and spread of each channel that enters each group of layers."""
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, layers))
    session = open_session(model.SerializeToString())
    del model.graph.output[-len(layers) :]
    sums: dict[Matrices, Any] = defaultdict(float)
    for batch in examples:
        found = session.run(list(layers), {"images": batch})
        for readers, tokens in zip(layers.values(), found, strict=True):
            rows = tokens.reshape(-1, tokens.shape[-1]).astype(np.float64)
            powers = np.full(rows.shape[1], len(rows)), rows.sum(0), np.square(rows).sum(0)
            sums[_matrices(readers)] += np.stack(powers)
    return {
        key: (total / count, np.sqrt((squares / count - (total / count) ** 2).clip(1e-12)))
        for key, (count, total, squares) in sums.items()
    }


class _Rewriter:
    def __init__(
        self, graph: onnx.GraphProto, moments: dict[Matrices, tuple[np.ndarray, np.ndarray]]
    ) -> None:
        self._graph, self._moments = graph, moments
        self._weights = {constant.name: constant for constant in graph.initializer}
        self._nodes: list[NodeProto] = []
        self._converted: dict[Matrices, tuple[str, str, list[list[str]]]] = {}
        self._last_axis = self._constant([-1], np.int64)
        self._least = self._constant(1e-12)
        self._step = self._constant(1 / _LARGEST_INPUT)
        self._zero = self._constant(128, np.uint8)

    def rewrite(self, layers: Layers) -> None:
        replaced = {node.output[0] for readers in layers.values() for node in readers}
        for node in self._graph.node:
            if node.output[0] not in replaced:
                self._nodes.append(node)
            elif node.output[0] == layers[node.input[0]][0].output[0]:
                self._products(node.input[0], layers[node.input[0]])
        nodes = [NodeProto.FromString(node.SerializeToString()) for node in self._nodes]
        del self._graph.node[:]
        self._graph.node.extend(nodes)
        drop_unused(self._graph)

    def _products(self, tokens: str, readers: list[NodeProto]) -> None:
        centre, divisor, matrices = self._convert(_matrices(readers))
        even = self._op("Div", self._op("Sub", tokens, centre), divisor)
        peak = self._op("ReduceMax", self._op("Abs", even), self._last_axis)
        peak = self._op("Add", peak, self._least)
        whole = self._op("QuantizeLinear", self._op("Div", even, peak), self._step, self._zero)
        for node, (weight, step, offset) in zip(readers, matrices, strict=True):
            product = self._op("MatMulInteger", whole, weight, self._zero)
            scaled = self._op("Mul", self._op("Cast", product, to=TensorProto.FLOAT), step)
            operands = [self._op("Mul", scaled, peak), offset]
            self._nodes.append(helper.make_node("Add", operands, node.output))

    def _convert(self, names: Matrices) -> tuple[str, str, list[list[str]]]:
        """x W = ((x - centre) / divisor) (divisor W) + centre W."""
        if names not in self._converted:
            weights = [numpy_helper.to_array(self._weights[name]) for name in names]
            centre, spread = self._moments[names]
            strength = np.linalg.norm(np.hstack(weights), axis=1) + 1e-12
            divisor = np.sqrt((spread + 0.1 * spread.mean()) / (strength + 0.1 * strength.mean()))
            matrices = []
            for weight in weights:
                even = weight * divisor[:, None].astype(np.float32)
                step = np.abs(even).max(0).clip(1e-12) / _LARGEST_WEIGHT
                whole = self._constant(np.round(even / step), np.int8)
                rest = step / _LARGEST_INPUT, centre @ weight
                matrices.append([whole, *map(self._constant, rest)])
            self._converted[names] = self._constant(centre), self._constant(divisor), matrices
        return self._converted[names]

    def _op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"int8_{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def _constant(self, value: Any, dtype: type = np.float32) -> str:
        name = f"int8_constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name


def _with_fixed_scales(model: onnx.ModelProto, examples: Sequence[np.ndarray]) -> onnx.ModelProto:
    """Convolutions, or the linear layers of a network that has none."""
    from onnxruntime import quantization

    feeds = iter([{"images": batch} for batch in examples])
    has_convolutions = any(node.op_type == "Conv" for node in model.graph.node)
    with tempfile.TemporaryDirectory() as folder, quietly(logging.root.name):
        before, after = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, before)
        quantization.quantize_static(
            before,
            after,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            op_types_to_quantize=["Conv", "Relu", "MaxPool"] if has_convolutions else ["Gemm"],
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        return onnx.load(after)
