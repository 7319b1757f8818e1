"""What is measured while a fit's data is at hand: for `check`, `explain` and the report."""

from dataclasses import replace

from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.data.splits import split_part
from unconfound.inspection.answers import Answers
from unconfound.inspection.check.reference import Reference, own_embedder
from unconfound.inspection.evaluation import evaluation_of
from unconfound.inspection.gallery import Gallery
from unconfound.inspection.saliency import with_heat_maps
from unconfound.model.decision import Decision
from unconfound.pipeline.fit import Fitted
from unconfound.report.fit import Evidence
from unconfound.report.pictures import optional


def add_reference(fitted: Fitted) -> None:
    """Give the model its reference, and a gallery if one was asked for."""
    model, training = fitted.model, split_part(fitted.examples, "train")
    assert training is not None
    answers, plain = None, model.unadapted
    if (held_out := fitted.validation_probabilities) is not None:
        answers = Answers.joined(model.task, [held_out], model.decision)
    reference = Reference.of(plain, own_embedder(plain), training, fitted.validation, answers)
    cues = fitted.audit.cues if fitted.audit else []
    harmless = [cue.name for cue in cues if cue.scored and not cue.flagged]
    harmless += model.record.recipe.ignore
    model.reference = replace(reference, harmless=tuple(harmless)).to_arrays()
    if (count := model.record.settings["gallery"]) and isinstance(training.inputs, Images):
        Gallery.of(model, training, count).keep_in(model)


def gather_evidence(fitted: Fitted) -> Evidence:
    model, validation = fitted.model, None
    left_out: list[str] = []
    add_reference(fitted)
    if fitted.validation is not None and fitted.validation_probabilities is not None:
        held_out, answers = fitted.validation, [fitted.validation_probabilities]
        if _groups_are_subjects(fitted.examples):  # The report would list their identifiers.
            held_out = replace(held_out, groups=None)
        validation = evaluation_of(model.task, held_out, answers, Decision())
        if model.gallery:  # Without one, the report shows no image.
            with optional("heat maps", left_out):
                validation = with_heat_maps(validation, model.unadapted)
    return Evidence(fitted.examples, fitted.audit, validation, left_out)


def _groups_are_subjects(examples: Examples) -> bool:
    groups, subjects = examples.groups, examples.subjects
    if groups is None or subjects is None:
        return False
    return len(set(zip(groups, subjects, strict=True))) == len(set(groups))
