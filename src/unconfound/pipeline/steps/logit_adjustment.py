"""Logit adjustment: what the cues alone say is added in training, and dropped to predict.

That leaves the model only what the cues cannot explain. It needs no group labels.
"""

from dataclasses import dataclass, replace

import torch

from unconfound.audit import Audit
from unconfound.errors import UnconfoundError
from unconfound.model.recipe import Recipe
from unconfound.pipeline.steps.proposal import MOST_ODDS, Proposal, SearchState, Shift
from unconfound.pipeline.steps.step import Step, TrainingJob, register_step
from unconfound.settings import setting

_LONGER_ON_FEATURES = 3


@dataclass(frozen=True)
class AdjustSettings:
    adjust: bool | None = setting(None, "Adjust for what the cues predict. Unset, auto decides.")


@register_step
class LogitAdjustment(Step):
    name = "adjust"
    stage = 20
    Settings = AdjustSettings

    def requested(self, method: str) -> bool:
        if self.settings.adjust is False and self.setup.covariates.insisted:
            raise UnconfoundError(
                f"'{self.setup.covariates.insisted[0]}' is removed by adjusting for it, but the "
                "setting 'adjust' is false. Leave one of the two out."
            )
        if self.settings.adjust is not None:
            return self.settings.adjust
        # A place is seldom what is meant by a label, so on views auto starts without it.
        is_usual = self.setup.config.method == "auto" and self.setup.has_views
        return bool(self.setup.covariates.insisted or (is_usual and self.setup.covariates.names))

    @property
    def _is_possible(self) -> bool:
        """A number's offsets are sized by a linear model, which can read only features."""
        return self.setup.regime == "features" or self.setup.data.task.name != "number"

    def check(self, value: bool) -> None:
        if not self._is_possible:
            raise UnconfoundError(
                "A number can be adjusted for cues and concepts only on a frozen backbone. "
                "Name one with --backbone, without --finetune, or remove a cue with --ignore."
            )

    def after_audit(self, recipe: Recipe, audit: Audit) -> Recipe:
        """A flagged attribute is removed without a contest, which few images could decide."""
        if self.settings.adjust is False or not self._is_possible:
            return recipe
        covariates = self.setup.covariates
        covariates.add_attributes(audit)
        is_adjusted = covariates.attributes or (recipe.value(self.name) and covariates.names)
        return recipe.taking(adjust=bool(is_adjusted))

    def propose(self, state: SearchState) -> Proposal | None:
        """The opposite of what the recipe does now."""
        covariates, recipe, held_out = self.setup.covariates, state.recipe, state.held_out
        is_adjusted = bool(recipe.value(self.name))
        other = recipe.taking(adjust=not is_adjusted)
        is_decided = self.settings.adjust is not None or covariates.insisted or state.kept
        if is_decided or other in state.proposed or state.audit is None or not self._is_possible:
            return None
        flagged = [cue for cue in state.audit.cues if cue.flagged]
        suspects = [cue for cue in flagged if cue.name in covariates.names]
        if not suspects:
            return None

        weights = covariates.adjustment(recipe.ignore).weights
        errors = 1 - held_out.accuracy(), 1 - held_out.accuracy(weights[held_out.rows])
        # Hard images raise the reweighted error on any data. A shortcut multiplies it.
        odds = 1 if is_adjusted else max(0, 1 - errors[0] / max(errors[1], 1e-9)) ** 2
        shift = Shift(torch.tensor([MOST_ODDS * odds]), (), weights)
        finding = " ".join(cue.sentence(state.audit.chance) for cue in suspects[:2])
        names = tuple(cue.name for cue in suspects)
        return Proposal(other, finding, shift, *(((), names) if is_adjusted else (names, ())))

    def reasons(self, recipe: Recipe) -> list[str]:
        if not (
            recipe.value(self.name) and (self.setup.extractor or self.setup.covariates.attributes)
        ):
            return []
        covariates = self.setup.covariates
        lines = [f"Adjusted for: {', '.join(covariates.acting)}."] if covariates.acting else []
        if covariates.faded:
            lines.append("As no object stands out, the model reads mostly the whole image.")
        return lines

    def apply(self, job: TrainingJob, value: bool) -> TrainingJob:
        fold, validation = job.fold, job.validation
        offsets = self.setup.covariates.offsets(job.recipe.ignore, fold)
        # Only the few counter-examples apply much now, and on features steps are cheap.
        is_slow = self.setup.regime == "features" and not self.has_heads(job.recipe.method)
        return replace(
            job,
            data=replace(job.data, offset=offsets[fold.train]),
            validation=validation and replace(validation, offset=offsets[fold.val]),
            length_factor=_LONGER_ON_FEATURES if is_slow else 1,
        )
