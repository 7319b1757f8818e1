"""The check from start to finish."""

from dataclasses import replace

import numpy as np

from unconfound.data.images import Images, Inputs, take
from unconfound.inspection.check.changes import FEWEST_IMAGES, cue_changes
from unconfound.inspection.check.readings import Answers, Embedder, agreement
from unconfound.inspection.check.reference import Reference
from unconfound.inspection.check.result import Check
from unconfound.inspection.check.rules import RULES, accuracy_range, candidates, worth_labelling
from unconfound.inspection.metrics import Tally, leaned_on
from unconfound.inspection.reliance import Donors, cue_reliance
from unconfound.model.ood import Familiarity
from unconfound.model.predictor import Predictor

_NO_REFERENCE = (
    "The accuracy, the unfamiliar images and what has changed. This model carries no summary of "
    "its training data. Give labelled images that it was not trained on with --reference."
)

_ADAPTED = (
    "The model was adapted to a target. On the images that it adapted to, it is confident whether "
    "it is right or not."
)


def check_inputs(
    model: Predictor,
    inputs: Inputs,
    reference: Reference | None,
    embed: Embedder | None,
    to_label: int,
    reliance: bool = True,
    training: Donors | None = None,
) -> Check:
    """`training` is some labelled images, to take the cues' values from."""
    answers = Answers.of(model.probabilities_in_pieces(inputs))
    rule = reference.familiarity if reference and embed else None
    vectors = embed or model.probabilities_in_pieces
    chosen, unfamiliar = _chosen_and_unfamiliar(inputs, answers, vectors, rule, to_label)
    found = Check(model.classes, inputs, answers, chosen, unfamiliar_rows=unfamiliar)
    if reference is None:
        return replace(found, not_given=[_NO_REFERENCE])
    found = replace(found, known_counts=reference.class_counts)
    if isinstance(inputs, Images):
        found = _with_cue_changes(found, inputs, reference)
        # A model that follows a shortcut stays confident when the shortcut stops working.
        if reliance and len(inputs) >= RULES.fewest_images:
            flips = cue_reliance(model, inputs, answers.predicted, training=training)
            found = replace(found, reliance=flips)
    else:
        found = replace(found, not_given=["Cues and shortcuts. Embeddings have no pixels."])
    found = _with_accuracy(found, model, reference)
    # New images that all share one colour offer no other colour to try.
    untried = [cue.name for cue in found.changed_cues if cue.name in found.reliance]
    if training is None and untried:
        doubt = (
            f"Cues have changed ({', '.join(untried)}), and the model has no gallery to show "
            "whether that changes its answers. Give labelled images with --reference."
        )
        return replace(found, doubts=[*found.doubts, doubt])
    return found


def _chosen_and_unfamiliar(
    inputs: Inputs, answers: Answers, embed: Embedder, rule: Familiarity | None, count: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows worth labelling, and those beyond the rule, furthest first. One pass serves both."""
    wanted = np.sort(candidates(answers.margin, count))
    rows = wanted if rule is None else np.arange(len(inputs))
    is_wanted, kept, measured = np.isin(rows, wanted), [], []
    for piece in embed(take(inputs, rows)):
        here, is_wanted = np.split(is_wanted, [len(piece)])
        kept.append(piece[here])
        if rule is not None:
            measured.append(rule.distances(piece))
    vectors = np.concatenate(kept)
    chosen = worth_labelling(answers.margin, lambda some: vectors[wanted.searchsorted(some)], count)
    if rule is None:
        return chosen, None
    distances = np.concatenate(measured)
    beyond = np.flatnonzero(~(distances <= rule.threshold))
    return chosen, beyond[np.argsort(-distances[beyond], kind="stable")]


def _with_cue_changes(found: Check, images: Images, reference: Reference) -> Check:
    cues = [] if reference.cues is None else cue_changes(reference.cues, images)
    if cues:
        return replace(found, cues=cues)
    why = f"Which cues have changed. That takes {FEWEST_IMAGES} images on each side."
    return replace(found, not_given=[*found.not_given, why])


def _with_accuracy(found: Check, model: Predictor, reference: Reference) -> Check:
    agreeing = None if reference.agreement is None else agreement(model, found.inputs)
    shortcuts = leaned_on(found.reliance, len(found.classes))
    estimate = accuracy_range(
        reference.confidence,
        reference.correct,
        found.answers.confidence,
        unfamiliar=found.unfamiliar or 0.0,
        agreement_drop=None if agreeing is None else (reference.agreement or 0) - agreeing,
        shortcut_flips=max((rate for _, rate in shortcuts), default=0.0),
    )
    labelled = len(reference.correct)
    return replace(
        found,
        estimated_accuracy=estimate,
        known_accuracy=Tally(int(reference.correct.sum()), labelled) if labelled else None,
        doubts=_doubts(found, labelled, shortcuts) + [_ADAPTED] * _is_adapted(model),
    )


def _is_adapted(model: Predictor) -> bool:
    record = getattr(model, "record", None)
    return record is not None and bool(record.recipe.value("adapt"))


def _doubts(found: Check, labelled: int, shortcuts: list[tuple[str, float]]) -> list[str]:
    doubts, units = [], f"{found.unit}s"
    if found.unfamiliar is None:
        doubts.append(f"Unfamiliar {units} could not be looked for.")
    elif found.unfamiliar > RULES.most_unfamiliar:
        doubts.append(
            f"{found.unfamiliar:.0%} of the {units} are unfamiliar, and on those a model can be "
            "confident and wrong."
        )
    if shortcuts:
        cue, rate = shortcuts[0]
        doubts.append(
            f"The model leans on {cue}: changing that alone flips {rate:.0%} of its answers. "
            f"Only labels can show whether {cue} still goes with the class here."
        )
    elif isinstance(found.inputs, Images) and not found.reliance:
        why = "" if found.count >= RULES.fewest_images else ", as the images are too few"
        doubts.append(f"Whether the model leans on a shortcut was not measured{why}.")
    if labelled < RULES.fewest_labelled:
        doubts.append(
            f"It rests on {labelled} labelled {found.unit}(s), and needs {RULES.fewest_labelled} "
            "that the model was not trained on. Give more with --reference."
        )
    if found.count < RULES.fewest_images:
        doubts.append(
            f"It rests on {found.count} new {found.unit}(s), and needs {RULES.fewest_images}."
        )
    return doubts
