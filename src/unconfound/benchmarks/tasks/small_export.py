"""What `export --small` keeps of a model's accuracy under a shift."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch

from unconfound import commands
from unconfound.benchmarks.benchmark import (
    Benchmark,
    Metric,
    Profile,
    Row,
    Scores,
    Trials,
    register_benchmark,
)
from unconfound.benchmarks.datasets.sampling import of_each_cell, shuffled_part
from unconfound.benchmarks.datasets.sites import PAIRS
from unconfound.benchmarks.tasks.pacs_confounded import PacsConfounded, PacsConfoundedDev
from unconfound.benchmarks.tasks.pets_on_scenes import PetsOnScenes
from unconfound.benchmarks.tasks.photos import Waste, cell_accuracies
from unconfound.benchmarks.tasks.sites import Sites
from unconfound.benchmarks.tasks.waterbirds import Waterbirds
from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.export.runtime import ExportedModel
from unconfound.model import Model
from unconfound.model.storage import save_model
from unconfound.pipeline.distillation import StudentSettings
from unconfound.pipeline.distillation.student import starting_network
from unconfound.pipeline.fit import Fitted
from unconfound.pipeline.tuning.network import TRAINING, TunedNetwork, epochs_for
from unconfound.training.batches import TrainingSet
from unconfound.training.feeds import PixelFeed, PixelStore
from unconfound.training.loop import Run
from unconfound.training.selection import logits_of

_PHOTOS = (PacsConfounded, Waste, Waterbirds, PetsOnScenes, PacsConfoundedDev)
_AGREEMENTS = ("agreement", "agreement_untied")


@register_benchmark
class SmallExport(Benchmark):
    name = "small-export"
    summary = "A model beside its export --small, which is distilled on the training images."
    notes = (
        "On Waterbirds, the student's network also learns the labels of the same images plainly.",
    )
    profiles: ClassVar[Mapping[str, Profile]] = {
        "default": Profile("every image"),
        "small": Profile(
            "up to 1,200 training images, and 250 test images of each group",
            training_images=1200,
            test_images=250,
        ),
    }
    metrics: ClassVar = {
        "accuracy": Metric("The model's accuracy"),
        "small_accuracy": Metric("The small export's"),
        "worst": Metric("The model's worst group, or class"),
        "small_worst": Metric("The small export's worst"),
        "plain_worst": Metric("The worst of the same network, trained on the labels"),
        "agreement": Metric("Agreement on the held-back images"),
        "agreement_untied": Metric("The same, with the tie weighted away"),
    }
    rows = ("auto",)
    allows_oracle = False

    def trials(self, row: Row) -> Trials:
        return {name: [name] for name in self._tasks}

    def training(self, trial: str) -> Examples:
        training = self._tasks[trial].training(trial if trial in PAIRS else "train")
        return shuffled_part(training, 0, self.profile.training_images)

    def test(self, split: str) -> Examples:
        test = self._tasks[split].test(split if split in PAIRS else "test")
        return of_each_cell(test, self.profile.test_images)

    def score(self, fitted: Fitted, split: str, test: Examples) -> Scores:
        model, given = fitted.model, fitted.examples
        answers = {"": model.probabilities(test.inputs)}
        with tempfile.TemporaryDirectory() as folder:
            saved, file = Path(folder, "model"), Path(folder, "small.onnx")
            save_model(model, saved, False, "")
            trial = commands.export(saved, file, small=True, images=given.inputs).small
            answers["small_"] = ExportedModel(file).probabilities(test.inputs)
        if split == Waterbirds.name:
            answers["plain_"] = _trained_on_labels(model, given, test)
        scores: Scores = {key: getattr(trial, key, None) for key in _AGREEMENTS}
        for prefix, own in answers.items():
            right = np.array(model.classes)[own.argmax(1)] == test.labels
            scores |= {prefix + key: value for key, value in _scores(right, test).items()}
        return scores

    @cached_property
    def _tasks(self) -> dict[str, Benchmark]:
        kinds = {kind.name: kind for kind in _PHOTOS} | dict.fromkeys(PAIRS, Sites)
        return {
            name: kind(self.data, Benchmark.profiles["default"]) for name, kind in kinds.items()
        }


def _trained_on_labels(model: Model, training: Examples, test: Examples) -> np.ndarray:
    """The test's logits from the student's network, after as many steps on unchanged images."""
    settings = StudentSettings()
    backbone = starting_network(model, None, settings.side)
    task = replace(model.frontend.preprocessing.task(model.task), regime="finetune")
    network = TunedNetwork(backbone, task, lambda batch: batch.x)
    feeds = []
    for examples in (training, test):
        assert isinstance(examples.inputs, Images)
        store = PixelStore(examples.inputs, backbone.size)
        feeds.append(PixelFeed(store, False, model.frontend.device))
    data = TrainingSet(feeds[0], torch.from_numpy(model.task.encode(training.labels)))
    # All its layers learn, as the student's do, so they take the student's rate.
    factor = settings.lr * settings.backbone_lr_factor / TRAINING.lr
    epochs = epochs_for(settings.steps, len(training))
    schedule = replace(TRAINING, epochs=epochs, backbone_lr_factor=factor)
    Run(network, data, schedule, model.record.request.seed).complete(None, None, "Training")
    return logits_of(network, feeds[1]).numpy()


def _scores(right: np.ndarray, test: Examples) -> Scores:
    if test.groups is None:
        cells = [right[test.labels == name].mean() for name in np.unique(test.labels)]
    else:
        cells = list(cell_accuracies(right, test).values())
    return {"accuracy": float(right.mean()), "worst": float(min(cells))}
