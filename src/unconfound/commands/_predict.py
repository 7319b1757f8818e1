"""`unconfound predict`"""

import csv
import io
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from unconfound.commands.engine import open_engine
from unconfound.commands.models import PathLike
from unconfound.console import printable, warn
from unconfound.data.cells import spreadsheet_safe
from unconfound.data.checking import BadFile, find_bad
from unconfound.data.images import Images
from unconfound.data.reading import read_unlabelled
from unconfound.errors import UnconfoundError
from unconfound.model.predictor import Predictor

if TYPE_CHECKING:
    from unconfound.export.runtime import GraphRunner
    from unconfound.model import Model

Cell = str | float | bool | None
_FLAGS = {True: "true", False: "false", None: "unknown"}


@dataclass(frozen=True)
class Detail:
    second_label: str
    margin: float  # the first choice's probability minus the second's
    unfamiliar: bool | None  # None if the model has no rule for it


@dataclass(frozen=True)
class Predictions:
    """`labels`, `confidences` and `details` are the columns of a model of classes."""

    classes: list[str]
    paths: list[str]
    answers: dict[str, list[Any]]  # the columns between the path and the probabilities
    probabilities: np.ndarray | None  # paths x classes, if they were asked for
    unreadable: list[BadFile]

    @property
    def labels(self) -> list[str | None]:
        """None where the model leaves the image to a person."""
        return self.answers["label"]

    @property
    def confidences(self) -> list[float]:
        return self.answers["confidence"]

    @property
    def details(self) -> list[Detail] | None:
        if "margin" not in self.answers:
            return None
        return list(map(Detail, *(self.answers[field.name] for field in fields(Detail))))

    def columns(self) -> dict[str, list[Any]]:
        """The values under each heading, as both the CSV and the server give them."""
        table = {"path": self.paths, **self.answers}
        if self.probabilities is not None:
            table |= zip(
                map("p({})".format, self.classes), self.probabilities.T.tolist(), strict=True
            )
        return table

    def to_csv(self, for_terminal: bool = False) -> str:
        """Names that a spreadsheet would run as formulas get a leading apostrophe."""

        def cell(heading: str, value: Cell) -> str:
            if heading == "unfamiliar":
                return _FLAGS[None if value is None else bool(value)]
            if isinstance(value, float):
                return f"{value:.7g}" if heading in ("value", "low", "high") else f"{value:.6f}"
            name = str(value or "")
            return spreadsheet_safe(printable(name) if for_terminal else name)

        text, table = io.StringIO(), self.columns()
        # With these line ends, the writer would leave a carriage return in a name unquoted.
        has_return = any("\r" in name for name in (*self.classes, *self.paths))
        writer = csv.writer(
            text, lineterminator="\n", quoting=csv.QUOTE_ALL if has_return else csv.QUOTE_MINIMAL
        )
        writer.writerow(cell("", heading) for heading in table)
        writer.writerows(map(cell, table, row) for row in zip(*table.values(), strict=True))
        return text.getvalue()


def predict(
    model: PathLike,
    paths: Any,
    *,
    probabilities: bool = False,
    details: bool = False,
    device: str = "auto",
    backbone: str | None = None,
) -> Predictions:
    """Label image files, folders or lists. Unreadable files are set aside, not fatal.

    `model` is a folder that `fit` wrote, or a file that `export` wrote.
    """
    images = read_unlabelled(paths)
    if not isinstance(images, Images):
        raise UnconfoundError("predict reads images. For embeddings, use Classifier.predict.")
    predictor = open_engine(model, len(images), device, backbone)
    if details and not predictor.flags_unfamiliar:
        warn(
            "This model cannot tell which images are unfamiliar, so that column says 'unknown'. "
            "Models of format 1, and files that were exported from format 2, have no rule for it. "
            "Fit it again, or use 'unconfound check' with --reference."
        )
    if probabilities and predictor.task.name == "number":
        raise UnconfoundError("This model predicts a number. Leave out --probabilities.")
    images = images.decoded_with(predictor.decoding)
    unreadable = find_bad(images)
    images = images.subset(np.delete(np.arange(len(images)), [bad.index for bad in unreadable]))
    return replace(answer(predictor, images, probabilities, details), unreadable=unreadable)


def answer(
    predictor: "GraphRunner | Model", images: Images, probabilities: bool, details: bool
) -> Predictions:
    """The predictions for images that are known to be readable."""
    probabilities = probabilities and predictor.task.name != "number"
    kept = [np.empty((0, len(predictor.task.columns)), dtype=np.float32)]
    columns = _columns(predictor, kept[0], details)
    for piece, unfamiliar in predictor.answers_in_pieces(images):
        for heading, cells in _columns(predictor, piece, details, unfamiliar).items():
            columns[heading] += cells
        if probabilities:
            kept.append(piece)
    names = [images.name(index) for index in range(len(images))]
    table = np.concatenate(kept) if probabilities else None
    return Predictions(predictor.classes, names, columns, table, [])


def _columns(
    predictor: Predictor, answers: np.ndarray, details: bool, unfamiliar: np.ndarray | None = None
) -> dict[str, list[Any]]:
    """`predict`'s columns for these rows of `predictor.probabilities`."""
    task, classes = predictor.task, predictor.classes
    columns: dict[str, list[Any]]
    if task.name == "number":
        columns = dict(zip(task.columns, answers.T.tolist(), strict=True))
    elif task.name == "labels":
        columns = {"labels": task.words(answers)}
    else:
        chosen, confidence, _ = predictor.decision.decide(answers, classes)
        labels = predictor.decision.labels(answers, classes)
        columns = {"label": labels, "confidence": confidence.tolist()}
        if details:
            others = np.where(np.arange(len(classes)) == chosen[:, None], -1, answers)
            columns["second_label"] = [classes[number] for number in others.argmax(1)]
            columns["margin"] = (confidence - others.max(1)).tolist()
    if details:
        columns["unfamiliar"] = [None] * len(answers) if unfamiliar is None else unfamiliar.tolist()
    return columns
