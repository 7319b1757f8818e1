"""Learning from unlabelled target images, under the unadapted model's answers as corrected."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from unconfound.console import warn
from unconfound.errors import UnconfoundError
from unconfound.methods import Method, method_class
from unconfound.model.recipe import PLAIN_ERM, Recipe
from unconfound.model.record import Adaptation, ClassChange
from unconfound.pipeline.pseudo_labels import relabel
from unconfound.pipeline.setup import Setup
from unconfound.pipeline.steps.step import Step, Train, TrainingJob, register_step
from unconfound.settings import setting
from unconfound.training.devices import generator
from unconfound.training.feeds import Feed, SubsetFeed
from unconfound.training.selection import logits_of

_FEWEST_IMAGES = 30
_MOST_IMAGES = 10_000


@dataclass(frozen=True)
class AdaptSettings:
    adapt: bool | None = setting(
        None, "Learn from the target's images. Unset: yes, unless the method has its own way."
    )


@register_step
class Adapt(Step):
    name = "adapt"
    stage = 50
    Settings = AdaptSettings
    needs_teacher = True

    def requested(self, method: str) -> bool:
        if self.settings.adapt is not None or self.setup.data.target is None:
            return bool(self.settings.adapt)
        if method_class(method).needs.target:
            return False
        if not can_adapt(self.setup):
            warn(f"The target is not used: adaptation needs {_FEWEST_IMAGES} images or more.")
        return can_adapt(self.setup)

    def check(self, value: bool) -> None:
        if self.setup.data.target is None:
            raise UnconfoundError(
                "Adaptation needs unlabelled images from where the model will run. "
                "Give them with --target, or choose another method."
            )
        if not can_adapt(self.setup):
            raise UnconfoundError(
                f"Adaptation needs at least {_FEWEST_IMAGES} target images. "
                "Add more, or leave out --target."
            )

    def apply(self, job: TrainingJob, value: bool) -> TrainingJob:
        teacher, target = job.teacher, self._target()
        assert teacher is not None
        logits = logits_of(teacher, target)
        label = relabel(logits, self._features(teacher, target), self._usual_logits(job))
        if label.equal(logits.argmax(1)):
            return job  # Nothing speaks against the teacher, so the model stays as it is.
        for_training = self.setup.datasets.target_for_training(job.recipe.ignore)
        assert for_training is not None
        return replace(job, data=job.data.plus(SubsetFeed(for_training, target.rows), label))

    def record_fields(self, recipe: Recipe, train: Train) -> dict[str, Any]:
        if recipe.value(self.name):
            unadapted = recipe.taking(adapt=None)
        elif method_class(recipe.method).needs.target and self.setup.settings.baseline:
            unadapted = PLAIN_ERM  # Such a method cannot be trained without its target.
        else:
            return {}
        before, after = (logits_of(train(r), self._target()).argmax(1) for r in (unadapted, recipe))
        classes, moved = self.setup.data.classes, before != after
        columns = (before, after, before[moved], after[moved])
        counts = [column.bincount(minlength=len(classes)).tolist() for column in columns]
        changes = [ClassChange(*row) for row in zip(classes, *counts, strict=True)]
        return {"adaptation": Adaptation(str(unadapted), len(before), int(moved.sum()), changes)}

    def _target(self) -> SubsetFeed:
        target = self.setup.datasets.target
        assert target is not None
        return SubsetFeed(target, _sample(len(target)))

    @torch.no_grad()
    def _features(self, teacher: Method, target: Feed) -> list[Tensor]:
        """What likeness is measured in: frozen features, or else what the teacher sees."""
        if self.setup.regime != "features":
            return [torch.cat([teacher.represent(x).float().cpu() for x in target.chunks()])]
        features = torch.cat([teacher.encoder(x).cpu() for x in target.chunks()])
        return [features[:, block] for block in self.setup.frontend.preprocessing.blocks.values()]

    def _usual_logits(self, job: TrainingJob) -> Tensor:
        assert job.teacher is not None
        rows, classes = job.fold.train, len(self.setup.data.classes)
        rows = rows[_sample(len(rows))]
        logits = logits_of(job.teacher, self.setup.datasets.for_scoring((), rows))
        label = self.setup.data.label[rows]
        sums = torch.zeros(classes, classes).index_add_(0, label, logits)
        return sums / label.bincount(minlength=classes).clamp_min(1)[:, None]


def can_adapt(setup: Setup) -> bool:
    return setup.data.target is not None and len(setup.data.target) >= _FEWEST_IMAGES


def _sample(count: int) -> Tensor:
    return torch.randperm(count, generator=generator("adaptation"))[:_MOST_IMAGES]
