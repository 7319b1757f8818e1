"""Training on images whose ignored cues are randomised, so that they say nothing of the label."""

from dataclasses import replace

import torch
from torch import Tensor

from unconfound.audit import Finding
from unconfound.cues import cue_names
from unconfound.model.recipe import Recipe
from unconfound.pipeline.datasets import Cues
from unconfound.pipeline.steps.proposal import MOST_ODDS, Proposal, SearchState, Shift
from unconfound.pipeline.steps.step import Step, TrainingJob, register_step
from unconfound.training.feeds import SubsetFeed


@register_step
class Intervene(Step):
    name = "ignore"
    stage = 10

    def requested(self, method: str) -> Cues:
        return tuple(name for name in self.setup.config.ignore if name in cue_names())

    def propose(self, state: SearchState) -> Proposal | None:
        """The next cue, in the audit's order, that no other explains."""
        recipe, audit = state.recipe, state.audit
        settled = {*recipe.ignore, *self.setup.config.keep, *state.kept}
        for cue in audit.cues if audit else []:
            without = recipe.taking(ignore=(*recipe.ignore, cue.name))
            is_open = cue.name not in settled and without not in state.proposed
            if is_open and cue.name in cue_names(removable=True) and not cue.explained_by:
                assert audit is not None
                shift = Shift(self._odds(cue, state), without.ignore)
                return Proposal(without, cue.sentence(audit.chance), shift, removes=(cue.name,))
        return None

    def reasons(self, recipe: Recipe) -> list[str]:
        kept = self.setup.request.keep
        return [f"Kept as you asked: {', '.join(kept)}."] if kept else []

    def _odds(self, cue: Finding, state: SearchState) -> Tensor:
        """Natural cues go loosely with a class. One that does as well as the model is suspect."""
        if self.setup.data.task.name != "classes":
            ratio = cue.strength / max(state.held_out.accuracy(), 0.5)
            return MOST_ODDS * torch.tensor([ratio]).double().clamp(0, 1) ** 4
        classes, chance = self.setup.data.classes, 1 / max(2, len(cue.recall))
        own = [min(cue.recall.get(name, 0), cue.precision.get(name, 0)) for name in classes]
        own = [max(cue.score, skill) for skill in own]
        models = max(state.held_out.accuracy(), (1 + chance) / 2)
        share = ((torch.tensor(own).double() - chance) / (models - chance)).clamp(0, 1)
        return MOST_ODDS * share**4

    def apply(self, job: TrainingJob, value: Cues) -> TrainingJob:
        datasets, fold, validation = self.setup.datasets, job.fold, job.validation
        data = replace(
            job.data,
            feed=SubsetFeed(datasets.for_training(value), fold.train),
            target=None if job.data.target is None else datasets.target_for_training(value),
        )
        if validation is not None:
            validation = replace(validation, feed=datasets.for_scoring(value, fold.val))
        return replace(job, data=data, validation=validation)
