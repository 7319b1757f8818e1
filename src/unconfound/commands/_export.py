"""`unconfound export`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from unconfound.commands.models import PathLike, open_model
from unconfound.console import note, printable
from unconfound.data.checking import readable
from unconfound.data.images import Images, Inputs, decoded_with, take
from unconfound.data.reading import read_unlabelled
from unconfound.data.sources import ArrayImages, FileImages
from unconfound.errors import UnconfoundError, unknown_name
from unconfound.export.graph import export_graph
from unconfound.export.int8_export import FEWEST_IMAGES, MOST_IMAGES, Int8Trial, export_int8
from unconfound.model.model import Model
from unconfound.outputs import OutputFile

_PRECISIONS = ("float32", "int8")


@dataclass(frozen=True)
class Exported:
    path: Path
    size: int  # in bytes
    classes: list[str]
    input_name: str
    input_shape: tuple[int, ...]  # of one example
    difference: float  # the largest between the file's probabilities and the model's
    int8: Int8Trial | None = None

    def text(self) -> str:
        shape = " x ".join(map(str, ("N", *self.input_shape)))
        values = ", RGB from 0 to 1" if self.input_name == "images" else ""
        return (
            f"Wrote {printable(self.path)} ({self.size / 1e6:.2f} MB).\n"
            f"Input '{self.input_name}': float32, {shape}{values}.\n"
            f"Output 'probabilities': N x {len(self.classes)}, "
            "in the order of the metadata's 'classes'.\n"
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
            f"\nAgreement: the same label for {same} of {trial.images} images "
            f"({same / trial.images:.1%})."
        )


def export(
    model: PathLike,
    out: PathLike,
    *,
    precision: str = "float32",
    images: Any = None,
    overwrite: bool = False,
    backbone: str | nn.Module | None = None,
) -> Exported:
    """Write a model as one ONNX file, once ONNX Runtime has given the same answers with it.

    With `precision="int8"`, that is tried on `images`, or else on the model's own thumbnails.
    """
    if precision not in _PRECISIONS:
        raise unknown_name("precision", str(precision), _PRECISIONS)
    if images is not None and precision != "int8":
        raise UnconfoundError("--images is for trying int8. Add --precision int8, or leave it out.")
    out = Path(out).expanduser()
    file = OutputFile.checked(out, overwrite)
    loaded = open_model(model, "cpu", backbone)
    for_trial = _images_for_trial(loaded, images) if precision == "int8" else None
    note("Converting the model to ONNX, then checking it in ONNX Runtime.")
    graph = export_graph(loaded)
    content, difference, trial = graph.content, graph.difference, None
    if for_trial is not None:
        content, trial = export_int8(content, for_trial)
        difference = trial.difference
    file.write(content, protected=True)
    return Exported(
        out, len(content), loaded.classes, graph.input_name, graph.input_shape, difference, trial
    )


def _images_for_trial(model: Model, given: Any) -> Images:
    if model.frontend.preprocessing.kind == "embeddings":
        raise UnconfoundError("A model on embeddings has no backbone to shrink. Leave out int8.")
    found: Inputs = FileImages([])
    if given is not None:
        found = decoded_with(read_unlabelled(given), model.decoding)
        found = take(found, np.random.default_rng(0).permutation(len(found))[:MOST_IMAGES])
        found = readable(found, skip_bad=True)
    elif "thumbnails" in model.gallery:
        found = ArrayImages(model.gallery["thumbnails"][:MOST_IMAGES].permute(0, 2, 3, 1))
    if not isinstance(found, Images) or len(found) < FEWEST_IMAGES:
        raise UnconfoundError(
            f"int8 must be tried on at least {FEWEST_IMAGES} real images. Name a folder or a "
            "list of them with --images."
        )
    if given is None:
        note(
            "int8 will be tried on the model's thumbnails of training images, of at most 64 "
            "pixels. For a stricter trial, name new images with --images."
        )
    return found
