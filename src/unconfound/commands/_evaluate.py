"""`unconfound evaluate`"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from torch import nn

from unconfound.commands.models import (
    AnyModel,
    Classes,
    PathLike,
    open_predictor,
    refuse_unknown_labels,
    refuse_unused,
)
from unconfound.data.checking import without_bad
from unconfound.data.examples import Examples
from unconfound.data.hints import Hints
from unconfound.data.images import Images, decoded_with
from unconfound.data.reading import read_labelled
from unconfound.data.splits import evaluation_part
from unconfound.inspection.comparison import Comparison
from unconfound.inspection.evaluation import Evaluation
from unconfound.inspection.mistakes import with_heat_maps
from unconfound.inspection.reliance import cue_reliance, reliance_sample_size
from unconfound.model import Model
from unconfound.model.predictor import Predictor
from unconfound.report import evaluation_report
from unconfound.report.destination import Destination
from unconfound.report.notebook import shown_in_notebooks
from unconfound.report.pictures import optional


def evaluate(
    model: AnyModel,
    data: Any,
    *,
    against: AnyModel | None = None,
    out: PathLike | None = None,
    reliance: bool = True,
    classes: Classes | None = None,
    preprocess: Mapping[str, Any] | None = None,
    skip_bad: bool = False,
    device: str = "auto",
    backbone: str | nn.Module | None = None,
    when_scored: Callable[[Evaluation], None] | None = None,
    layout: str | None = None,
    levels: str | None = None,
    image_folder: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    split_column: str | None = None,
    subject_column: str | None = None,
    encoding: str | None = None,
) -> Evaluation:
    """Score a model on labelled data: a folder, a list, a Dataset or a pair (X, y).

    `when_scored` gets the scores as soon as they are known, before reliance is measured.
    """
    hints = Hints(
        layout=layout,
        levels=levels,
        image_folder=image_folder,
        path_column=path_column,
        label_column=label_column,
        group_column=group_column,
        split_column=split_column,
        subject_column=subject_column,
        encoding=encoding,
    )
    destination = None if out is None else Destination.checked(out, "evaluation")
    refuse_unused([model] if against is None else [model, against], classes, preprocess)
    loaded = open_predictor(model, device, backbone, classes, preprocess)
    other = None if against is None else open_predictor(against, device, None, classes, preprocess)
    given = read_labelled(*(data if isinstance(data, tuple) else [data]), hints=hints)
    examples = evaluation_part(given)
    examples = replace(examples, inputs=decoded_with(examples.inputs, loaded.decoding))
    for one in filter(None, (loaded, other)):
        refuse_unknown_labels(examples.labels, one)
    examples = without_bad(examples, skip_bad)

    result = _scored(loaded, examples)
    if other is not None:
        comparison = Comparison(examples, result.answers, _scored(other, examples).answers)
        result = replace(result, against=comparison)
    if when_scored is not None:
        when_scored(result)
    if reliance and isinstance(examples.inputs, Images):
        result = replace(
            result,
            reliance=cue_reliance(loaded, examples.inputs, result.labels),
            reliance_images=reliance_sample_size(loaded, len(examples)),
        )
    left_out: list[str] = []
    if destination is not None:
        with optional("heat maps", left_out):
            result = with_heat_maps(result, loaded)
        destination.write(evaluation_report(result, left_out), result.to_json())
    return shown_in_notebooks(result, partial(evaluation_report, result, left_out))


def _scored(model: Predictor, examples: Examples) -> Evaluation:
    result = Evaluation.of(model.classes, examples, model.probabilities_in_pieces(examples.inputs))
    if isinstance(model, Model) and model.record.validation:
        return replace(result, validation_accuracy=model.record.validation.accuracy)
    return result
