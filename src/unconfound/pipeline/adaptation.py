"""Adapting a trained model to a new site, with no training data. `fit` and `adapt` both end here.

As in CSG-DA, the mechanism stays and the new prior is learnt: here, the features' new mean.
"""

import copy
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from unconfound.data.clusters import cluster_numbers
from unconfound.data.examples import Examples
from unconfound.data.images import Inputs, decoded_with, take
from unconfound.data.names import some_of
from unconfound.errors import UnconfoundError
from unconfound.methods import Method
from unconfound.model.model import Model
from unconfound.model.record import Adaptation, ClassChange, TargetLabels
from unconfound.model.site import Site
from unconfound.stats.folds import fold_numbers
from unconfound.stats.site_offset import site_offset
from unconfound.targets import Target

FEWEST_IMAGES = 30
_MOST_IMAGES = 2000  # More would hardly move their mean.
_FOLDS = 8
_TUNED_SHARE = 0.25  # The frozen heads were weighed down for an offset that is now removed.


def check_labels(model: Model, labelled: Examples) -> None:
    """Refuse, before any work, labels that are too few to set the model's thresholds anew."""
    if model.decision.aims.needs_labels:
        y = model.task.encode(labelled.labels)
        model.decision.aims.check(model.classes, y, labelled.subjects)


@torch.no_grad()
def adapted(model: Model, unlabelled: Inputs | None, labelled: Examples | None = None) -> Model:
    """A new model for the site of these images. An earlier adaptation is replaced, not added to."""
    if model.statistics is None:
        raise UnconfoundError("The model has too few distinct training images to adapt. Add more.")
    features = [] if unlabelled is None else [sampled_features(model, unlabelled)]
    features += [] if labelled is None else [_features(model, labelled.inputs)]
    # The labelled images are often among the others, and count once.
    pooled = torch.cat(features).unique(dim=0)
    labels = None
    if labelled is not None and model.task.name == "classes":
        labels = model.task.encode(labelled.labels)
    head = partial(_head, replace(_with_tuned_share(model, 1), site=None))
    found = site_offset(model.statistics, pooled.numpy(), head, labels)
    offset = torch.from_numpy(found.vector)
    result = _with_tuned_share(model, _TUNED_SHARE if offset.any() else 1)
    site, spread = Site.shifted(offset, len(model.task.names)), _spread(model, pooled - offset)
    # The labelled images stay out, so that thresholds set on them hold for later images.
    others = pooled if labelled is None else _without(pooled, features[-1])
    # Where classes are missing, the head's answers would teach it to forget them.
    has_all_classes = model.task.name == "classes" and found.shares.all()
    if offset.any() and has_all_classes and len(others) >= FEWEST_IMAGES:
        logits = _logits(replace(result, site=site), others)
        site = site.self_trained(logits, others - offset, spread)
    result, learnt = replace(result, site=site), None
    if labelled is not None:
        result, learnt = _with_labels(result, labelled, features[-1], spread)

    changes = changed_answers("itself", *(_named(m, features[0]) for m in (model, result)))
    notes = _notes(result, learnt, changes.changed, found.shares)
    recipe = model.record.recipe.taking(
        adapt=unlabelled is not None, target_labels=labelled is not None
    )
    record = replace(
        model.record,
        recipe=recipe,
        adaptation=replace(changes, shift=_shift(model, offset), notes=notes),
        target_labels=learnt,
    )
    return replace(result, record=record)


@torch.no_grad()
def readings(model: Model, features: Tensor, distrust: float) -> list[np.ndarray]:
    """The probabilities of the model as it is, with no offset, and with these rows' removed.

    That offset takes the classes to be even, so a site that moves all to one class shows. As
    `distrust` goes from 0 to 1, it grows from the likeliest one to the whole gap in the means.
    """
    training, plain = model.statistics, model.unadapted
    assert training is not None
    likeliest = site_offset(training, features.numpy(), partial(_head, plain), np.empty(0, int))
    gap = features.mean(0) - torch.from_numpy(likeliest.shares @ training.means).float()
    centred = features - torch.from_numpy(likeliest.vector).lerp(gap, distrust)
    pairs = (model, features), (plain, features), (plain, centred)
    return [model.task.answers(_logits(*pair)).numpy() for pair in pairs]


def sampled_features(model: Model, inputs: Inputs, most: int = _MOST_IMAGES) -> Tensor:
    return _features(model, _sample(inputs, most))


def against_baseline(model: Model, baseline: Method, target: Inputs) -> Adaptation:
    """What a method that trains on the target, such as csg-da, changed."""
    images = _sample(target, _MOST_IMAGES)
    plain = Model(model.task.uncalibrated(), model.frontend, baseline, model.record)
    before, after = (_decided(m, m.probabilities(images)) for m in (plain, model))
    return changed_answers("erm", before, after)


def changed_answers(against: str, before: list[set[str]], after: list[set[str]]) -> Adaptation:
    """Each image's answer is a set of names, which is empty for a number."""
    pairs = list(zip(before, after, strict=True))
    columns = before, after, [old - new for old, new in pairs], [new - old for old, new in pairs]
    counts = [Counter(name for names in column for name in names) for column in columns]
    rows = [ClassChange(name, *(c[name] for c in counts)) for name in sorted(counts[0] | counts[1])]
    return Adaptation(against, len(pairs), sum(old != new for old, new in pairs), rows)


def _with_tuned_share(model: Model, factor: float) -> Model:
    """With the tuned head's share, as `fit` weighed it, times `factor`, and the same total."""
    if model.frontend.tuned is None:
        return model
    weighed = torch.tensor(model.record.recipe.value("weigh"))
    shares = torch.cat([weighed[:-1], factor * weighed[-1:]])
    method = copy.deepcopy(model.method)
    method.get_buffer("shares").copy_(shares * weighed.sum() / shares.sum())
    return replace(model, method=method)


def _with_labels(
    model: Model, labelled: Examples, features: Tensor, spread: Tensor
) -> tuple[Model, TargetLabels]:
    """Correct the logits, and set the thresholds on answers that the correction did not learn."""
    site, statistics, task = model.site, model.statistics, model.task
    assert site is not None and statistics is not None
    y = torch.from_numpy(task.encode(labelled.labels))
    logits, features = _logits(model, features), features - site.offset
    centre = torch.from_numpy(statistics.means.mean(0))
    corrected = partial(site.corrected, task, centre=centre, spread=spread)

    folds = torch.from_numpy(fold_numbers(y.numpy(), cluster_numbers(labelled), _FOLDS, seed=0))
    held_out = logits.clone()
    for rows in (folds == fold for fold in folds.unique()):
        if not rows.all():
            others = corrected(logits[~rows], features[~rows], y[~rows])
            held_out[rows] = _logits(replace(model, site=others), features[rows] + site.offset)

    decision = model.decision
    if decision.aims.needs_labels:
        answers = task.answers(held_out).numpy()
        decision = decision.refitted(answers, y.numpy(), model.classes, labelled.subjects)
    result = replace(
        model,
        site=corrected(logits, features, y),
        task=task.at_site(held_out, y),
        decision=decision,
        seen=model.seen.adding(decoded_with(labelled.inputs, model.decoding)),
    )
    return result, _scores(task, held_out, logits, y, is_held_out=len(folds.unique()) > 1)


def _without(rows: Tensor, unwanted: Tensor) -> Tensor:
    known = {row.tobytes() for row in unwanted.numpy()}
    return rows[[row.tobytes() not in known for row in rows.numpy()]]


def _spread(model: Model, features: Tensor) -> Tensor:
    """Each feature's deviation in training, scaled so that these rows lie at a distance of 1."""
    assert model.statistics is not None
    spread = torch.from_numpy(model.statistics.total_variances() ** 0.5).float()
    z = (features - torch.from_numpy(model.statistics.means.mean(0))) / spread
    return spread * (z.square().sum(1).mean().sqrt() + 1e-6)


def _scores(task: Target, new: Tensor, old: Tensor, y: Tensor, is_held_out: bool) -> TargetLabels:
    if not is_held_out:
        return TargetLabels(len(y), None, None)
    return TargetLabels(len(y), *(float(task.credit(logits, y).mean()) for logits in (new, old)))


def _notes(
    model: Model, learnt: TargetLabels | None, changed: int, shares: np.ndarray
) -> list[str]:
    """On what only labels from the new site can set or confirm."""
    if learnt is not None:
        return model.decision.sentences()
    notes = []
    if model.decision.aims.needs_labels or model.task.name == "number":
        kind = "intervals" if model.task.name == "number" else "thresholds"
        notes.append(
            f"Its {kind} were set at another site, and may not hold. Labels set them anew."
        )
    if changed and model.task.name == "classes":
        there = np.array(model.classes)[shares > 0].tolist()
        held = "all classes, about evenly" if shares.all() else f"only {some_of(there)}"
        notes.append(f"It took these images to hold {held}. If they do not, give a few --labels.")
    return notes


def _shift(model: Model, offset: Tensor) -> float:
    """The offset's length, as a share of a training image's distance from the mean."""
    assert model.statistics is not None
    return float(np.sqrt(np.mean(offset.numpy() ** 2 / model.statistics.total_variances())))


def _features(model: Model, inputs: Inputs) -> Tensor:
    features = np.concatenate(list(model.apply(model.features, inputs)))
    if not np.isfinite(features).all():
        raise UnconfoundError("Some images have features that are not finite. Leave them out.")
    return torch.from_numpy(features)


def _logits(model: Model, features: Tensor) -> Tensor:
    pieces = features.to(model.frontend.device).split(256)
    return torch.cat([model.logits_from_features(piece).cpu() for piece in pieces])


def _head(model: Model, features: np.ndarray) -> np.ndarray:
    """The logits. Of a class's, only its lead over the others counts."""
    logits = _logits(model, torch.from_numpy(features).float()).numpy()
    return logits - logits.mean(1, keepdims=True) if model.task.name == "classes" else logits


def _named(model: Model, features: Tensor) -> list[set[str]]:
    return _decided(model, model.task.answers(_logits(model, features)).numpy())


def _decided(model: Model, answers: np.ndarray) -> list[set[str]]:
    if model.decision.thresholds:
        return [{model.classes[k]} for k in model.decision.choose(answers, model.classes)]
    return model.task.named(answers)


def _sample(inputs: Inputs, most: int) -> Inputs:
    rows = np.random.default_rng(0).permutation(len(inputs))[:most]
    return take(inputs, np.sort(rows))
