"""The small network, and its training on the teacher's logits."""

from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor, nn
from torch.nn import functional as F

from unconfound.backbones.pretrained import load_backbone
from unconfound.backbones.tunable import Tunable, tunable
from unconfound.console import duration, note
from unconfound.data.images import Images
from unconfound.methods.base import Needs, Task
from unconfound.methods.batch import Batch
from unconfound.model.frontend import TUNED, Frontend, Preprocessing
from unconfound.model.model import Model
from unconfound.model.ood import Familiarity
from unconfound.pipeline.backbone import DEFAULT_BACKBONE
from unconfound.pipeline.distillation.changes import Changes
from unconfound.pipeline.tuning.network import (
    SIDE,
    TRAINING,
    TunedNetwork,
    epochs_for,
    fast_kernels,
    with_room_to_zoom,
)
from unconfound.settings import setting
from unconfound.training.batches import TrainingSet
from unconfound.training.devices import own_random_state, reseed
from unconfound.training.feeds import PixelFeed, PixelStore
from unconfound.training.loop import Run

_MOST_FOR_FAMILIARITY = 500
_BATCHES_FOR_THE_HEAD, _RIDGE = 40, 2.0


@dataclass(frozen=True)
class StudentSettings:
    side: int = setting(SIDE, "The side of the student's images.", at_least=16, at_most=512)
    steps: int = setting(220, "For 300 images, growing as the root of the count.", at_least=1)
    lr: float = setting(1e-4, "The learning rate of the student's head.", above=0)
    backbone_lr_factor: float = setting(0.3, "The backbone's share of that.", at_least=0)


class Student(TunedNetwork):
    """It must give the teacher's logits on changed images too.

    Its labels hold those, and then the teacher's most robust features: the tuned ones, or those of
    the object alone. A few logits could be matched by way of the shortcut, and those cannot.
    """

    needs = Needs()

    def __init__(
        self, encoder: Tunable, task: Task, changes: Changes, name: str, labels: Tensor
    ) -> None:
        super().__init__(encoder, task, lambda b: changes(b.x, b.index, torch.default_generator))
        self.head, self.__dict__["name"] = nn.Linear(encoder.width, labels.shape[1]), name
        self.register_buffer("spread", labels[:, : task.n_classes].square().mean().sqrt())

    def forward(self, x: Tensor) -> Tensor:
        return self.get_buffer("spread") * super().forward(x)[:, : self.task.n_classes]

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        outputs, count, spread = (
            self.on_changed(batch),
            self.task.n_classes,
            self.get_buffer("spread"),
        )
        logits = self.task.target.scaled(spread * outputs[:, :count])
        terms = {"logits": ((logits - batch.label[:, :count]) / spread).square().mean()}
        if outputs.shape[1] > count:
            terms["features"] = F.mse_loss(outputs[:, count:], batch.label[:, count:])
        return terms

    @torch.no_grad()
    def start_head(self, run: Run) -> None:
        """By ridge regression, so that the first steps do not wreck the pretrained features."""
        batches = islice(run.batches.one_pass(), _BATCHES_FOR_THE_HEAD)
        with own_random_state(run.device), fast_kernels(run.device):
            reseed(run.device, run.seed, "head")
            seen = [
                (self.encoder.eval()(self.changed_pixels(b)), b.label, b.index) for b in batches
            ]
        x, y, rows = (torch.cat(part).cpu() for part in zip(*seen, strict=True))
        weight = run.batches.data.weight
        counts = None if weight is None else (weight[rows] / weight[rows].mean()).numpy()
        y[:, : self.task.n_classes] /= float(self.get_buffer("spread"))
        ridge = Ridge(alpha=float(x.var(0).sum()) * _RIDGE).fit(x.numpy(), y.numpy(), counts)
        self.head.weight.copy_(torch.tensor(ridge.coef_))
        self.head.bias.copy_(torch.tensor(ridge.intercept_))
        self.train()


def distilled(
    teacher: Model,
    images: Images,
    logits: Tensor,
    changes: Changes,
    weights: Tensor | None,
    backbone: str | None,
    settings: StudentSettings,
    checkpoint: Path | None = None,
) -> Model:
    """A model of one network, on the CPU, with the teacher's task, thresholds and decoding."""
    network, task = starting_network(teacher, backbone, settings.side), teacher.task
    spec = Preprocessing(
        "finetune",
        network.name,
        network.size,
        architecture=network.architecture,
        decoding=teacher.decoding,
    )
    if task.name == "classes":  # Only the differences between their logits count.
        logits = logits - logits.mean(1, keepdim=True)
    labels, blocks = logits, teacher.frontend.preprocessing.blocks
    if block := blocks.get(TUNED) or blocks.get("object"):
        x = torch.from_numpy(np.concatenate(list(teacher.apply(lambda x: x[:, block], images))))
        labels = torch.cat([logits, (x - x.mean(0)) / x.var(0).mean().sqrt()], dim=1)
    student = Student(network, spec.task(task), changes, teacher.method.name, labels)
    store = PixelStore(images, with_room_to_zoom(network.size))
    feed = PixelFeed(store, False, teacher.frontend.device)
    training = replace(
        TRAINING,
        epochs=epochs_for(settings.steps, len(images)),
        lr=settings.lr,
        backbone_lr_factor=settings.backbone_lr_factor,
    )
    data = TrainingSet(feed, labels, weight=weights)
    run = Run(student, data, training, teacher.record.request.seed)
    student.start_head(run)
    note(f"Distilling into {network.name} takes about {duration(run.estimate_seconds())}.")
    run.complete(None, checkpoint, "Distilling")

    frontend = Frontend(spec, torch.device("cpu"), network)
    model = Model(task, frontend, student.cpu(), teacher.record, decision=teacher.decision)
    some = images.subset(range(min(len(images), _MOST_FOR_FAMILIARITY)))
    rule = Familiarity.fit(np.concatenate(list(model.apply(model.familiarity_vectors, some))))
    return replace(model, reference=rule.to_arrays() if rule else {})


def starting_network(teacher: Model, name: str | None, side: int) -> Tunable:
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
