"""`unconfound predict`"""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from unconfound.commands.engine import Answerer, open_answerer
from unconfound.commands.models import PathLike
from unconfound.console import printable, warn
from unconfound.data.cells import spreadsheet_safe
from unconfound.data.checking import BadFile, find_bad
from unconfound.data.images import Images
from unconfound.data.reading import read_unlabelled
from unconfound.errors import UnconfoundError

Cell = str | float | bool | None


@dataclass(frozen=True)
class Detail:
    second_label: str
    margin: float  # the first choice's probability minus the second's
    unfamiliar: bool | None  # None if the model has no rule for it


@dataclass(frozen=True)
class Predictions:
    classes: list[str]
    paths: list[str]
    labels: list[str | None]  # None where the model leaves the image to a person
    confidences: list[float]
    probabilities: np.ndarray | None  # paths x classes, if they were asked for
    unreadable: list[BadFile]
    details: list[Detail] | None = None  # one for each path, if they were asked for

    def columns(self) -> dict[str, Sequence[Cell]]:
        """The values under each heading, as both the CSV and the server give them."""
        columns: dict[str, Sequence[Cell]] = {
            "path": self.paths,
            "label": self.labels,
            "confidence": self.confidences,
        }
        if self.details is not None:
            for name in (field.name for field in fields(Detail)):
                columns[name] = [getattr(detail, name) for detail in self.details]
        if self.probabilities is not None:
            for name, values in zip(self.classes, self.probabilities.T, strict=True):
                columns[f"p({name})"] = values.tolist()
        return columns

    def to_csv(self, for_terminal: bool = False) -> str:
        """Names that a spreadsheet would run as formulas get a leading apostrophe."""

        def cell(heading: str, value: Cell) -> str:
            if heading == "unfamiliar":
                return "unknown" if value is None else str(value).lower()
            if isinstance(value, float):
                return f"{value:.6f}"
            name = str(value or "")
            return spreadsheet_safe(printable(name) if for_terminal else name)

        text, columns = io.StringIO(), self.columns()
        # With these line ends, the writer would leave a carriage return in a name unquoted.
        has_return = any("\r" in name for name in (*self.classes, *self.paths))
        table = csv.writer(
            text, lineterminator="\n", quoting=csv.QUOTE_ALL if has_return else csv.QUOTE_MINIMAL
        )
        table.writerow(cell("", heading) for heading in columns)
        table.writerows(map(cell, columns, row) for row in zip(*columns.values(), strict=True))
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
    answerer = open_answerer(model, len(images), details, device, backbone)
    if details and answerer.familiarity is None:
        warn(
            "This model cannot tell which images are unfamiliar, so that column says 'unknown'. "
            "Exported files and models of format 1 have no rule for it. Name the folder of a new "
            "fit, or use 'unconfound check' with --reference."
        )
    images = images.decoded_with(answerer.predictor.decoding)
    unreadable = find_bad(images)
    images = images.subset(np.delete(np.arange(len(images)), [bad.index for bad in unreadable]))
    return replace(answer(answerer, images, probabilities, details), unreadable=unreadable)


def answer(answerer: Answerer, images: Images, probabilities: bool, details: bool) -> Predictions:
    """The predictions for images that are known to be readable."""
    classes, decision = answerer.predictor.classes, answerer.predictor.decision
    labels, confidences, found = [], [], []
    kept = [np.empty((0, len(classes)), dtype=np.float32)]
    for piece, unfamiliar in answerer.answers(images):
        chosen, confidence, _ = decision.decide(piece, classes)
        labels += decision.labels(piece, classes)
        confidences += confidence.tolist()
        if probabilities:
            kept.append(piece)
        if details:
            found += _details(classes, piece, chosen, unfamiliar)
    names = [images.name(index) for index in range(len(images))]
    table = np.concatenate(kept) if probabilities else None
    return Predictions(classes, names, labels, confidences, table, [], found if details else None)


def _details(
    classes: list[str], piece: np.ndarray, chosen: np.ndarray, unfamiliar: np.ndarray | None
) -> list[Detail]:
    others = np.where(np.arange(len(classes)) == chosen[:, None], -1, piece)
    ranked = np.stack([chosen, others.argmax(1)], axis=1)
    first, second = np.take_along_axis(piece, ranked, axis=1).T
    names = [classes[number] for number in ranked[:, 1]]
    flags = [None] * len(piece) if unfamiliar is None else unfamiliar.tolist()
    return list(map(Detail, names, (first - second).tolist(), flags))
