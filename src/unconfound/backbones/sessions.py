"""Opening a graph in ONNX Runtime. This module imports no torch."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession, OrtValue, SessionOptions

Arrays = Mapping[str, np.ndarray]

_FATAL_ERRORS_ONLY = 4


class NotConvertible(Exception):
    """A network has no faithful graph. The message says why."""


def open_session(
    graph: Path | bytes, threads: int | None = None, weights: Arrays | None = None
) -> InferenceSession:
    """On the CPU. `weights` include those that the graph names, but does not hold."""
    options = SessionOptions()
    options.log_severity_level = _FATAL_ERRORS_ONLY
    # Left to itself, the runtime would pin a thread to each core of the host, allowed or not.
    options.intra_op_num_threads = threads or usable_cores()
    # Idle threads would otherwise spin on the cores that decode the next images.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if weights and isinstance(graph, Path):
        graph = graph.read_bytes()
    values = {
        name: OrtValue.ortvalue_from_numpy(np.asarray(array, order="C"))
        for name, array in (weights or {}).items()
        if isinstance(graph, bytes) and place_of(name).encode() in graph
    }
    if values:
        options.add_external_initializers(list(values), list(values.values()))
    session = InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    session.weights = values  # The runtime may go on reading their memory.
    return session


def place_of(weight: str) -> str:
    """What a graph says in place of a weight that it does not hold."""
    return f"({weight})"


def usable_cores() -> int:
    """Like PyTorch's: those that this process may use, unless OMP_NUM_THREADS gives a number."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run(session: InferenceSession, values: Arrays) -> dict[str, np.ndarray]:
    """Its outputs by name, from those of `values` that it reads."""
    names = [output.name for output in session.get_outputs()]
    inputs = {given.name: values[given.name] for given in session.get_inputs()}
    return dict(zip(names, session.run(names, inputs), strict=True))
