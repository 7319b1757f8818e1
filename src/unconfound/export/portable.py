"""Edits that keep a graph's result, and let older runtimes load it."""

import hashlib

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, helper, numpy_helper

_IR_VERSION = 9  # the one that came with opset 20; the exporter writes its own, newer one


def make_portable(model: onnx.ModelProto) -> None:
    model.ir_version = _IR_VERSION
    _drop_idle_masks(model.graph)
    _transpose_keys_directly(model.graph)
    _broadcast_class_tokens(model.graph)
    _fold_transposed_matrices(model.graph)
    _share_equal_constants(model.graph)
    drop_unused(model.graph)


class _Origins:
    def __init__(self, graph: GraphProto) -> None:
        self._writers = {name: node for node in graph.node for name in node.output}

    def __call__(self, name: str, *op_types: str) -> NodeProto | None:
        """The node reached by following first inputs back through nodes of these types."""
        for op_type in op_types:
            node = self._writers.get(name)
            if node is None or node.op_type != op_type:
                return None
            name = node.input[0]
        return node


def _drop_idle_masks(graph: GraphProto) -> None:
    """Exported attention adds a mask that hides nothing, and guards against rows wholly hidden.

    Both are boolean, which OpenCV 4 refuses, and both cost time.
    """
    made_by = _Origins(graph)
    constants = {constant.name: constant for constant in graph.initializer}

    def is_all(name: str, value: float) -> bool:
        if expand := made_by(name, "Expand"):
            return is_all(expand.input[0], value)
        if (where := made_by(name, "Where")) and is_all(where.input[0], True):
            return is_all(where.input[1], value)
        return name in constants and bool((numpy_helper.to_array(constants[name]) == value).all())

    unguarded = {}
    for node in graph.node:
        if node.op_type == "Softmax" and (add := made_by(node.input[0], "Add")):
            if made_by(add.input[1], "Where") and is_all(add.input[1], 0):
                node.input[0] = add.input[0]
        elif node.op_type == "Where" and (test := made_by(node.input[0], "IsNaN")):
            softmax = made_by(test.input[0], "Softmax")
            if softmax and node.input[2] == test.input[0] and made_by(softmax.input[0], "MatMul"):
                unguarded[node.output[0]] = node.input[2]
    _rename_inputs(graph, unguarded)


def _transpose_keys_directly(graph: GraphProto) -> None:
    """Exported attention turns its keys by arithmetic on their shape, which OpenCV 4 cannot do."""
    made_by = _Origins(graph)
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in graph.value_info}
    for node in graph.node:
        if node.op_type == "Reshape":
            inner = made_by(node.input[0], "Transpose", "Reshape")
            shape = made_by(node.input[1], "Concat", "Slice", "Shape")
            if (
                inner
                and shape
                and inner.input[0] == shape.input[0]
                and ranks.get(shape.input[0]) == 4
            ):
                turn = helper.make_node("Transpose", shape.input, node.output, perm=[0, 1, 3, 2])
                node.CopyFrom(turn)


def _broadcast_class_tokens(graph: GraphProto) -> None:
    """OpenCV 4 cannot expand a token to a free batch size. Add it to zeros instead."""
    made_by = _Origins(graph)
    tokens = {constant.name for constant in graph.initializer if constant.dims[:-1] == [1, 1]}
    for place in reversed(range(len(graph.node))):
        node = graph.node[place]
        if node.op_type != "Concat" or len(node.input) != 2 or node.attribute[0].i != 1:
            continue
        if (expand := made_by(node.input[0], "Expand")) and expand.input[0] in tokens:
            parts = "start", "one", "zero", "first", "zeros", "token"
            start, one, zero, first, zeros, token = (f"{node.output[0]}_{part}" for part in parts)
            values = np.array([0], np.int64), np.array([1], np.int64), np.array(0, np.float32)
            graph.initializer.extend(map(numpy_helper.from_array, values, (start, one, zero)))
            steps = [
                helper.make_node("Slice", [node.input[1], start, one, one], [first]),
                helper.make_node("Mul", [first, zero], [zeros]),
                helper.make_node("Add", [zeros, expand.input[0]], [token]),
            ]
            node.input[0] = token
            for step in reversed(steps):
                graph.node.insert(place, step)


def _fold_transposed_matrices(graph: GraphProto) -> None:
    """The exporter does so only for a layer that runs once, and not for one that sees each view."""
    matrices = {
        constant.name: constant for constant in graph.initializer if len(constant.dims) == 2
    }
    for place in reversed(range(len(graph.node))):
        node = graph.node[place]
        if node.op_type == "Transpose" and node.input[0] in matrices:
            order = node.attribute[0].ints if node.attribute else None
            turned = numpy_helper.to_array(matrices[node.input[0]]).transpose(order)
            graph.initializer.append(numpy_helper.from_array(turned, node.output[0]))
            del graph.node[place]


def _share_equal_constants(graph: GraphProto) -> None:
    """A backbone that runs once for each view is then stored once."""
    first: dict[object, str] = {}
    names = {}
    for constant in graph.initializer:
        if content := constant.raw_data:
            key = constant.data_type, tuple(constant.dims), hashlib.sha256(content).digest()
            names[constant.name] = first.setdefault(key, constant.name)
    _rename_inputs(graph, names)


def _rename_inputs(graph: GraphProto, names: dict[str, str]) -> None:
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]


def drop_unused(graph: GraphProto) -> None:
    """Whatever the outputs do not need."""
    if any(attribute.HasField("g") for node in graph.node for attribute in node.attribute):
        return  # A branch or a loop reads values that its node does not list.
    needed = {output.name for output in graph.output}
    for place in reversed(range(len(graph.node))):
        if needed.intersection(graph.node[place].output):
            needed.update(graph.node[place].input)
        else:
            del graph.node[place]
    for values in (graph.initializer, graph.value_info):
        for place in reversed(range(len(values))):
            if values[place].name not in needed:
                del values[place]
