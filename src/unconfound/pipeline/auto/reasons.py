"""The table of trials, in words and as the record's candidates."""

from collections.abc import Sequence
from dataclasses import replace

from unconfound.cues.cue import removable_cues
from unconfound.model.recipe import PLAIN_ERM, Recipe
from unconfound.model.record import Candidate, Choice
from unconfound.pipeline.auto.scoring import Trial
from unconfound.pipeline.trainer import Trained, Trainer
from unconfound.targets import Target


def reason(trial: Trial, task: Target) -> str | None:
    """None for a proposal that had nothing to gain."""
    proposal, old, new, shown = trial.proposal, trial.old, trial.new, task.shown
    if old is None or new is None:
        return proposal.finding if trial.is_won else None
    contest = f"{shown(new.score)} against {shown(old.score)} on {len(new.terms)} held-out images"
    cues = [name for name in proposal.removes or proposal.keeps if name in removable_cues()]
    if not cues:
        verdict = "a clear gain" if trial.is_won else "no clear gain"
        return f"{proposal.finding} It scores {contest}: {verdict}."

    without, with_it = (new, old) if proposal.removes else (old, new)
    assert proposal.shift is not None
    step = "ignoring it" if proposal.shift.randomised else "adjusting for it"
    scores = (
        f"Held-out {task.score_name} is {shown(with_it.plain.accuracy())}, and "
        f"{shown(with_it.shifted_accuracy)} once the cue stops following the label; {step} makes "
        f"that {shown(without.plain.accuracy())} and {shown(without.shifted_accuracy)}."
    )
    if trial.is_won == bool(proposal.removes):
        verdict = "So it is removed."
        if without.score < with_it.score:
            verdict = (
                f"On {len(new.terms)} images that is no clear loss, and a cue that is this "
                "suspect is kept only for a clear gain. So it is removed."
            )
        verdict += f" If it is real signal, use --keep {','.join(cues)}."
    elif trial.need:
        verdict = f"But then {trial.need}, so it is kept."
    elif not without.stands_without(with_it):
        verdict = "That is too near chance, so it is kept."
    else:
        verdict = "That is not worth its cost, so it is kept."
    return f"{proposal.finding} {scores} {verdict}"


def candidates(trainer: Trainer, trials: Sequence[Trial], chosen: Recipe) -> list[Candidate]:
    """Every recipe that was trained, on the validation images."""
    rows = trainer.setup.data.fold.val
    if not len(rows):
        return []
    wants_erm = trainer.setup.settings.baseline or not trainer.setup.has_views
    scores: dict[Recipe, float | None] = {PLAIN_ERM: None} if wants_erm else {}
    weights = None
    for trial in trials:
        if trial.old and trial.new and trial.proposal.shift:
            scores |= {trial.holder: trial.old.score, trial.proposal.recipe: trial.new.score}
            if chosen.value("adjust") and trial.proposal.shift.weights is not None:
                weights = trial.proposal.shift.weights[rows]
    scores.setdefault(chosen)

    def accuracy(recipe: Recipe, is_shifted: bool) -> float:
        if not is_shifted:
            return trainer.held_out(trainer.train(recipe), rows).accuracy()
        return trainer.held_out(trainer.train(recipe), rows, chosen.ignore).accuracy(weights)

    return [
        Candidate(
            str(trainer.as_it_acts(r)), r == chosen, accuracy(r, False), accuracy(r, True), score
        )
        for r, score in scores.items()
    ]


def with_tuning(choice: Choice, trainer: Trainer, trained: Trained, reasons: list[str]) -> Choice:
    """With the reasons for or against tuning, and the tuned model as the chosen candidate."""
    table, recipe = choice.candidates, trained.recipe
    if table and recipe.value("tune"):
        rows = trainer.setup.data.fold.val
        weights = trainer.setup.covariates.adjustment(recipe.ignore).weights[rows]
        ordinary = trainer.held_out(trained, rows).accuracy()
        shifted = trainer.held_out(trained, rows, recipe.ignore)
        unconfounded = shifted.accuracy(weights if recipe.value("adjust") else None)
        tuned = Candidate(str(trainer.as_it_acts(recipe)), True, ordinary, unconfounded)
        table = [*(replace(row, chosen=False) for row in table), tuned]
    return replace(choice, reasons=[*choice.reasons, *reasons], candidates=table)
