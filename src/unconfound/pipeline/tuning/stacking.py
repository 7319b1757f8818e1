"""Deciding to tune, and stacking the tuned network's head with the frozen ones."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from unconfound.cues.acquisition import Strengths
from unconfound.errors import UnconfoundError
from unconfound.methods.view_probes import ViewProbes
from unconfound.pipeline.datasets import Datasets
from unconfound.pipeline.setup import Setup
from unconfound.pipeline.steps import HeldOut
from unconfound.pipeline.steps.stacking import fit_shares, listed_shares, offsets_of
from unconfound.pipeline.trainer import Trained, Trainer
from unconfound.pipeline.tuning.changes import (
    acquired,
    allowed_changes,
    borne_changes,
    instability,
)
from unconfound.pipeline.tuning.head import class_head
from unconfound.pipeline.tuning.network import SIDE, train_network

_MOST_WEIGHED_ON = 200


@dataclass(frozen=True)
class Tuning:
    datasets: Datasets  # whose x ends with the tuned network's features
    head: nn.Linear
    shares: Tensor  # of the frozen heads, and then of this one

    def added_to(self, trained: Trained) -> Trained:
        assert isinstance(trained.method, ViewProbes)
        task = self.datasets.frontend.preprocessing.task(self.datasets.data.task)
        shares = tuple(round(share, 3) for share in self.shares.tolist())
        return replace(
            trained,
            recipe=trained.recipe.taking(tune=True, weigh=shares),
            method=trained.method.with_head(self.head, task, torch.tensor(shares)),
            datasets=self.datasets,
            before_tuning=trained.recipe,
        )


def check_tuning(setup: Setup) -> None:
    can_tune = setup.has_views and setup.config.method in ("auto", ViewProbes.name)
    if setup.settings.tune and not can_tune:
        raise UnconfoundError(
            "Tuning adds a head to those on views, so it needs auto on photos, with a frozen ViT. "
            "Leave out the setting 'tune', or train the whole backbone with --finetune."
        )


def tune(trainer: Trainer, trained: Trained) -> tuple[Tuning | None, list[str]]:
    """Tune if changes that the labels bear move an image further than another image lies."""
    setup, recipe, is_asked = trainer.setup, trained.recipe, trainer.setup.settings.tune
    may_decide = is_asked is None and setup.config.method == "auto" and len(setup.data.fold.val)
    if not (setup.has_views and recipe.method == ViewProbes.name and (is_asked or may_decide)):
        return None, []

    # The first look is the cheaper one, and it is enough for photos that the backbones know.
    strengths = allowed_changes(setup)
    moved = None if is_asked else instability(setup, recipe, strengths)
    if moved is None or moved > 1:
        backbone = setup.frontend.trainable(SIDE).to(setup.frontend.device).eval()
        strengths = borne_changes(setup, recipe, backbone)
        moved = None if is_asked else instability(setup, recipe, strengths)
    reasons = _reasons(strengths, moved)
    if moved is not None and moved <= 1:
        return None, reasons

    network = train_network(trainer, recipe, backbone, strengths)
    datasets = setup.datasets.through(setup.frontend.with_tuned(network.encoder))
    frozen = trained.method.get_buffer("shares").cpu()
    head = (
        class_head(setup, recipe, datasets) if setup.data.task.name == "classes" else network.head
    )
    tuning = Tuning(datasets, head, torch.cat([frozen / frozen.sum(), torch.ones(1)]) / 2)
    if len(setup.data.fold.val):
        tuning = replace(tuning, shares=_shares(trainer, tuning, trained, strengths))
    listed = listed_shares(datasets.frontend.preprocessing.blocks, tuning.shares)
    return tuning, [*reasons, f"Weighed under the same changes, the heads count: {listed}."]


@torch.no_grad()
def _shares(trainer: Trainer, tuning: Tuning, trained: Trained, strengths: Strengths) -> Tensor:
    """Each head's share, times the scale at which it alone is calibrated on held-out images.

    Far from the training set a frozen head is confidently wrong, so changed images count too. A
    few dozen images cannot weigh the heads against each other: they would trust one by luck.
    """
    setup, recipe, method = trainer.setup, trained.recipe, tuning.added_to(trained).method
    assert isinstance(method, ViewProbes)
    val = setup.data.fold.val
    rows = val[:: -(-len(val) // _MOST_WEIGHED_ON)]
    changed = tuning.datasets.frontend.feed(acquired(setup, recipe, strengths, rows))
    feeds = tuning.datasets.for_scoring(recipe.ignore, rows), changed
    heads = torch.cat([method.head_logits(x).cpu() for f in feeds for x in f.chunks()], dim=1)
    rows = rows.repeat(2)
    held_out = HeldOut(rows, heads.mean(0), setup.data.label[rows], heads, setup.data.task)
    offsets = offsets_of(setup, recipe, held_out)

    def scale(logits: Tensor) -> Tensor:
        return fit_shares(replace(held_out, heads=logits[None]), offsets, prior=torch.ones(1))

    shares = tuning.shares * torch.cat([scale(head) for head in heads])
    return shares * scale(torch.einsum("h,hnk->nk", shares, heads))


def _reasons(strengths: Strengths, moved: float | None) -> list[str]:
    lines = []
    if lost := [name for name, strength in strengths.items() if not strength]:
        lines.append(f"The labels cannot be told after a change of {' or '.join(lost)}.")
    names = [name if s == 1 else f"{name} (half)" for name, s in strengths.items() if s]
    changes = f"random changes of {', '.join(names)}" if names else "no changes"
    if moved is None:
        return [*lines, f"As you asked, the backbone is tuned under {changes}."]
    verdict = "So the backbone is tuned under them" if moved > 1 else "So nothing is tuned"
    return [
        *lines,
        f"Under {changes}, an image's frozen features move {moved**0.5:.2f} times as far as two "
        f"images lie apart. {verdict}.",
    ]
