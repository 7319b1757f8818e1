"""Opening the model that a command names."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unconfound.errors import UnconfoundError
from unconfound.model.folder import DESCRIPTION
from unconfound.model.predictor import Predictor

if TYPE_CHECKING:
    from torch import nn

    from unconfound.data.examples import Examples
    from unconfound.data.hints import Hints
    from unconfound.model import Model

PathLike = str | os.PathLike[str]
# A model's folder, an ONNX file, a Hugging Face name or folder, or a function of PIL images.
AnyModel = PathLike | Callable[[list[Any]], Any]
# The names, or text with commas between them, or a file with one on each line.
Classes = Sequence[str] | PathLike

_HUB_NAME = re.compile(r"(\w[\w.-]*)/\w[\w.-]*")


def open_model(model: PathLike, device: str, backbone: "str | nn.Module | None") -> "Model":
    from unconfound.model.storage import load_model
    from unconfound.training.devices import choose_device

    return load_model(Path(model).expanduser(), choose_device(device), backbone)


def open_predictor(
    model: AnyModel,
    device: str,
    backbone: "str | nn.Module | None" = None,
    classes: Classes | None = None,
    preprocess: Mapping[str, Any] | None = None,
) -> Predictor:
    """Our model or anyone's. `classes` and `preprocess` serve one that does not know its own."""
    from unconfound.foreign.classifier import ForeignClassifier, missing_classes
    from unconfound.training.devices import choose_device

    names = None if classes is None else _class_names(classes)
    if callable(model):
        if names is None:
            raise missing_classes("The function")
        return ForeignClassifier("The function", model, names)
    if not isinstance(model, str | os.PathLike):
        raise UnconfoundError(
            f"A {type(model).__name__} is not a model that can be opened. Save it and give its "
            "path, or give a function from images to probabilities, such as its predict_proba."
        )
    path = Path(model).expanduser()
    if is_onnx(path):
        from unconfound.foreign.onnx_file import open_onnx

        return open_onnx(path, names, preprocess or {})
    if _is_hugging_face(path):
        from unconfound.foreign.hugging_face import open_hugging_face

        return open_hugging_face(path.as_posix(), names, choose_device(device))
    return open_model(path, device, backbone)


def refuse_unused(
    models: Sequence[AnyModel], classes: Classes | None, preprocess: Mapping[str, Any] | None
) -> None:
    """A flag that none of the models would read is a mistake."""
    paths = [Path(one).expanduser() for one in models if isinstance(one, str | os.PathLike)]
    if (classes is None and not preprocess) or any(map(_is_foreign_onnx, paths)):
        return
    if preprocess:
        raise UnconfoundError(
            "--preprocess is for someone else's ONNX file: other models prepare their own images. "
            "Leave it out."
        )
    if classes is not None and len(paths) == len(models) and not any(map(_is_hugging_face, paths)):
        raise UnconfoundError(
            "A model that unconfound wrote knows its classes. Leave out --classes."
        )


def refuse_unknown_labels(examples: "Examples", model: Predictor) -> None:
    """Before any image is opened."""
    from unconfound.foreign.classifier import ForeignClassifier

    try:
        model.task.aligned(examples)
    except UnconfoundError as error:
        if not isinstance(model, ForeignClassifier):
            raise
        hint = f"Or give --classes your own name for each output of {model.name}."
        raise UnconfoundError(f"{error} {hint}") from error


def read_for(
    model: Predictor, data: Any, hints: "Hints", skip_bad: bool, partly: bool = False
) -> "Examples":
    """Labelled data as the model names and decodes it. `partly` allows a list with blank labels."""
    from unconfound.data.checking import without_bad
    from unconfound.data.images import decoded_with
    from unconfound.data.reading import read_labelled, read_partly_labelled

    hints = replace(hints, task=model.task.name)
    if partly:
        examples = read_partly_labelled(data, hints)
    else:
        examples = read_labelled(*(data if isinstance(data, tuple) else [data]), hints=hints)
    refuse_unknown_labels(examples, model)
    examples = replace(examples, inputs=decoded_with(examples.inputs, model.decoding))
    return without_bad(model.task.aligned(examples), skip_bad)


def is_onnx(path: Path) -> bool:
    """By its suffix, or because it is a file: all other models are folders."""
    is_bare_file = not path.suffix and path.is_file()
    return is_bare_file or (path.suffix.lower() in (".onnx", ".ort") and not path.is_dir())


def _is_foreign_onnx(path: Path) -> bool:
    from unconfound.export.runtime import is_ours, open_file

    return is_onnx(path) and not is_ours(open_file(path))


def _is_hugging_face(path: Path) -> bool:
    if path.exists():
        return (path / "config.json").is_file() and not (path / DESCRIPTION).exists()
    # models/typo is a mistyped path if the folder models is there.
    name = _HUB_NAME.fullmatch(path.as_posix())
    return name is not None and not Path(name[1]).exists()


def _class_names(classes: Classes) -> list[str]:
    if not isinstance(classes, str | os.PathLike):
        return [str(name) for name in classes]
    file = Path(classes).expanduser()
    if os.path.isfile(file):  # noqa: PTH113 (never raises, however long the text)
        from unconfound.data.tables import decode_text

        text, _ = decode_text(file, file.read_bytes(), None)
        names = text.strip().splitlines()
    elif "," in str(classes):
        names = str(classes).split(",")
    else:
        raise UnconfoundError(
            f"--classes {classes} is neither a file nor names with commas between them."
        )
    if not all(names := [name.strip() for name in names]):
        raise UnconfoundError(f"Class {names.index('') + 1} in --classes has no name. Give it one.")
    return names
