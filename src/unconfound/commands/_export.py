"""`unconfound export`"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from unconfound.backbones.sessions import NotConvertible
from unconfound.commands.models import PathLike, open_model
from unconfound.console import note, printable
from unconfound.data.checking import readable
from unconfound.data.images import Images, decoded_with, take
from unconfound.data.reading import read_unlabelled
from unconfound.errors import UnconfoundError, unknown_name
from unconfound.export.graph import as_file, checked_difference, whole_graph
from unconfound.export.int8 import FEWEST_IMAGES, MOST_IMAGES, Int8Trial, export_int8
from unconfound.model.model import Model
from unconfound.outputs import OutputFile
from unconfound.targets import Target

_PRECISIONS = ("auto", "float32", "int8")


@dataclass(frozen=True)
class Exported:
    path: Path
    size: int  # in bytes
    task: Target
    input_name: str
    input_shape: tuple[int, ...]  # of one example
    difference: float  # the largest between the file's probabilities and the model's
    int8: Int8Trial | None = None

    @property
    def classes(self) -> list[str]:
        return list(self.task.names)

    def text(self) -> str:
        shape = " x ".join(map(str, ("N", *self.input_shape)))
        values = ", RGB from 0 to 1" if self.input_name == "images" else ""
        order = "in the order of the metadata's 'classes'"
        order = ", ".join(self.task.columns) if self.task.name == "number" else order
        return (
            f"Wrote {printable(self.path)} ({self.size / 1e6:.2f} MB).\n"
            f"Input '{self.input_name}': float32, {shape}{values}.\n"
            f"Output '{self.task.output_name}': N x {len(self.task.columns)}, {order}.\n"
            f"In ONNX Runtime it differs from the model by at most {self.difference:.1e}."
        ) + self._against_float32()

    def _against_float32(self) -> str:
        if (trial := self.int8) is None:
            return ""
        same = trial.images - trial.changed
        return (
            f"\nSize: {self.size / 1e6:.2f} MB in int8, "
            f"{trial.float32_size / 1e6:.2f} MB in float32."
            f"\nSpeed here: {1e3 * trial.int8_seconds:.2f} ms an image in int8, "
            f"{1e3 * trial.float32_seconds:.2f} ms in float32."
            f"\nAgreement: the same answer for {same} of {trial.images} images "
            f"({same / trial.images:.1%})."
        )


def export(
    model: PathLike,
    out: PathLike,
    *,
    precision: str = "auto",
    images: Any = None,
    overwrite: bool = False,
    backbone: str | nn.Module | None = None,
) -> Exported:
    """Write a model as one ONNX file, once ONNX Runtime has given the same answers with it.

    The file has the model's own precision. If that is float32, int8 is tried on `images`.
    """
    if precision not in _PRECISIONS:
        raise unknown_name("precision", str(precision), _PRECISIONS)
    if images is not None and precision != "int8":
        raise UnconfoundError("--images is for trying int8. Add --precision int8, or leave it out.")
    out = Path(out).expanduser()
    file = OutputFile.checked(out, overwrite)
    loaded = open_model(model, "cpu", backbone)
    spec, for_trial, trial = loaded.frontend.preprocessing, None, None
    if precision == "float32" and spec.precision == "int8":
        note("The model was trained and validated in int8, so this file's answers will differ.")
        loaded = replace(loaded, frontend=loaded.frontend.at("float32"))
    elif precision == "int8" and (spec.precision == "float32" or spec.tuned):
        for_trial = _some_images(loaded, images, "int8", FEWEST_IMAGES, MOST_IMAGES)
    try:
        content = as_file(whole_graph(loaded), loaded, loaded.frontend.preprocessing.precision)
        difference = checked_difference(content, loaded)
    except NotConvertible as error:
        raise UnconfoundError(
            f"Cannot export this model, as {error}. Nothing was written. Predict with the "
            "model's folder, or fit it with another method or backbone."
        ) from error
    if for_trial is not None:
        content, trial = export_int8(loaded, content, for_trial)
        difference = trial.difference
    file.write(content, protected=True)
    name, shape = ("images", (3, *spec.size)) if spec.size else ("embeddings", spec.x_shape)
    return Exported(out, len(content), loaded.task, name, shape, difference, trial)


def _some_images(model: Model, given: Any, what: str, fewest: int, most: int) -> Images:
    """A sample of the readable ones, in random order."""
    if model.frontend.preprocessing.kind == "embeddings":
        raise UnconfoundError(f"A model on embeddings has no backbone to shrink. Leave out {what}.")
    if given is not None:
        found = decoded_with(read_unlabelled(given), model.decoding)
        found = take(found, np.random.default_rng(0).permutation(len(found))[:most])
        found = readable(found, skip_bad=True)
        if isinstance(found, Images) and len(found) >= fewest:
            return found
    raise UnconfoundError(
        f"{what} needs at least {fewest} real images, such as those that the model was trained "
        "on. Name a folder or a list of them with --images."
    )
