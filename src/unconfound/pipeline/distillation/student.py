"""The small network, and its training on the teacher's logits."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from unconfound.backbones.pretrained import load_backbone
from unconfound.backbones.tunable import Tunable, tunable
from unconfound.console import duration, note
from unconfound.data.images import Images
from unconfound.methods.base import Needs, Task
from unconfound.methods.batch import Batch
from unconfound.model.frontend import Frontend, Preprocessing
from unconfound.model.model import Model
from unconfound.model.ood import Familiarity
from unconfound.pipeline.backbone import DEFAULT_BACKBONE
from unconfound.pipeline.distillation.changes import Changes
from unconfound.pipeline.tuning.network import (
    SIDE,
    TRAINING,
    TunedNetwork,
    epochs_for,
    with_room_to_zoom,
)
from unconfound.settings import setting
from unconfound.training.batches import TrainingSet
from unconfound.training.feeds import PixelFeed, PixelStore
from unconfound.training.loop import Run

_MOST_FOR_FAMILIARITY = 2000


@dataclass(frozen=True)
class StudentSettings:
    side: int = setting(SIDE, "The side of the student's images.", at_least=16, at_most=512)
    steps: int = setting(400, "For 300 images, growing as the root of the count.", at_least=1)
    lr: float = setting(2e-4, "The learning rate of the student's head.", above=0)
    backbone_lr_factor: float = setting(0.15, "The backbone's share of that.", at_least=0)


class Student(TunedNetwork):
    """Its labels are the teacher's logits, which it must give on changed images too."""

    needs = Needs()

    def __init__(
        self, encoder: Tunable, task: Task, changes: Changes, name: str, spread: float
    ) -> None:
        super().__init__(encoder, task, lambda b: changes(b.x, b.index, torch.default_generator))
        self.__dict__["name"], self.spread = name, spread

    def forward(self, x: Tensor) -> Tensor:
        return self.spread * super().forward(x)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.task.target.scaled(self.spread * self.on_changed(batch))
        return {"squared_error": ((logits - batch.label) / self.spread).square().mean()}


def distilled(
    teacher: Model,
    images: Images,
    logits: Tensor,
    changes: Changes,
    backbone: str | None,
    settings: StudentSettings,
    checkpoint: Path | None = None,
) -> Model:
    """A model of one network, on the CPU, with the teacher's task, thresholds and decoding."""
    network, task = _starting_network(teacher, backbone, settings.side), teacher.task
    spec = Preprocessing(
        "finetune",
        network.name,
        network.size,
        architecture=network.architecture,
        decoding=teacher.decoding,
    )
    if task.name == "classes":  # Only the differences between their logits count.
        logits = logits - logits.mean(1, keepdim=True)
    spread = float(logits.square().mean().sqrt())
    student = Student(network, spec.task(task), changes, teacher.method.name, spread)
    store = PixelStore(images, with_room_to_zoom(network.size))
    feed = PixelFeed(store, False, teacher.frontend.device)
    training = replace(
        TRAINING,
        epochs=epochs_for(settings.steps, len(images)),
        lr=settings.lr,
        backbone_lr_factor=settings.backbone_lr_factor,
    )
    run = Run(student, TrainingSet(feed, logits), training, teacher.record.request.seed)
    note(f"Distilling into {network.name} takes about {duration(run.estimate_seconds())}.")
    run.complete(None, checkpoint, "Distilling")

    frontend = Frontend(spec, torch.device("cpu"), network)
    model = Model(task, frontend, student.cpu(), teacher.record, decision=teacher.decision)
    some = images.subset(range(min(len(images), _MOST_FOR_FAMILIARITY)))
    rule = Familiarity.fit(np.concatenate(list(model.apply(model.familiarity_vectors, some))))
    return replace(model, reference=rule.to_arrays() if rule else {})


def _starting_network(teacher: Model, name: str | None, side: int) -> Tunable:
    """Unless one is named: the teacher's own tuned backbone, if that is the default one."""
    network, tuned = load_backbone(name or DEFAULT_BACKBONE), teacher.frontend.tuned
    student = tunable(network.name, network.architecture, side, network.folder)
    if (
        name is None
        and tuned is not None
        and teacher.frontend.preprocessing.backbone == student.name
    ):
        student.load_state_dict(tuned.state_dict())
    return student
