"""Each head's share of the logits: a prior, moved as far as held-out images justify."""

from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor

from unconfound.model.recipe import Recipe
from unconfound.pipeline.setup import Setup
from unconfound.pipeline.steps.proposal import HeldOut, Proposal, SearchState
from unconfound.pipeline.steps.step import Step, TrainingJob, register_step

# Before a background, and without one. Heads that cannot see the background start ahead, since
# training images may hold no counter-example to show what the others lean on.
_PRIOR = {
    "object": (3, 0.5),
    "object words": (2, 0.5),
    "object patches": (1, 1),
    "words": (1, 3),
    "whole": (0.5, 2),
}
_NAMES_LEAD = 3
_PRIOR_STRENGTH = 2  # the penalty on a squared log ratio, in images' worth of loss


@register_step
class Stacking(Step):
    name = "weigh"
    stage = 40

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._trust = 0.0

    def requested(self, method: str) -> bool:
        return self.has_heads(method) and len(self.setup.frontend.preprocessing.blocks) > 1

    def propose(self, state: SearchState) -> Proposal | None:
        recipe, held_out = state.recipe, state.held_out
        if recipe.value(self.name) is not True or held_out.heads is None:
            return None
        shares = fit_shares(held_out, offsets_of(self.setup, recipe, held_out), self._prior())
        listed = listed_shares(self.setup.frontend.preprocessing.blocks, shares)
        weighed = recipe.taking(weigh=tuple(round(share, 3) for share in shares.tolist()))
        return Proposal(weighed, f"Weighed on held-out images, the heads count: {listed}.")

    def apply(self, job: TrainingJob, value: bool | tuple[float, ...]) -> TrainingJob:
        self._trust = job.trust
        shares = self._prior() if value is True else torch.tensor(value)
        return replace(job, buffers={**job.buffers, "shares": shares})

    def _prior(self) -> Tensor:
        blocks, clarity = (
            self.setup.frontend.preprocessing.blocks,
            self.setup.covariates.standing_out,
        )
        pairs = torch.tensor([_PRIOR.get(name, (1, 1)) for name in blocks]).float()
        prior = pairs @ torch.tensor([clarity, 1 - clarity])
        # Names that prove right carry over to new styles, which no held-out image can show.
        prior[["words" in name for name in blocks]] *= 1 + _NAMES_LEAD * self._trust**2
        return prior / prior.sum()


def offsets_of(setup: Setup, recipe: Recipe, held_out: HeldOut) -> Tensor:
    """What the recipe's adjustment adds to these logits."""
    if not recipe.value("adjust"):
        return torch.zeros_like(held_out.logits)
    return setup.covariates.offsets(recipe.ignore, setup.data.fold)[held_out.rows]


def listed_shares(blocks: Iterable[str], shares: Tensor) -> str:
    parts = zip(blocks, shares / shares.sum(), strict=True)
    return ", ".join(f"{name} {share:.0%}" for name, share in parts)


@torch.enable_grad()
def fit_shares(held_out: HeldOut, offsets: Tensor, prior: Tensor) -> Tensor:
    """Stacking: the shares under which the labels are likeliest, given what the cues say."""
    heads, label = held_out.heads, held_out.label
    assert heads is not None
    counts = heads.new_tensor(held_out.task.class_counts(label.numpy()))
    weights = 1 / counts[label] if len(counts) else torch.ones(len(label))
    weights = weights / weights.sum()
    log_ratio = torch.zeros(len(prior), requires_grad=True)
    optimiser = torch.optim.LBFGS([log_ratio], max_iter=50, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimiser.zero_grad()
        logits = torch.einsum("h,hnk->nk", prior * log_ratio.exp(), heads) + offsets
        scale = log_ratio.mean()
        penalty = _PRIOR_STRENGTH * (log_ratio - scale).square().sum() + scale.square()
        loss = -weights @ held_out.task.log_likelihood(logits, label)
        loss = loss + penalty * weights.square().sum()
        loss.backward()
        return loss

    optimiser.step(objective)
    return prior * log_ratio.detach().exp()
