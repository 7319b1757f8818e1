"""The one quantiser: a graph's large products in int8, in standard operators.

In a transformer a few channels and tokens are far larger than the rest, and ONNX Runtime's
quantiser rounds the others away. So each channel is centred and evened out against its weights
(SmoothQuant, Xiao et al. 2023), and after an activation each token gets a scale of its own.
Other networks go to ONNX Runtime's quantiser.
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
import onnx_ir as ir
from onnx_ir.passes import common as passes

from unconfound.backbones.graphs import constant, fold_transposes, open_graph
from unconfound.backbones.hub import quietly
from unconfound.backbones.sessions import Arrays, run

# Without VNNI, x86 sums pairs of 8-bit products in 16 bits. Seven-bit weights cannot overflow that.
_LARGEST_WEIGHT = 63
_NARROWEST_LAYER = 32

# The matrices that read the same tokens, and those tokens in each pass through the network.
Layers = dict[tuple[ir.Value, ...], list[ir.Value]]


def quantise(model: ir.Model, examples: Sequence[Arrays]) -> ir.Model:
    """`examples` are a few typical inputs of one row each. `model` is used up.

    A transformer's scales follow its input, so its graph then takes one row at a time.
    """
    fold_transposes(model)
    layers = _linear_layers(model.graph)
    if not layers:
        return _with_fixed_scales(model, examples)
    for matrices, (centre, spread) in _moments(model, layers, examples).items():
        layer = _Int8Layer(model.graph, matrices, centre, spread)
        for tokens in layers[matrices]:
            layer.replace_products_of(tokens)
    for value in (*model.graph.inputs, *model.graph.outputs):
        value.shape = ir.Shape([1, *value.shape[1:]])
    passes.RemoveUnusedNodesPass()(model)
    passes.NameFixPass()(model)
    return model


def _linear_layers(graph: ir.Graph) -> Layers:
    """Those after the first LayerNorm: not the resizing, nor the patches' projection."""
    after_norm: set[ir.Value] = set()
    readers = defaultdict(list)
    for node in graph:
        if node.op_type == "LayerNormalization" or after_norm.intersection(node.inputs):
            after_norm.update(node.outputs)
            if node.op_type == "MatMul" and node.inputs[1].is_initializer():
                tokens, matrix = node.inputs
                if len(matrix.shape) == 2 and min(matrix.shape) >= _NARROWEST_LAYER:
                    readers[tokens].append(matrix)
    layers = defaultdict(list)
    for tokens, matrices in readers.items():
        layers[tuple(matrices)].append(tokens)
    return layers


def _moments(
    model: ir.Model, layers: Layers, examples: Sequence[Arrays]
) -> dict[tuple[ir.Value, ...], tuple[np.ndarray, np.ndarray]]:
    """The mean and the deviation of each channel that enters each group of matrices."""
    count = len(model.graph.outputs)
    model.graph.outputs.extend(tokens for passes_ in layers.values() for tokens in passes_)
    session = open_graph(model)
    while len(model.graph.outputs) > count:
        model.graph.outputs.pop()
    sums: dict[tuple[ir.Value, ...], Any] = defaultdict(float)
    for example in examples:
        found = run(session, example)
        for matrices, inputs in layers.items():
            width = matrices[0].shape[0]
            rows = np.vstack([found[x.name].reshape(-1, width) for x in inputs], dtype=np.float64)
            sums[matrices] += np.stack([np.full(width, len(rows)), rows.sum(0), (rows**2).sum(0)])
    return {
        matrices: (total / n, np.sqrt((squares / n - (total / n) ** 2).clip(1e-12)))
        for matrices, (n, total, squares) in sums.items()
    }


class _Int8Layer:
    """x W = ((x - centre) / divisor) (divisor W) + centre W, with the middle product in int8."""

    def __init__(
        self, graph: ir.Graph, matrices: Sequence[ir.Value], centre: np.ndarray, spread: np.ndarray
    ) -> None:
        self.graph = graph
        weights = [matrix.const_value.numpy() for matrix in matrices]
        # A layer that narrows follows an activation, where no norm has evened out the tokens.
        self.by_token = len(weights[0]) > sum(weight.shape[1] for weight in weights)
        centre = np.zeros_like(centre) if self.by_token else centre
        strength = np.linalg.norm(np.hstack(weights), axis=1) + 1e-12
        divisor = np.sqrt((spread + 0.1 * spread.mean()) / (strength + 0.1 * strength.mean()))
        self.centre, self.factor = centre, 1 / divisor
        self.converted = {}
        for matrix, weight in zip(matrices, weights, strict=True):
            even = weight * divisor[:, None].astype(np.float32)
            step = np.abs(even).max(0).clip(1e-12) / _LARGEST_WEIGHT
            whole = constant(graph, np.round(even / step).astype(np.int8))
            self.converted[matrix] = whole, self._floats(step), centre @ weight

    def replace_products_of(self, tokens: ir.Value) -> None:
        """ONNX Runtime fuses the operators from DynamicQuantizeLinear to the first Add."""
        products = [node for node in tokens.consumers() if node.inputs[-1] in self.converted]
        nodes = []

        def op(kind: str, *inputs: ir.Value, **attributes: Any) -> ir.Value:
            nodes.append(ir.node(kind, inputs, attributes))
            return nodes[-1].outputs[0]

        source, floats = tokens.producer(), self._floats
        if self.by_token:
            even = op("Mul", tokens, floats(self.factor))
            peak = op("ReduceMax", op("Abs", even), constant(self.graph, np.array([-1])))
            peak = op("Max", peak, floats(self.factor.mean()))
            even = op("Div", even, peak)
        elif source.op_type == "LayerNormalization" and len(own := _weights(source)) == 2:
            gain, shift = floats(own[0] * self.factor), floats((own[1] - self.centre) * self.factor)
            settings = {name: value.value for name, value in source.attributes.items()}
            even = op(source.op_type, source.inputs[0], gain, shift, **settings)
        else:
            even = op("Mul", op("Sub", tokens, floats(self.centre)), floats(self.factor))
        nodes.append(ir.node("DynamicQuantizeLinear", [even], num_outputs=3))
        whole, scale, zero = nodes[-1].outputs
        for product in products:
            matrix, step, offset = self.converted[product.inputs[1]]
            last, *others = product.outputs[0].consumers() or [product]
            if not others and last.op_type == "Add" and (bias := _weights(last)):
                product, offset = last, offset + bias[0]
            sums = op("Cast", op("MatMulInteger", whole, matrix, zero), to=ir.DataType.FLOAT.value)
            result = op("Mul", sums, op("Mul", scale, step))
            result = op("Add", op("Mul", result, peak) if self.by_token else result, floats(offset))
            product.outputs[0].replace_all_uses_with(result)
        self.graph.insert_after(source, nodes)

    def _floats(self, values: Any) -> ir.Value:
        return constant(self.graph, np.asarray(values, np.float32))


def _weights(node: ir.Node) -> list[np.ndarray]:
    return [x.const_value.numpy() for x in node.inputs if x is not None and x.is_initializer()]


def _with_fixed_scales(model: ir.Model, examples: Sequence[Arrays]) -> ir.Model:
    """Convolutions, or the linear layers of a network that has none."""
    from onnxruntime import quantization

    feeds = iter(examples)
    has_convolutions = any(node.op_type == "Conv" for node in model.graph)
    with tempfile.TemporaryDirectory() as folder, quietly(logging.root.name):
        before, after = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        ir.save(model, after)
        quantization.quant_pre_process(after, before, skip_symbolic_shape=True)  # folds the norms
        quantization.quantize_static(
            before,
            after,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            op_types_to_quantize=["Conv", "Relu", "MaxPool"] if has_convolutions else ["Gemm"],
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        return ir.from_proto(onnx.load(after))
