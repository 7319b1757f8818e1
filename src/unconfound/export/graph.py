"""A model as one ONNX graph, checked against the model in ONNX Runtime."""

import numpy as np
import onnx_ir as ir
import torch

from unconfound.backbones.graphs import (
    MAX_BYTES,
    TOLERANCE,
    fold_transposes,
    for_each_row,
    from_bytes,
    join,
    takes_one_row,
    to_bytes,
)
from unconfound.backbones.sessions import NotConvertible, open_session
from unconfound.backbones.towers import IMAGES, StoredBackbone, sample_photos
from unconfound.data.images import Inputs
from unconfound.data.sources import ArrayImages
from unconfound.export.head import describe, example_inputs, head_graph, towers_of
from unconfound.export.runtime import GraphRunner
from unconfound.model.model import Model


def whole_graph(model: Model) -> ir.Model:
    """The towers and the head of a model that is on the CPU. Raises `NotConvertible`."""
    spec, towers, rule = model.frontend.preprocessing, towers_of(model), model.familiarity
    parts = [
        tower.convert()
        if isinstance(tower, StoredBackbone)
        else from_bytes(tower.graph(model.frontend.extractor.precision_of(tower)))
        for tower in towers
    ]
    # Format 2's rule holds the features of training images, which no export may.
    parts.append(head_graph(model, with_flag=rule is not None and not rule.holds_rows))
    fixed = {name: row for tower in towers for name, row in tower.defaults.items()}
    graph = join(parts, fixed, "embeddings" if spec.kind == "embeddings" else IMAGES)
    fold_transposes(graph)
    return graph


def as_file(graph: ir.Model, model: Model, precision: str) -> bytes:
    """For batches of any size, and with the model's metadata. `graph` is used up."""
    if sum(value.const_value.nbytes for value in graph.graph.initializers.values()) > MAX_BYTES:
        raise NotConvertible("its backbones take more than the 2 GB that one ONNX file holds")
    graph = for_each_row(graph) if takes_one_row(graph) else graph
    describe(graph, model)
    if precision == "int8":
        graph.metadata_props["precision"] = precision
    return to_bytes(graph)


def checked_difference(content: bytes, model: Model) -> float:
    """The largest between the file's answers and the model's, relative to the larger of 1 and them.

    Rounding can put a patch on either side of the object's threshold, and both answers are sound.
    So one probe may differ, whereas a fault in the graph shows in several.
    """
    probes = _probes(model)
    exact = model.probabilities(probes)
    found = GraphRunner(open_session(content), "The graph").probabilities(probes)
    gaps = np.sort(np.abs(found - exact).max(1)) / max(1, np.abs(exact).max())
    if not gaps[-2] <= TOLERANCE:
        raise NotConvertible(
            f"the ONNX graph's outputs differ from the model's by {gaps[-1]:.2g}, which is more "
            f"than {TOLERANCE:g}"
        )
    return float(gaps[-1])


def _probes(model: Model) -> Inputs:
    if model.frontend.preprocessing.kind == "embeddings":
        return example_inputs(model)["embeddings"].numpy()
    photos = sample_photos(model.image_size)
    noise = torch.randint(256, photos.shape, generator=torch.Generator().manual_seed(0)).byte()
    return ArrayImages(torch.cat([photos, noise]).permute(0, 2, 3, 1).numpy())
