"""Steps propose changes to the recipe, and one score decides."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from unconfound.audit import Audit, audit_examples
from unconfound.cues.sample import Sample, sample_limit
from unconfound.data.sources import ArrayImages
from unconfound.model.recipe import Recipe
from unconfound.model.record import Choice
from unconfound.pipeline.auto.reasons import candidates, reason
from unconfound.pipeline.auto.scoring import Trial, try_out
from unconfound.pipeline.cross_validation import cross_validate, enough_folds, validation_fold
from unconfound.pipeline.inputs import Fold
from unconfound.pipeline.setup import Setup
from unconfound.pipeline.steps import Proposal, SearchState, Shift
from unconfound.pipeline.thresholds import aims_of
from unconfound.pipeline.trainer import Trainer
from unconfound.stats.folds import balanced_rows
from unconfound.training.devices import generator

_RIVAL_METHODS = ("csg-ind", "frontdoor")
CANDIDATE_METHODS = ("erm", "view-probes", *_RIVAL_METHODS)

_FEWEST_TO_COMPARE = 10
_MOST_AUDITED_AGAIN = 1500
_WORTH_FOLDS = 0.25  # a cue's strength
# Front-door takes a softmax over the classes for each of 2,560 pairs (z, x') an image.
_MOST_CLASSES_FOR_FRONTDOOR = 100


@dataclass(frozen=True)
class SearchResult:
    recipe: Recipe
    choice: Choice
    refit: bool  # train the final model on the validation rows too


def starting_recipe(trainer: Trainer) -> Recipe:
    method = "view-probes" if trainer.setup.has_views else "erm"
    for rival in _RIVAL_METHODS:
        trainer.check(Recipe(rival))
    return Recipe(method).taking(**trainer.requested(method))


def choose(trainer: Trainer, recipe: Recipe, audit: Audit | None) -> SearchResult:
    setup, data = trainer.setup, trainer.setup.data
    is_suspect = audit is not None and max(cue.strength for cue in audit.cues) >= _WORTH_FOLDS
    folds = enough_folds(setup) if is_suspect or setup.has_views else validation_fold(setup)
    trials: list[Trial] = []
    if _can_compare(setup, folds):
        recipe, trials = _search(trainer, recipe, audit, folds)
        reasons = [line for trial in trials if (line := reason(trial, data.task))]
    else:
        reasons = [
            f"Candidates cannot be compared without {_FEWEST_TO_COMPARE} held-out images that "
            "cover most classes. Add images, or decide with --ignore."
        ]
    trainer.train(recipe)  # The steps remark on what they did to it.
    table = candidates(trainer, trials, recipe)
    reasons += [line for step in trainer.steps.values() for line in step.reasons(recipe)]
    wants_all = setup.regime == "features" and (setup.has_views or recipe.value("adjust"))
    refit = bool(wants_all and len(data.fold.val) and not data.validation_was_given)
    refit &= not aims_of(setup.config).needs_labels
    if refit:
        reasons.append(
            "The saved model's frozen heads are trained on all the images. The validation figures "
            "are from before that."
        )
    ordinary = {row.name: row.ordinary for row in table}
    cost = (
        ordinary["erm"] - next(row.ordinary for row in table if row.chosen)
        if "erm" in ordinary
        else None
    )
    return SearchResult(recipe, Choice(reasons, _kept(trials), table, cost), refit)


def _search(
    trainer: Trainer, recipe: Recipe, audit: Audit | None, folds: list[Fold]
) -> tuple[Recipe, list[Trial]]:
    setup = trainer.setup
    trials: list[Trial] = []
    proposers: list[Callable[[SearchState], Proposal | None]]
    proposers = [*(step.propose for step in trainer.steps.values()), partial(_rival, setup, trials)]
    audited: tuple[str, ...] = ()
    for propose in proposers:
        while True:
            if audit is not None and recipe.ignore != audited:
                audit, audited = _audit_what_is_left(setup, audit, recipe), recipe.ignore
            # A proposal that was taken without a contest has not been cross-validated.
            judged = next((t.holder for t in trials if t.proposal.shift is None), recipe)
            answers = cross_validate(trainer, judged, folds, judged.ignore)
            seen = {recipe, *(r for t in trials for r in (t.holder, t.proposal.recipe))}
            proposal = propose(SearchState(recipe, answers, audit, seen, _kept(trials)))
            if proposal is None:
                break
            own_folds = validation_fold(setup) if proposal.is_costly else folds
            trials.append(try_out(trainer, recipe, proposal, own_folds))
            loser = recipe if trials[-1].is_won else proposal.recipe
            recipe = proposal.recipe if trials[-1].is_won else recipe
            if loser.ignore != recipe.ignore:
                setup.datasets.forget(loser.ignore)
    return recipe, trials


def _rival(setup: Setup, trials: list[Trial], state: SearchState) -> Proposal | None:
    """The papers' methods, where a candidate is only a head on frozen features."""
    classes, recipe = len(setup.data.classes), state.recipe
    if setup.regime != "features" or not _can_compare(setup, validation_fold(setup)):
        return None
    if setup.has_views:
        # There they take the background out, and read no class names.
        acting = set(setup.covariates.acting) & set(setup.covariates.around_object)
        is_wanted = recipe.value("adjust") and acting
        if not is_wanted or setup.config.describe or setup.settings.tune:
            return None
        recipe = recipe.taking(anchor=False, weigh=False)
    shifts = [trial.proposal.shift for trial in trials if trial.has_cue_out]
    shift = replace(shifts[-1], randomised=()) if shifts and shifts[-1] else None
    for method in _RIVAL_METHODS:
        rival = replace(recipe, method=method)
        is_too_slow = method == "frontdoor" and classes > _MOST_CLASSES_FOR_FRONTDOOR
        if rival not in state.proposed and not is_too_slow:
            finding = f"{method} was tried in place of {state.recipe.method}."
            return Proposal(rival, finding, shift or Shift(torch.zeros(1)), is_costly=True)
    return None


def _can_compare(setup: Setup, folds: list[Fold]) -> bool:
    labels = setup.data.strata[torch.cat([setup.data.fold.val[:0], *(fold.val for fold in folds)])]
    fewest_classes = max(2, len(setup.data.strata.unique()) / 2)
    return len(labels) >= _FEWEST_TO_COMPARE and len(labels.unique()) >= fewest_classes


def _kept(trials: list[Trial]) -> list[str]:
    """The cues that the model did better with."""
    return [
        cue
        for trial in trials
        if trial.new is not None
        for cue in (trial.proposal.keeps if trial.is_won else trial.proposal.removes)
    ]


def _audit_what_is_left(setup: Setup, audit: Audit, recipe: Recipe) -> Audit:
    """Whatever still predicts the label was not a side effect of what has gone."""
    data, intervention = setup.data, setup.datasets.intervention(recipe.ignore)
    labels, size = data.strata.numpy(), intervention.size
    limit = max(min(_MOST_AUDITED_AGAIN, sample_limit(size)), 8 * (labels.max() + 1))
    rows = balanced_rows(labels, limit, np.random.default_rng(0))
    sample = Sample.read(data.images, labels, rows, size)
    changed = sample.changed(partial(intervention, generator=generator("audit")))
    images = ArrayImages(changed.pixels.permute(0, 2, 3, 1))
    left = audit_examples(replace(data.examples.subset(rows), inputs=images, attributes={}))
    cues = {cue.name: cue for cue in left.cues}
    for cue in audit.cues:
        if cue.name not in cues or cue.explained_by in [one.name for one in audit.attributes]:
            cues[cue.name] = cue
    return replace(audit, cues=list(cues.values()))
