"""The one way from a PyTorch module to an ONNX graph, and from several graphs to one."""

import io
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from torch import Tensor, nn

from unconfound.backbones.hub import first_line, quietly
from unconfound.backbones.sessions import Arrays, NotConvertible, open_session, place_of, run
from unconfound.errors import UnconfoundError

OPSET = 20
TOLERANCE = 1e-4
MAX_BYTES = 2**31 - 1  # Protocol Buffers' limit for one message.
_IR_VERSION = 9  # the one that came with this opset
_BATCH = "batch"


def convert(
    module: nn.Module,
    examples: Mapping[str, Tensor],
    outputs: Sequence[str],
    any_batch: bool = True,
) -> ir.Model:
    """The graph of `module`, once it has given the module's outputs in ONNX Runtime.

    `examples` has at least two rows for each input. Without `any_batch`, the graph takes one row.
    The module is left in evaluation mode. Its weights become initialisers under their own names,
    and no constant is computed from them, so the same graph serves other weights.
    """
    size = sum(tensor.nbytes for tensor in (*module.parameters(), *module.buffers()))
    if size > MAX_BYTES:
        raise NotConvertible(
            f"its weights take {size / 1e9:.1f} GB, and one ONNX file holds at most 2 GB"
        )
    try:
        first = {name: x[: 2 if any_batch else 1] for name, x in examples.items()}
        model = _trace(module.eval(), first, outputs, any_batch)
        gap = _gap(model, module, examples, any_batch)
    except (MemoryError, UnconfoundError):
        raise
    except Exception as error:  # A plug-in's method or a user's backbone can fail in any way.
        raise NotConvertible(f"converting it failed: {first_line(error)}") from error
    if not gap <= TOLERANCE:
        raise NotConvertible(
            f"the ONNX graph's outputs differ from the model's by {gap:.2g}, which is more than "
            f"{TOLERANCE:g}"
        )
    return model


def _trace(
    module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], any_batch: bool
) -> ir.Model:
    file = io.BytesIO()
    with quietly("torch"), torch.no_grad():
        # The tracing exporter, as torch.export takes ten times as long, and users wait for this.
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: {0: _BATCH} for name in (*inputs, *outputs) if any_batch},
            opset_version=OPSET,
            dynamo=False,
            export_params=False,
            do_constant_folding=False,
        )
        results = module(*inputs.values())
    model = ir.from_proto(onnx.load_from_string(file.getvalue()))
    weights = module.state_dict()
    for value in [value for value in model.graph.inputs if value.name not in inputs]:
        model.graph.inputs.remove(value)
        value.const_value = ir.tensor(weights[value.name].cpu().numpy(), name=value.name)
        model.graph.register_initializer(value)
    for value, result in zip(model.graph.outputs, _as_tuple(results), strict=True):
        value.shape = ir.Shape([_BATCH if any_batch else 1, *result.shape[1:]])
    passes.CommonSubexpressionEliminationPass()(model)
    return model


@torch.no_grad()
def _gap(
    model: ir.Model, module: nn.Module, examples: Mapping[str, Tensor], any_batch: bool
) -> float:
    """The largest relative difference between the two, on rows other than the traced ones."""
    session = open_graph(model)

    def gap(rows: slice) -> float:
        inputs = {name: x[rows] for name, x in examples.items()}
        found = run(session, {name: x.cpu().numpy() for name, x in inputs.items()}).values()
        exact = (x.cpu().numpy() for x in _as_tuple(module(*inputs.values())))
        pairs = zip(found, exact, strict=True)
        return float(np.max([np.abs(a - b).max() / max(1, np.abs(b).max()) for a, b in pairs]))

    if any_batch:
        return float(np.max([gap(slice(1)), gap(slice(1, None))]))
    # Rounding can put a patch on either side of the object's threshold, but hardly in two images.
    second = gap(slice(1, 2))
    return second if second <= TOLERANCE else gap(slice(-1, None))


def _as_tuple(results: Tensor | Sequence[Tensor]) -> Sequence[Tensor]:
    return (results,) if isinstance(results, Tensor) else results


def to_bytes(model: ir.Model) -> bytes:
    return ir.to_proto(model).SerializeToString()


def from_bytes(content: bytes) -> ir.Model:
    return ir.from_proto(onnx.load_from_string(content))


def without_weights(model: ir.Model, names: Collection[str] | None = None) -> bytes:
    """The graph with only the names of these initialisers, or of all, for `open_session`."""
    values = model.graph.initializers
    held = {values[name]: values[name].const_value for name in (values if names is None else names)}
    for value, tensor in held.items():
        value.const_value = ir.ExternalTensor(
            place_of(value.name),
            0,
            tensor.nbytes,
            tensor.dtype,
            shape=tensor.shape,
            name=value.name,
        )
    content = to_bytes(model)
    for value, tensor in held.items():
        value.const_value = tensor
    return content


def open_graph(model: ir.Model) -> Any:
    """A session, without a further copy of the large weights as bytes."""
    large = {n: v for n, v in model.graph.initializers.items() if len(v.const_value.shape) > 1}
    weights = {name: value.const_value.numpy() for name, value in large.items()}
    return open_session(without_weights(model, weights), torch.get_num_threads(), weights)


def takes_one_row(model: ir.Model) -> bool:
    return model.graph.inputs[0].shape[0] == 1


def constant(graph: ir.Graph, array: np.ndarray) -> ir.Value:
    name = f"constant_{len(graph.initializers)}"
    while name in graph.initializers:
        name += "_"
    tensor = ir.tensor(np.asarray(array, order="C"), name=name)
    graph.register_initializer(ir.val(name, tensor.dtype, tensor.shape, const_value=tensor))
    return graph.initializers[name]


def fold_transposes(model: ir.Model) -> None:
    """Store each matrix as it is multiplied. Then no runtime has to turn it."""
    for node in model.graph:
        weight = node.inputs[0] if node.op_type == "Transpose" else None
        if weight is not None and weight.is_initializer() and len(weight.shape) == 2:
            turned = constant(model.graph, weight.const_value.numpy().T)
            node.outputs[0].replace_all_uses_with(turned)
    passes.RemoveUnusedNodesPass()(model)


def join(parts: Sequence[ir.Model], fixed: Arrays, source: str) -> ir.Model:
    """One graph from the input `source` to the last part's outputs. The parts are used up.

    Any other input is an earlier part's output of that name, or else takes its value in `fixed`.
    """
    graph = ir.Graph([], [], nodes=[], opset_imports={"": OPSET}, name="model")
    known = {name: constant(graph, array) for name, array in fixed.items()}
    for part in (model.graph for model in parts):
        inputs, outputs, nodes = list(part.inputs), list(part.outputs), list(part)
        part.inputs.clear()
        part.outputs.clear()
        for value in inputs:
            if value.name == source and source not in known:
                known[source] = value
                graph.inputs.append(value)
            else:
                value.replace_all_uses_with(known[value.name])
        known |= {value.name: value for value in outputs}
        while part.initializers:
            _, value = part.initializers.popitem()
            value.name = f"weight_{len(graph.initializers)}"
            graph.register_initializer(value)
        part.remove(nodes)
        graph.extend(nodes)
    graph.outputs.extend(outputs)
    model = ir.Model(graph, ir_version=_IR_VERSION)
    passes.RemoveUnusedNodesPass()(model)
    # The exporter's names can repeat among the parts, and its notes can name this computer's files.
    passes.ClearMetadataAndDocStringPass()(model)
    for number, node in enumerate(graph):
        node.name = f"{node.op_type}_{number}"
        for value in set(node.outputs) - set(outputs):
            value.name, value.shape = f"{node.name}_{value.index()}", None
    return model


def for_each_row(model: ir.Model) -> ir.Model:
    """A graph for any batch, which gives `model` one row of its input at a time."""
    body = model.graph
    source, *results = (
        ir.val(value.name, value.dtype, ir.Shape([_BATCH, *value.shape[1:]]))
        for value in (*body.inputs, *body.outputs)
    )
    for value in (*body.inputs, *body.outputs):
        value.name, value.shape = f"one_row_of_{value.name}", ir.Shape([1, *value.shape[1:]])
    graph = ir.Graph([source], results, nodes=[], opset_imports={"": OPSET}, name="rows")
    axis = ir.node("Constant", [], {"value_ints": [1]}, outputs=[ir.val("row_axis")])
    rows = ir.node("Unsqueeze", [source, *axis.outputs], outputs=[ir.val("rows")])
    attributes = {"body": body, "num_scan_inputs": 1}
    scan = ir.node(
        "Scan", rows.outputs, attributes, outputs=[ir.val(f"rows_of_{r.name}") for r in results]
    )
    graph.extend([axis, rows, scan])
    for stacked, result in zip(scan.outputs, results, strict=True):
        graph.append(ir.node("Squeeze", [stacked, *axis.outputs], outputs=[result]))
    return ir.Model(graph, ir_version=_IR_VERSION)
