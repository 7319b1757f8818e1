"""Learning from a few labelled target images, repeated until they count."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unconfound.data.clusters import cluster_numbers
from unconfound.data.examples import Examples
from unconfound.data.splits import encode
from unconfound.model.recipe import Recipe
from unconfound.model.record import TargetLabels
from unconfound.pipeline.steps.step import Step, Train, TrainingJob, register_step
from unconfound.stats.folds import fold_numbers
from unconfound.training.feeds import Feed, SubsetFeed
from unconfound.training.selection import logits_of

_WEIGHT = 0.2  # of all of them together, beside the training images'
_FOLDS = 4


@register_step
class LearnTargetLabels(Step):
    """Its value is true, or while it is cross-validated the folds to learn from."""

    name = "target_labels"
    stage = 45  # before adaptation, whose teacher then knows them

    def requested(self, method: str) -> bool:
        return self.setup.data.target_labels is not None

    def apply(self, job: TrainingJob, value: bool | tuple[int, ...]) -> TrainingJob:
        rows = torch.arange(len(self._label))
        if value is not True:
            rows = rows[torch.isin(self._folds, torch.tensor(value))]
        rows = rows.repeat(math.ceil(_WEIGHT * len(job.data.label) / len(rows)))
        feed = self.setup.datasets.varied(self._feed, job.recipe.ignore)
        return replace(job, data=job.data.plus(SubsetFeed(feed, rows), self._label[rows]))

    def record_fields(self, recipe: Recipe, train: Train) -> dict[str, Any]:
        if not recipe.value(self.name):
            return {}
        folds, count = self._folds.unique().tolist(), len(self._label)
        # On pixels, each fold would cost as much as the whole fit.
        if self.setup.regime != "features" or len(folds) < 2:
            return {self.name: TargetLabels(count, None, None)}

        def is_right(learnt: tuple[int, ...]) -> Tensor:
            method = train(recipe.taking(target_labels=learnt))
            return logits_of(method, self._feed).argmax(1) == self._label

        others = {fold: tuple(other for other in folds if other != fold) for fold in folds}
        right = sum(int(is_right(others[fold])[self._folds == fold].sum()) for fold in folds)
        return {self.name: TargetLabels(count, right / count, int(is_right(()).sum()) / count)}

    @property
    def _examples(self) -> Examples:
        assert self.setup.data.target_labels is not None
        return self.setup.data.target_labels

    @cached_property
    def _feed(self) -> Feed:
        setup = self.setup
        return setup.frontend.feed(self._examples.inputs, setup.datasets.precision, keep=True)

    @cached_property
    def _label(self) -> Tensor:
        return torch.from_numpy(encode(self._examples.labels, self.setup.data.classes))

    @cached_property
    def _folds(self) -> Tensor:
        clusters: np.ndarray = cluster_numbers(self._examples)  # Copies stay in one fold.
        seed = self.setup.config.seed
        return torch.from_numpy(fold_numbers(self._label.numpy(), clusters, _FOLDS, seed))
