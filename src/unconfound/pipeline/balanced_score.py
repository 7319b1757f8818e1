"""A model's held-out score once the label's tie with a cue or an attribute is reweighted away.

Held-out images share the training images' shortcuts, so their plain score flatters. The few that
go against the tie carry this one (Badgeley et al., 2019).
"""

from dataclasses import dataclass

import numpy as np
import torch

from unconfound.audit import Audit
from unconfound.audit.labelling import Labelling
from unconfound.model.recipe import Recipe
from unconfound.model.record import BalancedScore
from unconfound.pipeline.cross_validation import cross_validate, enough_folds, validation_fold
from unconfound.pipeline.setup import Setup
from unconfound.pipeline.steps import HeldOut
from unconfound.pipeline.trainer import Trainer
from unconfound.stats.association import goes_against, raking_weights

_FEWEST_COUNTER_EXAMPLES = 15
_AMPLE_COUNTER_EXAMPLES = 150  # No more folds are trained for more.
_DRAWS_PER_ROW = 10


@dataclass(frozen=True)
class Ties:
    """What predicts the label, for the rows of `labelling`."""

    names: list[str]
    labelling: Labelling
    groupings: list[np.ndarray]  # an attribute's values, or a cue's guesses
    is_counter_example: np.ndarray  # to the first


def balanced_score(trainer: Trainer, recipe: Recipe, audit: Audit) -> BalancedScore | None:
    """None where nothing predicts the label. On frozen features it is cross-validated."""
    setup = trainer.setup
    if (ties := find_ties(setup, recipe, audit)) is None:
        return None
    folds, counter = [], ties.labelling.indices[ties.is_counter_example]
    is_cheap = setup.regime == "features" and len(counter) >= _FEWEST_COUNTER_EXAMPLES
    for fold in enough_folds(setup) if is_cheap else validation_fold(setup):
        folds.append(fold)
        if sum(np.isin(one.val, counter).sum() for one in folds) >= _AMPLE_COUNTER_EXAMPLES:
            break
    if len(counter) < _FEWEST_COUNTER_EXAMPLES or not folds:
        return BalancedScore(ties.names, len(counter), _FEWEST_COUNTER_EXAMPLES)
    return reweighted(cross_validate(trainer, recipe, folds, recipe.ignore), ties)


def find_ties(setup: Setup, recipe: Recipe, audit: Audit) -> Ties | None:
    """The tied attributes, and the strongest cue unless they are stronger.

    What the user keeps is real signal, and what the recipe randomises is untied already.
    """
    settled = {*setup.config.keep, *recipe.ignore, *setup.covariates.faded}
    attributes = [one for one in audit.tied_attributes if not setup.covariates.is_kept(one.name)]
    cues = [cue for cue in audit.shortcuts if cue.name not in settled]
    cue = max(cues, key=lambda cue: cue.strength, default=None)
    if cue and all(cue.strength > one.strength for one in attributes):
        labelling = audit.scored[cue.label][np.arange(len(cue.guesses))]
        names, groupings = [cue.name], [np.array(cue.guesses)]
        against = groupings[0] != labelling.labels
    elif attributes:
        attributes.sort(key=lambda one: -one.strength)
        labelling, names, groupings = audit.labellings[attributes[0].label], [], []
        labelling = labelling[attributes[0].numbers[labelling.indices] >= 0]
        against = goes_against(labelling.labels, attributes[0].numbers[labelling.indices])
    else:
        return None
    attributes = [one for one in attributes if one.label == labelling.name]
    names += [one.name for one in attributes]
    groupings += [one.numbers[labelling.indices] for one in attributes]
    return Ties(names, labelling, groupings, against)


def reweighted(held_out: HeldOut, ties: Ties) -> BalancedScore:
    task, labelling = held_out.task, ties.labelling
    _, places, own = np.intersect1d(held_out.rows, labelling.indices, return_indices=True)
    y, against = labelling.labels[own], ties.is_counter_example[own]
    count = len(np.unique(labelling.clusters[own][against]))
    if count < _FEWEST_COUNTER_EXAMPLES:
        return BalancedScore(ties.names, count, _FEWEST_COUNTER_EXAMPLES)
    weights = raking_weights(y, [groups[own] for groups in ties.groupings])
    if task.name != "classes":
        weights *= np.bincount(y)[y] / (np.bincount(y)[y] @ weights)  # Bands keep their shares.

    # An AUC has no weights of single rows, so the rows are repeated in proportion to them.
    steps = (np.arange(_DRAWS_PER_ROW * len(y)) + 0.5) / (_DRAWS_PER_ROW * len(y))
    drawn = torch.from_numpy(places[np.searchsorted(weights.cumsum(), steps)])
    score = float(task.credit(held_out.logits[drawn], held_out.label[drawn]).mean())
    credit = held_out.right.numpy()[places]
    subjects = np.unique(labelling.clusters[own], return_inverse=True)[1]
    error = np.linalg.norm(np.bincount(subjects, weights * (credit - weights @ credit)))
    untested = [labelling.classes[k] for k in np.setdiff1d(y, y[against])]
    return BalancedScore(
        ties.names, count, _FEWEST_COUNTER_EXAMPLES, score, float(error), len(y), untested
    )
