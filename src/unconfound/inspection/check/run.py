"""The check from start to finish."""

from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor

from unconfound.data.examples import Examples
from unconfound.data.images import Images, Inputs, take
from unconfound.errors import UnconfoundError
from unconfound.inspection.answers import Answers
from unconfound.inspection.check.accuracy import expected_accuracy, interval_from_labels, shift
from unconfound.inspection.check.active_learning import candidates, worth_labelling
from unconfound.inspection.check.changes import FEWEST_IMAGES
from unconfound.inspection.check.reference import Embedder, Reference
from unconfound.inspection.check.result import MOST_UNFAMILIAR, Check
from unconfound.inspection.metrics import Tally, leaned_on
from unconfound.inspection.reliance import LabelledImages, cue_reliance
from unconfound.inspection.terminal import counted
from unconfound.model import Model
from unconfound.model.ood import Familiarity
from unconfound.model.predictor import Predictor
from unconfound.pipeline.adaptation import readings, sampled_features
from unconfound.stats.site_offset import shift_variance

_FEWEST = 20  # images on each side, for a range that can be trusted
_DEVIATIONS_OF_A_RANDOM_SAMPLE = 3.5
_IMAGES_FOR_AN_OFFSET = 400
_LEFT_AT_ITS_SITE = 0.25  # of the shift's variance, since adapt shrinks the offset
_NO_REFERENCE = (
    "The accuracy, the unfamiliar images and what has changed. This model carries no summary of "
    "its training data. Give labelled images that it was not trained on with --reference."
)


def check_inputs(
    model: Predictor,
    inputs: Inputs,
    reference: Reference | None,
    embed: Embedder | None,
    to_label: int,
    reliance: bool = True,
    training: LabelledImages | None = None,
) -> Check:
    """`training` is some labelled images, to take the cues' values from."""
    answers = Answers.of(model, inputs)
    rule = reference.familiarity if reference and embed else None
    rows = candidates(answers.margin, to_label)
    vectors, distances = _embedded(inputs, rows, embed or model.probabilities_in_pieces, rule)
    chosen = rows[worth_labelling(answers.margin[rows], vectors, to_label)]
    found = Check(inputs, answers, chosen, known_shares=_shares(model, reference))
    if reference is None:
        return replace(found, not_given=[_NO_REFERENCE])
    found = replace(found, known_accuracy=reference.held_out if reference.held_out.count else None)
    if rule is not None:
        furthest_first = np.argsort(-distances, kind="stable")
        beyond = furthest_first[distances[furthest_first] > rule.threshold]
        found = replace(found, unfamiliar_rows=beyond, shift=shift(distances / rule.usual))
        if isinstance(model, Model) and model.site is not None:
            # Removing an offset makes a site look familiar, and the model sure, right or not.
            plain = partial(model.apply, model.unadapted.familiarity_vectors)
            _, distances = _embedded(inputs, rows, plain, rule)
            found = replace(found, shift=max(found.shift or 0.0, shift(distances / rule.usual)))
    if not isinstance(inputs, Images):
        found = replace(found, not_given=["Cues and shortcuts. Embeddings have no pixels."])
    elif cues := reference.cues and reference.cues.changes(inputs):
        found = replace(found, cues=cues)
    else:
        why = f"Which cues have changed. That takes {FEWEST_IMAGES} images on each side."
        found = replace(found, not_given=[why])
    if isinstance(inputs, Images) and reliance and len(inputs) >= _FEWEST:
        rates = cue_reliance(model, inputs, answers.strata, training=training)
        found = replace(found, reliance=rates)

    # A model that follows a shortcut stays confident when the shortcut stops working.
    leaning = leaned_on(found.reliance, max(2, len(model.classes)))
    shortcuts = {cue: rate for cue, rate in leaning if cue not in reference.harmless}
    flips = max(shortcuts.values(), default=0.0)
    drop = reference.confidence - float(answers.confidence.mean())
    features = None
    if isinstance(model, Model) and model.statistics:
        features = sampled_features(model, inputs, _IMAGES_FOR_AN_OFFSET)
    worst_drop = drop + _overconfidence(model, found, features)
    expected = expected_accuracy(reference.held_out, drop, worst_drop, found.shift or 0.0, flips)
    doubts = _doubts(found, reference, shortcuts, has_donors=training is not None)
    found = replace(found, expected=expected, doubts=doubts)
    return replace(found, threshold_in_doubt=_doubts_threshold(model, found, features))


def with_labels(found: Check, model: Predictor, sample: Examples) -> Check:
    """The check with its range from a random sample of the new images, and their labels."""
    unseen = np.flatnonzero(~model.seen.contains(sample.inputs))
    if not len(unseen):
        raise UnconfoundError(
            "The model learnt from every image in --labels, so they cannot test it. "
            "Label a random sample of others, such as the one that --out lists."
        )
    sample = sample.subset(unseen)
    by_luck = (len(found.to_label) / found.count) ** len(sample)
    if by_luck < 0.001 and _digests(sample.inputs) <= _digests(take(found.inputs, found.to_label)):
        raise UnconfoundError(
            "The images in --labels are those of to-label.csv, which are harder than most and "
            "would mislead. Label the random-sample.csv that --out writes beside it."
        )
    answers, everyone = Answers.of(model, sample.inputs), found.answers.confidence
    is_right, doubts = answers.are_right(sample.labels), []
    interval = interval_from_labels(is_right, answers.confidence, everyone, sample.subjects)
    gap = abs(answers.confidence.mean() - everyone.mean()) - 1e-6
    if gap > _DEVIATIONS_OF_A_RANDOM_SAMPLE * everyone.std() / len(sample) ** 0.5:
        doubts.append("The labelled images are too unlike the others to be a random sample.")
    labelled = Tally.of(is_right, sample.subjects)
    return replace(found, labelled=labelled, interval=interval, doubts=doubts)


def _overconfidence(model: Predictor, found: Check, features: Tensor | None) -> float:
    """How much of the mean confidence may come from a site's offset, or from its removal."""
    further = found.shift or 0.0
    if not isinstance(model, Model) or features is None:  # Only the distance can speak.
        return float(found.answers.confidence.mean()) * further / (1 + further)
    own, *others = readings(model, features, distrust=min(1, further))
    answers = Answers.joined(model.task, [own], model.decision)
    return float(max(0, *(np.mean(answers.support(own) - answers.support(p)) for p in others)))


def _doubts_threshold(model: Predictor, found: Check, features: Tensor | None) -> bool:
    """Whether the images come from elsewhere than those on which the threshold was set."""
    if not model.decision.aims.needs_labels:
        return False
    if not (isinstance(model, Model) and model.site and model.statistics) or features is None:
        return found.raises_alarm or found.shift != 0
    if model.record.target_labels is None:  # Its scores were moved, and its threshold was not.
        return bool(model.site.offset.any() or found.raises_alarm or found.shift)
    left = shift_variance(model.statistics, (features - model.site.offset).numpy())
    return left > _LEFT_AT_ITS_SITE * shift_variance(model.statistics, features.numpy())


def _shares(model: Predictor, reference: Reference | None) -> dict[str, float] | None:
    counts = np.array(model.record.data.class_counts if isinstance(model, Model) else [])
    shares = reference.shares if reference else counts / counts.sum()
    return dict(zip(model.classes, shares.tolist(), strict=False)) or None


def _digests(inputs: Inputs) -> set[str | bytes]:
    if isinstance(inputs, Images):
        return {inputs.digest(row) for row in range(len(inputs))}
    return {row.tobytes() for row in inputs}


def _embedded(
    inputs: Inputs, rows: np.ndarray, embed: Embedder, rule: Familiarity | None
) -> tuple[np.ndarray, np.ndarray]:
    """The vectors of `rows`, and every input's distance if there is a rule, from one pass."""
    if rule is None:
        return np.concatenate(list(embed(take(inputs, rows)))), np.empty(0)
    is_wanted, vectors, distances = np.isin(np.arange(len(inputs)), rows), [], []
    for piece in embed(inputs):
        here, is_wanted = np.split(is_wanted, [len(piece)])
        vectors.append(piece[here])
        distances.append(np.nan_to_num(rule.distances(piece), nan=1e30))
    return np.concatenate(vectors), np.concatenate(distances)


def _doubts(
    found: Check, reference: Reference, shortcuts: dict[str, float], has_donors: bool
) -> list[str]:
    doubts, units = [], f"{found.unit}s"
    if found.unfamiliar is None:
        doubts.append(f"Unfamiliar {units} could not be looked for.")
    elif found.unfamiliar > MOST_UNFAMILIAR:
        doubts.append(
            f"{found.unfamiliar:.0%} of the {units} are unfamiliar, and on those a model can be "
            "confident and wrong."
        )
    if shortcuts:
        cue, rate = next(iter(shortcuts.items()))
        doubts.append(
            f"The model leans on {cue}: changing that alone flips {rate:.0%} of its answers. "
            f"Only labels can show whether {cue} still goes with the label here."
        )
    elif isinstance(found.inputs, Images) and not found.reliance:
        doubts.append("Whether the model leans on a shortcut was not measured.")
    # New images that all share one colour offer no other colour to try.
    changed = {cue.name for cue in found.changed_cues} & set(found.reliance)
    if not has_donors and (untried := sorted(changed - {*reference.harmless, *shortcuts})):
        doubts.append(
            f"Cues that the model may lean on have changed ({', '.join(untried)}). To try their "
            "old values, give labelled images with --reference."
        )
    if (count := reference.held_out.count) < _FEWEST:
        doubts.append(
            f"It rests on {counted(count, f'labelled {found.unit}')}, and needs {_FEWEST} that the "
            "model was not trained on. Give more with --reference."
        )
    if found.count < _FEWEST:
        doubts.append(
            f"It rests on {counted(found.count, f'new {found.unit}')}, and needs {_FEWEST}."
        )
    return doubts
