"""Drawing batches. A batch depends only on the seed and its step, so a run can resume anywhere."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from unconfound.distributed import rank, world_size
from unconfound.methods.base import Needs
from unconfound.methods.batch import ANY_CLASSES, Batch, TargetBatch
from unconfound.targets import Target
from unconfound.training.devices import generator
from unconfound.training.feeds import Feed


@dataclass(frozen=True)
class TrainingSet:
    feed: Feed
    label: Tensor
    group: Tensor | None = None
    offset: Tensor | None = None
    target: Feed | None = None
    task: Target = ANY_CLASSES
    weight: Tensor | None = None  # rows are drawn in proportion to it


@dataclass(frozen=True)
class _Epoch:
    """Row numbers for one pass: the examples, an x' for each, and a target image for each."""

    rows: Tensor
    partners: Tensor
    targets: Tensor


class Batches:
    def __init__(self, data: TrainingSet, needs: Needs, steps_per_epoch: int, seed: int) -> None:
        self.data, self.needs, self.steps_per_epoch, self.seed = data, needs, steps_per_epoch, seed
        self._current: tuple[int, _Epoch] | None = None

    def at(self, step: int, progress: float) -> tuple[Batch, float]:
        """This process's part of a step's batch, and the share of the batch that it is."""
        number, position = divmod(step, self.steps_per_epoch)
        if self._current is None or self._current[0] != number:
            self._current = number, self._draw_epoch(number, self._weights())
        start, stop = self._bounds(position)
        first, last = (start + (stop - start) * r // world_size() for r in (rank(), rank() + 1))
        batch = self._assemble(self._current[1], slice(first, last), progress)
        return batch, (last - first) / (stop - start)

    def one_pass(self) -> Iterator[Batch]:
        """Every example once, shuffled, and the same in every process."""
        epoch = self._draw_epoch(-1, weights=None)
        for position in range(self.steps_per_epoch):
            yield self._assemble(epoch, slice(*self._bounds(position)), progress=1.0)

    def _bounds(self, position: int) -> tuple[int, int]:
        count, steps = len(self.data.label), self.steps_per_epoch
        return position * count // steps, (position + 1) * count // steps

    def _weights(self) -> Tensor | None:
        if self.needs.balanced_groups and (group := self.data.group) is not None:
            return 1 / group.bincount()[group].double()
        return self.data.weight

    def _draw_epoch(self, number: int, weights: Tensor | None) -> _Epoch:
        data, count = self.data, len(self.data.label)
        random = generator(self.seed, "epoch", number)
        if weights is not None:
            rows = torch.multinomial(weights, count, replacement=True, generator=random)
        else:
            rows = torch.randperm(count, generator=random)
        partners = targets = rows
        if self.needs.context:
            alike = torch.from_numpy(data.task.alike(data.label.numpy()))
            partners = same_class_partners(alike, random)[rows]
        if self.needs.target and data.target is not None:
            targets = torch.randperm(max(count, len(data.target)), generator=random)
            targets = targets[:count] % len(data.target)
        return _Epoch(rows, partners, targets)

    def _assemble(self, epoch: _Epoch, part: slice, progress: float) -> Batch:
        data, rows = self.data, epoch.rows[part]
        device = data.feed.device
        target = None
        if self.needs.target and data.target is not None:
            target = TargetBatch(data.target.x(epoch.targets[part]))
        return Batch(
            x=data.feed.x(rows),
            label=data.label[rows].to(device),
            index=rows.to(device),
            progress=progress,
            group=None if data.group is None else data.group[rows].to(device),
            context=data.feed.context(epoch.partners[part]) if self.needs.context else None,
            target=target,
            offset=None if data.offset is None else data.offset[rows].to(device),
            background=data.feed.background(rows) if self.needs.background else None,
            task=data.task,
        )


def same_class_partners(label: Tensor, random: torch.Generator) -> Tensor:
    """For each row, another row of its class. A class with one image is its own partner."""
    shuffled = torch.randperm(len(label), generator=random)
    by_class = shuffled[label[shuffled].argsort(stable=True)]
    partners = torch.empty_like(by_class)
    partners[by_class] = torch.cat(
        [rows.roll(1) for rows in by_class.split(label.bincount().tolist())]
    )
    return partners
