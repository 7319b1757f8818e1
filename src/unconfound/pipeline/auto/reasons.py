"""The table of trials, in words and as the record's candidates."""

from collections.abc import Sequence

from unconfound.cues.cue import removable_cues
from unconfound.model.recipe import PLAIN_ERM, Recipe
from unconfound.model.record import Candidate
from unconfound.pipeline.auto.scoring import Trial
from unconfound.pipeline.trainer import Trainer


def reason(trial: Trial, classes: Sequence[str]) -> str | None:
    """None for a proposal that had nothing to gain."""
    proposal, old, new = trial.proposal, trial.old, trial.new
    if old is None or new is None:
        return proposal.finding if trial.is_won else None
    cues = [name for name in proposal.removes or proposal.keeps if name in removable_cues()]
    if not cues:
        verdict = "a clear gain" if trial.is_won else "no clear gain"
        scores = f"{new.score:.1%} against {old.score:.1%} on {len(new.terms)} held-out images"
        return f"{proposal.finding} It scores {scores}: {verdict}."

    without, with_it = (new, old) if proposal.removes else (old, new)
    assert proposal.shift is not None
    step = "ignoring it" if proposal.shift.randomised else "adjusting for it"
    scores = (
        f"Held-out accuracy is {with_it.plain.accuracy():.1%}, and {with_it.shifted_accuracy:.1%} "
        f"once the cue stops following the label; {step} makes that "
        f"{without.plain.accuracy():.1%} and {without.shifted_accuracy:.1%}."
    )
    if trial.is_won == bool(proposal.removes):
        verdict = f"So it is removed. If it is real signal, use --keep {','.join(cues)}."
    elif trial.merged:
        first, second = (classes[label] for label in trial.merged[0])
        verdict = f"But then '{first}' and '{second}' cannot be told apart, so it is kept."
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
        Candidate(str(r), r == chosen, accuracy(r, False), accuracy(r, True), score)
        for r, score in scores.items()
    ]
