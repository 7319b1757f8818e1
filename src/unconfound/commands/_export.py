"""`unconfound export`"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from unconfound._version import __version__
from unconfound.backbones.sessions import NotConvertible
from unconfound.commands.models import PathLike, open_model
from unconfound.console import note, printable
from unconfound.data.checking import readable
from unconfound.data.clusters import copy_numbers
from unconfound.data.images import Images, decoded_with, take
from unconfound.data.reading import read_unlabelled
from unconfound.errors import UnconfoundError, unknown_name
from unconfound.export.graph import as_file, checked_difference, whole_graph
from unconfound.export.int8 import FEWEST_IMAGES, MOST_IMAGES, Int8Trial, export_int8
from unconfound.export.small import SmallTrial, export_small
from unconfound.export.trial import check_varied
from unconfound.model.model import Model
from unconfound.outputs import OutputFile
from unconfound.pipeline.checkpoints import checkpoints
from unconfound.pipeline.distillation import Changes, StudentSettings, distilled, untying_weights
from unconfound.settings import check_names, resolve
from unconfound.targets import Target

_PRECISIONS = ("auto", "float32", "int8")
_FEWEST_TO_DISTIL, _MOST_TO_DISTIL = 60, 5000
_HELD_BACK, _HELD_BACK_RANGE = 0.15, (20, 200)


@dataclass(frozen=True)
class Exported:
    path: Path
    size: int  # in bytes
    task: Target
    input_name: str
    input_shape: tuple[int, ...]  # of one example
    difference: float  # the largest between the file's probabilities and the model's
    int8: Int8Trial | None = None
    small: SmallTrial | None = None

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
        ) + (self._against_teacher() or self._against_model())

    def _against_teacher(self) -> str:
        if (trial := self.small) is None:
            return ""
        text = (
            f"Speed here: {1e3 * trial.seconds:.1f} ms an image.\n"
            f"Agreement with the model: {trial.agreement:.1%} of {trial.images} held-back images"
        ) + (
            f", and {trial.agreement_when_changed:.1%} of their copies with random changes of "
            f"{', '.join(trial.changes)}."
            if trial.changes
            else ". The model's own answers bear no change, so none was learnt or tried."
        )
        if trial.ties:
            text += f"\nThe model was adjusted for {printable(', '.join(trial.ties))}. "
            if trial.agreement_untied is not None:
                text += f"With that tie weighted away, they agree on {trial.agreement_untied:.1%}. "
            text += (
                "Images that share the tie say little of others, so evaluate the file on some "
                "without it."
            )
        return text + (
            "\nThis says nothing of sites or styles that --images lacks. There the small network "
            "can be far worse than the model, so give it their images too."
        )

    def _against_model(self) -> str:
        exact = f"In ONNX Runtime it differs from the model by at most {self.difference:.1e}."
        if (trial := self.int8) is None:
            return exact
        same = trial.images - trial.changed
        return exact + (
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
    small: bool = False,
    student: str | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    device: str = "auto",
    overwrite: bool = False,
    backbone: str | nn.Module | None = None,
) -> Exported:
    """Write a model as one ONNX file, once ONNX Runtime has given the same answers with it.

    The file has the model's own precision. If that is float32, int8 is tried on `images`.
    With `small`, the model is distilled on them into the backbone `student`, in int8.
    """
    if precision not in _PRECISIONS:
        raise unknown_name("precision", str(precision), _PRECISIONS)
    if images is not None and precision != "int8" and not small:
        raise UnconfoundError("--images goes with --small or --precision int8. Add one of them.")
    if (student or settings or resume) and not small:
        raise UnconfoundError("--student, --set and --resume go with --small. Add that.")
    if small and precision == "float32":
        raise UnconfoundError("A small export is always in int8. Leave out --precision.")
    check_names(settings or {}, [StudentSettings])
    out = Path(out).expanduser()
    file = OutputFile.checked(out, overwrite)
    loaded = open_model(model, "cpu", backbone)
    if small and loaded.is_small:
        note("This model has no pretrained backbone, so it is smaller than any student would be.")
    elif small:
        own = resolve(StudentSettings, "finetune", settings or {})
        teacher = open_model(model, device, backbone)
        return _export_small(teacher, file, images, student, own, resume, overwrite)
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


def _export_small(
    teacher: Model,
    file: OutputFile,
    given: Any,
    student: str | None,
    settings: StudentSettings,
    resume: bool,
    overwrite: bool,
) -> Exported:
    images = _some_images(teacher, given, "--small", _FEWEST_TO_DISTIL, _MOST_TO_DISTIL)
    logits = torch.from_numpy(np.concatenate(list(teacher.apply(teacher.logits, images))))
    answers = teacher.task.answers(logits).numpy()
    check_varied(teacher, answers)
    # Copies stay on one side, or the agreement would flatter.
    copies = copy_numbers([images])
    count = np.clip(round(_HELD_BACK * len(images)), *_HELD_BACK_RANGE)
    is_held = np.isin(copies, copies[:count])
    if is_held.mean() > 0.5:
        raise UnconfoundError(
            "Most of these images are copies of a few. Give --images that differ."
        )
    held, rest = (torch.from_numpy(np.flatnonzero(mask)) for mask in (is_held, ~is_held))
    job = {
        "images": images.fingerprint(),
        "model": hashlib.sha256(answers.round(3).tobytes()).hexdigest(),
        "student": student,
        "settings": vars(settings),
        "version": __version__,
    }
    if teacher.decision.aims.needs_labels or teacher.task.name == "number":
        note(
            "The file keeps the model's thresholds or intervals. Evaluate it to see that they hold."
        )
    with checkpoints(file.path, job, resume, overwrite) as folder:
        changes, learnt = Changes.borne_by(teacher, images, logits), images.subset(rest.numpy())
        weights = untying_weights(teacher, images, logits, copies)
        of_rest, of_held = (
            (None, None) if weights is None else (weights[rest], weights[held].numpy())
        )
        taught = learnt, logits[rest], changes.of_rows(rest), of_rest
        small = distilled(teacher, *taught, student, settings, folder / "student.safetensors")
        tried = images.subset(held.numpy()), changes.copies(teacher, images, held)
        names = (*teacher.record.recipe.ignore, *changes.names)
        try:
            content, trial = export_small(
                teacher, small, learnt, *tried, tuple(dict.fromkeys(names)), of_held
            )
        except UnconfoundError:
            (folder / "student.safetensors").unlink()  # Resuming would only fail again.
            raise
        file.write(content, protected=True)
    shape = (3, *small.image_size)
    return Exported(
        file.path, len(content), teacher.task, "images", shape, trial.difference, small=trial
    )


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
