"""Deep feature reweighting: train as usual, then refit the last layer on balanced groups."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor

from unconfound.backbones.encoder import Standardiser
from unconfound.distributed import whole_batch
from unconfound.methods.base import Needs, register_method
from unconfound.methods.batch import Batch
from unconfound.methods.erm import Erm, ErmSettings
from unconfound.settings import setting
from unconfound.stats.folds import held_out_by_index
from unconfound.stats.probe import fit_probe


@dataclass(frozen=True)
class DfrSettings(ErmSettings):
    held_out: float = setting(
        0.0,
        "Share of the training set that only the last layer learns from; 0 refits on all of it.",
        pixels=0.2,
        finetune=0.2,
        at_least=0,
        below=1,
    )
    fewest_held_out: int = setting(
        5, "A group with fewer held-out images gives the last layer all its images.", at_least=1
    )
    penalty: float = setting(
        300.0, "L2 penalty of the refitted layer: 1 / C.", pixels=3.0, finetune=3.0, above=0
    )


@register_method
class Dfr(Erm):
    name = "dfr"
    summary = "ERM whose last layer is refitted with every class x group cell weighted equally."
    reference = "Kirichenko et al., Last Layer Re-Training is Sufficient for Robustness (ICLR 2023)"
    Settings: ClassVar[type] = DfrSettings
    needs = Needs(groups=True, classes=True)
    # A frozen backbone has seen no training image. A hidden layer would have memorised them all.
    defaults: ClassVar = {"features": {"hidden": 0}}

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        is_used = (~held_out_by_index(batch.index, self.settings.held_out)).float()
        losses = -batch.log_likelihood(self(batch.x)) * is_used
        return {"cross_entropy": losses.mean() / whole_batch(is_used).mean().clamp_min(1e-12)}

    def refit_weights(self, index: Tensor, group: Tensor) -> Tensor:
        """Each row's weight in the refit. Every group's add up to the same, and all to 1."""
        is_unseen = held_out_by_index(index, self.settings.held_out)
        unseen = group[is_unseen].bincount(minlength=self.task.n_groups)
        is_used = is_unseen | (unseen < self.settings.fewest_held_out)[group]
        weights = is_used / group[is_used].bincount()[group]
        return weights / weights.sum()

    @torch.no_grad()
    def finish(self, batches: Iterable[Batch]) -> None:
        encoded = [replace(batch, x=self.represent(batch.x).float()) for batch in batches]
        groups = [batch.group for batch in encoded if batch.group is not None]
        weights = self.refit_weights(torch.cat([b.index for b in encoded]), torch.cat(groups))
        standardise = Standardiser(self.width)
        standardise.fit(torch.cat([batch.x for batch in encoded]).cpu())
        standardise.to(weights.device)
        offsets = [batch.offset for batch in encoded if batch.offset is not None]
        probe = fit_probe(
            standardise(torch.cat([batch.x for batch in encoded])),
            torch.cat([batch.label for batch in encoded]).numpy(force=True),
            # The weights leave as much information as 1 / sum(weights^2) equal rows would.
            self.settings.penalty * float(weights.square().sum()),
            weights=weights.numpy(force=True),
            offsets=torch.cat(offsets).numpy(force=True) if offsets else None,
            outputs=self.task.n_classes,
        )
        matrix, bias = weights.new_tensor(probe.matrix.T), weights.new_tensor(probe.bias)
        self.classifier.weight.copy_(matrix / standardise.scale)
        self.classifier.bias.copy_(bias - self.classifier.weight @ standardise.mean)
