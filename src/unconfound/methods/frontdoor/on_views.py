"""Front-door on views: z is a noisy object view, and x' a background view.

P(y | z, x') is fitted on observed pairs, each object with its own background. Eq. 2 also needs it
for pairs that hardly occur, so the head is additive, which extends to them:

    P(y | z, x') ∝ exp(g(z)) P(y | x')

Classes count as equally common, since a rare one would else lose in the average over x'.
"""

from collections.abc import Iterable
from typing import ClassVar

import torch
from torch import Tensor, nn

from unconfound.backbones.encoder import Encoder
from unconfound.methods.background import BackgroundComponents
from unconfound.methods.base import Needs, Task, register_on_views
from unconfound.methods.batch import Batch
from unconfound.methods.frontdoor.method import FrontDoor, FrontDoorSettings


@register_on_views
class FrontDoorOnViews(FrontDoor):
    needs = Needs(context=True, background=True)
    defaults: ClassVar = {"features": {"mediator_dropout": 0.2}}

    def __init__(self, encoder: Encoder, task: Task, settings: FrontDoorSettings) -> None:
        self.removes_background = settings.branch in ("background", None)
        super().__init__(encoder, task, settings)
        if self.removes_background:
            self.from_background = nn.Linear(settings.hidden, task.n_classes)

    def new_branch(self) -> Encoder:
        if not self.removes_background:
            return super().new_branch()
        return BackgroundComponents(self.task.background_width, self.settings.components)

    def contexts(self, batch: Batch) -> Tensor:
        if not self.removes_background:
            return super().contexts(batch)
        assert batch.background is not None
        return batch.background

    def head(self, z_part: Tensor, context_part: Tensor) -> Tensor:
        if not self.removes_background:
            return super().head(z_part, context_part)
        return self.classifier(z_part.relu()) + self.from_background(context_part.relu()).detach()

    def head_loss(self, batch: Batch, z_part: Tensor, context_part: Tensor) -> dict[str, Tensor]:
        counts = z_part.new_tensor(self.task.class_counts or [1] * self.task.n_classes)
        log_prior = counts.clamp_min(1).log()
        terms = {"cross_entropy": batch.cross_entropy(self.head(z_part, context_part) + log_prior)}
        if self.removes_background:
            alone = self.from_background(context_part.relu())
            terms["background_alone"] = batch.cross_entropy(alone + log_prior)
        return terms

    def draw_bank(self, batches: Iterable[Batch]) -> None:
        if self.task.target.name != "classes":
            super().draw_bank(batches)
            return
        pairs = [(self.encode_context(self.contexts(batch)), batch.label) for batch in batches]
        encoded, label = (torch.cat(column) for column in zip(*pairs, strict=True))
        self.fill_bank(encoded[evenly_by_class(label.cpu(), len(self.bank))])


def evenly_by_class(label: Tensor, count: int) -> Tensor:
    """`count` rows, with the classes equally often: a systematic sample."""
    order = label.argsort(stable=True)
    reach = (1 / label.bincount()[label[order]].double()).cumsum(0)
    return order[torch.searchsorted(reach, (torch.arange(count) + 0.5) / count * reach[-1])]
