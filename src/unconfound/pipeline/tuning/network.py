"""The tuned network, and its run through the training loop."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from unconfound.allocator import release_freed_memory
from unconfound.backbones.onednn import OneDnnProducts
from unconfound.backbones.tunable import Tunable
from unconfound.console import duration, note
from unconfound.cues.acquisition import Strengths, some_changes
from unconfound.data.images import Size
from unconfound.methods.base import Method, Needs, NoSettings, Task
from unconfound.methods.batch import Batch
from unconfound.model.recipe import Recipe
from unconfound.pipeline.setup import Setup
from unconfound.pipeline.trainer import Trainer
from unconfound.training.feeds import PixelFeed, PixelStore, SubsetFeed
from unconfound.training.loop import Run
from unconfound.training.settings import TrainingSettings

SIDE = 126
_SMOOTHING = 0.1
_KEPT_PATCHES = 0.6  # in training, which then costs as much less
_ROOM_TO_ZOOM = 4 / 3
_USUAL_IMAGES = 300
# Under every change from the first step, the network can collapse to one answer.
_FIRST_SHARE, _RAMP = 0.25, 0.3
TRAINING = TrainingSettings(
    batch_size=16, lr=5e-4, backbone_lr_factor=0.2, rise=0.15, clip=1.0, checks=1
)


class TunedNetwork(Method):
    """A linear head on a pretrained backbone, whose attention, norms and biases learn."""

    needs = Needs(balanced_groups=True)
    encoder: Tunable

    def __init__(self, encoder: Tunable, task: Task, change: Callable[[Batch], Tensor]) -> None:
        """`change` gives the pixels to learn from, at any size."""
        super().__init__(encoder, task, NoSettings())
        self.change, self.head = change, nn.Linear(encoder.width, task.n_classes)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)
        # The MLPs hold two thirds of the weights, and a few hundred images need not move them.
        for name, parameter in encoder.named_parameters():
            parameter.requires_grad_("mlp" not in name or parameter.ndim == 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encoder(x))

    def changed_pixels(self, batch: Batch) -> Tensor:
        with torch.autocast(batch.x.device.type, enabled=False):
            return F.interpolate(
                self.change(batch), self.encoder.size, mode="bilinear", antialias=True
            )

    def on_changed(self, batch: Batch) -> Tensor:
        """The head's outputs for changed images, of which some patches are dropped."""
        x, device = self.changed_pixels(batch), batch.x.device
        order = torch.rand(len(x), self.encoder.grid**2, device=device).argsort(1)
        with fast_kernels(device):
            features = self.encoder(x, order[:, : round(_KEPT_PATCHES * order.shape[1])])
        with torch.autocast(device.type, enabled=False):
            return self.head(features.float())

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.on_changed(batch)
        # Label smoothing for any task: each image also gets a little of every other's label.
        of_others = batch.task.log_likelihood(
            logits[:, None].expand(-1, len(logits), -1), batch.label
        )
        return {
            "cross_entropy": (1 - _SMOOTHING) * batch.cross_entropy(logits),
            "smoothing": -_SMOOTHING * of_others.mean(),
        }


@contextmanager
def fast_kernels(device: torch.device) -> Iterator[None]:
    """With AVX-512 and so few tokens, these save 40% of a step in bfloat16, and 25% in float32."""
    with ExitStack() as kernels:
        if device.type == "cpu":
            kernels.enter_context(sdpa_kernel(SDPBackend.MATH))
            if not torch.is_autocast_enabled("cpu"):
                kernels.enter_context(OneDnnProducts())
        yield


def with_room_to_zoom(size: Size) -> Size:
    """The size at which images are changed, for a network of `size`."""
    return round(_ROOM_TO_ZOOM * size[0]), round(_ROOM_TO_ZOOM * size[1])


def epochs_for(steps: int, images: int) -> int:
    """`steps` suit a few hundred images, and grow as the root of their count."""
    wanted = steps * max(1, images / _USUAL_IMAGES) ** 0.5
    return max(1, round(wanted / TRAINING.steps_per_epoch(images)))


def train_network(
    trainer: Trainer, recipe: Recipe, backbone: Tunable, strengths: Strengths
) -> TunedNetwork:
    """On the training rows, with the recipe's interventions, offsets and weights."""
    setup, fold = trainer.setup, trainer.setup.data.fold
    transforms = [setup.datasets.intervention(recipe.ignore)] if recipe.ignore else []
    store = PixelStore(setup.data.images, with_room_to_zoom(backbone.size))
    feed = SubsetFeed(PixelFeed(store, False, setup.frontend.device, transforms), fold.train)
    data = replace(trainer.job(recipe, fold).data, feed=feed, group=_cells(setup, recipe))
    if data.group is not None and setup.covariates.attributes:
        data = replace(data, offset=None)  # Drawn alike, the cells leave no tie to adjust for.

    epochs = epochs_for(setup.settings.tuning_steps, len(feed))
    epochs = min(epochs, setup.config.settings.get("epochs") or epochs)
    task = replace(setup.frontend.preprocessing.task(setup.data.task), regime="finetune")

    def change(batch: Batch) -> Tensor:
        share = _FIRST_SHARE + batch.progress / _RAMP
        return some_changes(batch.x, strengths, share, torch.default_generator)

    release_freed_memory()
    network = TunedNetwork(backbone, task, change)
    # Noisy updates of the lower layers can wreck the features of all the others.
    backbone.freeze_lower_half()
    run = Run(network, data, replace(TRAINING, epochs=epochs), setup.config.seed)
    note(
        f"Tuning the backbone takes about {duration(run.estimate_seconds())}. "
        "--set tune=false leaves it out."
    )
    run.complete(None, trainer.checkpoint(recipe.taking(tune=True), fold), "Tuning")
    return network


def _cells(setup: Setup, recipe: Recipe) -> Tensor | None:
    """Each training row's class, crossed with its values of the attributes that are removed."""
    data = setup.data
    if data.task.name != "classes":
        return None
    removed = setup.covariates.attributes.values() if recipe.value("adjust") else []
    table = np.column_stack([data.label.numpy(), *removed])[data.fold.train.numpy()]
    return torch.from_numpy(np.unique(table, axis=0, return_inverse=True)[1].ravel())
