"""`unconfound evaluate`"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from unconfound.commands.models import (
    AnyModel,
    Classes,
    PathLike,
    open_predictor,
    refuse_unknown_labels,
    refuse_unused,
)
from unconfound.data.attributes import attribute_named
from unconfound.data.checking import without_bad
from unconfound.data.examples import Examples
from unconfound.data.hints import Hints
from unconfound.data.images import Images, decoded_with
from unconfound.data.leaks import leak_sentence, leaked_rows, with_copies
from unconfound.data.reading import read_labelled
from unconfound.data.splits import evaluation_part
from unconfound.errors import UnconfoundError
from unconfound.inspection.evaluation import BaseEvaluation, Evaluation, evaluation_of
from unconfound.inspection.evaluation.comparison import Comparison
from unconfound.inspection.reliance import cue_reliance, reliance_sample_size
from unconfound.inspection.saliency import with_heat_maps
from unconfound.inspection.terminal import counted
from unconfound.model import Model
from unconfound.model.decision import check_positive
from unconfound.model.predictor import Predictor
from unconfound.report.destination import Destination
from unconfound.report.evaluation import evaluation_report
from unconfound.report.notebook import shown_in_notebooks
from unconfound.report.pictures import optional
from unconfound.settings import keywords_of
from unconfound.stats.intervals import Estimate


@keywords_of(Hints)
def evaluate(
    model: AnyModel,
    data: Any,
    *,
    against: AnyModel | None = None,
    by: str | Iterable[str] = (),
    positive: str | None = None,
    include_seen: bool = False,
    out: PathLike | None = None,
    overwrite: bool = False,
    reliance: bool = True,
    classes: Classes | None = None,
    preprocess: Mapping[str, Any] | None = None,
    skip_bad: bool = False,
    device: str = "auto",
    backbone: str | nn.Module | None = None,
    when_scored: Callable[[BaseEvaluation], None] | None = None,
    **reading: Any,
) -> BaseEvaluation:
    """Score a model on labelled data: a folder, a list, a Dataset or a pair (X, y).

    `when_scored` gets the scores as soon as they are known, before reliance is measured.
    """
    destination = None if out is None else Destination.checked(out, "evaluation", overwrite)
    refuse_unused([model] if against is None else [model, against], classes, preprocess)
    loaded = open_predictor(model, device, backbone, classes, preprocess)
    other = None if against is None else open_predictor(against, device, None, classes, preprocess)
    hints = Hints(**reading | {"task": reading.get("task") or loaded.task.name})
    given = read_labelled(*(data if isinstance(data, tuple) else [data]), hints=hints)
    given = replace(given, inputs=decoded_with(given.inputs, loaded.decoding))
    examples = evaluation_part(given)
    refuse_unknown_labels(examples, loaded)
    if other is not None:
        try:
            refuse_unknown_labels(examples, other)
        except UnconfoundError as error:
            raise UnconfoundError(f"--against {against}: {error}") from error
    by = [attribute_named(name, examples, "--by") for name in ([by] if isinstance(by, str) else by)]
    positive = loaded.decision.aims.positive if positive is None else str(positive)
    if positive is not None:
        check_positive(positive, loaded.task)
    examples, leaked, notes = _without_leaks(given, loaded.task.aligned(examples), include_seen)
    examples = without_bad(examples, skip_bad)
    unseen, more = _unseen(examples, [loaded] if other is None else [loaded, other], include_seen)
    seen, examples = leaked + len(examples) - len(unseen), unseen

    notes += more + loaded.decision.sentences()
    result = replace(_scored(loaded, examples, positive), by=by, seen=seen, notes=notes)
    if other is not None:
        result = _compared(result, _scored(other, examples, positive))
    if when_scored is not None:
        when_scored(result)
    if reliance and isinstance(examples.inputs, Images):
        strata = loaded.task.strata(loaded.task.encode(examples.labels))
        result = replace(
            result,
            reliance=cue_reliance(loaded, examples.inputs, strata),
            reliance_images=reliance_sample_size(loaded, len(examples)),
        )
    left_out: list[str] = []
    if destination is not None:
        with optional("heat maps", left_out):
            result = with_heat_maps(result, loaded)
        destination.write(evaluation_report(result, left_out), result.to_json())
    return shown_in_notebooks(result, partial(evaluation_report, result, left_out))


def _without_leaks(
    given: Examples, part: Examples, include_seen: bool
) -> tuple[Examples, int, list[str]]:
    """The part without what repeats the given training split, how many those are, and a note."""
    if given.splits is None or "train" not in given.splits or len(part) == len(given):
        return part, 0, []
    split = "test" if "test" in given.splits else "val"
    is_leaked = leaked_rows(with_copies(given))[given.splits == split]
    if not (count := int(is_leaked.sum())):
        return part, 0, []
    if include_seen:
        return part, 0, [f"The scores are flattered: {count:,} repeat a training image or subject."]
    if is_leaked.all():
        raise UnconfoundError(
            f"There is nothing to score: all of the {split} split repeats a training image or "
            "subject. Split the data by subject. --include-seen scores it all the same."
        )
    return part.subset(np.flatnonzero(~is_leaked)), count, [leak_sentence(count, len(part), split)]


def _unseen(
    examples: Examples, models: list[Predictor], include_seen: bool
) -> tuple[Examples, list[str]]:
    """The examples that no model learnt from with their labels, and what to say of the rest."""
    whose = "the model" if len(models) == 1 else "one of the models"
    flags = [one.seen.contains(decoded_with(examples.inputs, one.decoding)) for one in models]
    is_seen, notes = np.any(flags, axis=0), []
    if not all(len(one.seen) for one in models):
        notes.append(
            f"Any images that {whose} was trained on are scored too, as it holds no record of them."
        )
    if not is_seen.any():
        return examples, notes
    learnt = f"{counted(int(is_seen.sum()), 'image')} that {whose} was trained on"
    if include_seen:
        return examples, [f"The scores include {learnt}, which flatters them.", *notes]
    if is_seen.all():
        raise UnconfoundError(
            f"There is nothing to score: the data has only {learnt}. Give other images, or use "
            "'unconfound validate' on these. --include-seen scores them all the same."
        )
    return examples.subset(np.flatnonzero(~is_seen)), [f"Left out {learnt}.", *notes]


def _scored(model: Predictor, examples: Examples, positive: str | None) -> BaseEvaluation:
    pieces = model.probabilities_in_pieces(decoded_with(examples.inputs, model.decoding))
    result = evaluation_of(model.task, model.task.aligned(examples), pieces, model.decision)
    if isinstance(result, Evaluation) and isinstance(model, Model) and model.record.validation:
        result = replace(result, validation_accuracy=model.record.validation.accuracy)
    return replace(result, positive=positive if positive in model.classes else None)


def _compared(result: BaseEvaluation, other: BaseEvaluation) -> BaseEvaluation:
    differences = result.minus(other)
    if not (isinstance(result, Evaluation) and isinstance(other, Evaluation)):
        return replace(result, differences=differences)
    labels = np.array(result.classes)[result.labels]
    comparison = Comparison(result.examples, labels, result.answers, other.answers, result.clusters)
    differences["accuracy"] = Estimate(comparison.overall.value, comparison.overall.interval)
    return replace(result, against=comparison, differences=differences)
