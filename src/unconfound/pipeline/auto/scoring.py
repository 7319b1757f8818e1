"""The one score: held-out accuracy, expected over whether the proposal's shift happens.

score = (1 - odds) x accuracy as it is + odds x accuracy under the shift
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from unconfound.model.recipe import Recipe
from unconfound.pipeline.auto.necessity import needs_the_cue, stands_without
from unconfound.pipeline.cross_validation import cross_validate
from unconfound.pipeline.inputs import Fold
from unconfound.pipeline.steps import HeldOut, Proposal, Shift
from unconfound.pipeline.steps.proposal import MOST_ODDS
from unconfound.pipeline.trainer import Trainer
from unconfound.training.devices import generator

_CLEAR_GAIN = 0.02
_WORTH_TRYING = 0.05
_SCREENED = {"features": 40, "pixels": 200, "finetune": 40}
_LEAST_SHARE = 0.2  # that one class counts for, however many there are
# What randomising a cue is taken to cost at least, since a real shift may be harsher, and at most.
_LEAST_DROP, _LARGE_DROP = 0.07, 0.5


@dataclass(frozen=True)
class Scored:
    plain: HeldOut
    shifted: HeldOut
    terms: Tensor  # what each held-out image adds to the score
    shifted_accuracy: float

    @property
    def score(self) -> float:
        return float(self.terms.sum())

    def stands_without(self, with_cue: "Scored") -> bool:
        return stands_without(with_cue.plain, self.shifted)


@dataclass(frozen=True)
class Trial:
    """One line of the table from which `auto` chooses, and writes its reasons."""

    proposal: Proposal
    holder: Recipe
    old: Scored | None = None  # None if it was taken, or passed over, without a contest
    new: Scored | None = None
    need: str | None = None  # what cannot be told without the cue

    @property
    def has_cue_out(self) -> bool:
        """Whether it took a cue out of the model, or failed to let one back in."""
        return bool(self.proposal.removes if self.is_won else self.proposal.keeps)

    @property
    def is_won(self) -> bool:
        if self.old is None or self.new is None:
            return self.proposal.shift is None
        difference = self.new.terms - self.old.terms
        gain, noise = float(difference.sum()), float((difference - difference.mean()).norm())
        if not self.proposal.removes:
            return gain > 2 * noise + _CLEAR_GAIN
        # The more suspect a cue is, the more its removal has the benefit of the doubt.
        assert self.proposal.shift is not None
        doubt = noise * (1 - 2 * float(self.proposal.shift.odds.mean()) / MOST_ODDS)
        cost = max(0, self.old.plain.accuracy() - self.new.plain.accuracy())
        return self.new.stands_without(self.old) and not self.need and gain >= min(doubt, cost)


def try_out(trainer: Trainer, holder: Recipe, proposal: Proposal, folds: list[Fold]) -> Trial:
    shift = proposal.shift
    if shift is None or not _has_room(trainer, holder, proposal, folds):
        return Trial(proposal, holder)
    trainer.train(proposal.recipe, folds[0])  # First, so that scoring shares its intervened copies.
    old, new = (_score(trainer, r, holder, shift, folds) for r in (holder, proposal.recipe))
    need = needs_the_cue(old.plain, new.shifted) if shift.randomised else None
    return Trial(proposal, holder, old, new, need)


def _score(
    trainer: Trainer, recipe: Recipe, holder: Recipe, shift: Shift, folds: list[Fold]
) -> Scored:
    plain = shifted = cross_validate(trainer, recipe, folds, holder.ignore)
    if shift.randomised:
        shifted = cross_validate(trainer, recipe, folds, shift.randomised)
    odds, weights = shift.odds_of(plain.label), _weights(shift, plain.rows)
    terms = (1 - odds) * plain.right / len(odds) + odds * shifted.right * weights
    return Scored(plain, shifted, terms, shifted.accuracy(weights))


def _weights(shift: Shift, rows: Tensor) -> Tensor:
    weights = torch.ones(len(rows)).double() if shift.weights is None else shift.weights[rows]
    return weights / weights.sum()


def surest_gain(lost: Tensor) -> float:
    """The most that any model could gain, less twice its noise, given what each image now loses.

    A heavy image adds more noise than gain, so the best case mends only the lightest mistakes.
    """
    mended = lost.sort().values
    gain = mended.cumsum(0)
    noise = (mended.square().cumsum(0) - gain.square() / len(lost)).clamp_min(0).sqrt()
    return float((gain - 2 * noise).max())


def _has_room(trainer: Trainer, holder: Recipe, proposal: Proposal, folds: list[Fold]) -> bool:
    """Whether the proposal could gain enough to be worth its training."""
    shift = proposal.shift
    assert shift is not None
    plain = cross_validate(trainer, holder, folds, holder.ignore)
    odds, weights = shift.odds_of(plain.label), _weights(shift, plain.rows)
    if proposal.keeps:
        return 1 - plain.accuracy() > _WORTH_TRYING
    if not proposal.removes:
        lost = (1 - plain.right) * ((1 - odds) / len(odds) + odds * weights)
        return surest_gain(lost) > _WORTH_TRYING
    if not shift.randomised:
        # A few hard images with large weights are no sign of a shortcut.
        noise = float((weights * (plain.right - plain.accuracy(weights))).norm())
        drop = plain.accuracy() - plain.accuracy(weights)
        return float(odds.mean()) * (drop - 2 * noise) > _CLEAR_GAIN

    # An intervention is first tried on a few images, mostly of the classes that it concerns.
    stake = max(float(odds.mean()), _LEAST_SHARE * float(odds.max()))
    if not stake * _LEAST_DROP < _WORTH_TRYING < stake * _LARGE_DROP:
        return stake * _LEAST_DROP >= _WORTH_TRYING
    count = min(len(odds), _SCREENED[trainer.setup.regime])
    places = (odds + 1e-9).multinomial(count, generator=generator("screening"))
    few = [Fold(f.name, f.train, f.val[torch.isin(f.val, plain.rows[places])]) for f in folds]
    disturbed = cross_validate(
        trainer, holder, [fold for fold in few if len(fold.val)], shift.randomised
    )
    return stake * (float(plain.right[places].mean()) - disturbed.accuracy()) > _WORTH_TRYING
