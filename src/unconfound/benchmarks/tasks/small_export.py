"""What `export --small` keeps of a model's accuracy under a shift."""

import tempfile
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np

from unconfound import commands
from unconfound.benchmarks.benchmark import (
    Benchmark,
    Metric,
    Row,
    Scores,
    Trials,
    register_benchmark,
)
from unconfound.benchmarks.datasets.sites import PAIRS
from unconfound.benchmarks.tasks.pacs_confounded import PacsConfounded
from unconfound.benchmarks.tasks.pets_on_scenes import PetsOnScenes
from unconfound.benchmarks.tasks.photos import Waste, cell_accuracies
from unconfound.benchmarks.tasks.sites import Sites
from unconfound.benchmarks.tasks.waterbirds import Waterbirds
from unconfound.data.examples import Examples
from unconfound.export.runtime import ExportedModel
from unconfound.model.predictor import Predictor
from unconfound.model.storage import save_model
from unconfound.pipeline.fit import Fitted

_PHOTOS = (PacsConfounded, Waste, Waterbirds, PetsOnScenes)


@register_benchmark
class SmallExport(Benchmark):
    name = "small-export"
    summary = "A model beside its export --small, which is distilled on the training images."
    notes = ("The recipe of distilling was chosen on pets-on-scenes and pacs-confounded.",)
    metrics: ClassVar = {
        "accuracy": Metric("The model's accuracy"),
        "small_accuracy": Metric("The small export's"),
        "worst": Metric("The model's worst group, or class"),
        "small_worst": Metric("The small export's worst"),
        "agreement": Metric("Agreement on the held-back images"),
    }
    rows = ("auto",)
    allows_oracle = False

    def trials(self, row: Row) -> Trials:
        return {name: [name] for name in self._tasks}

    def training(self, trial: str) -> Examples:
        return self._tasks[trial].training(trial if trial in PAIRS else "train")

    def test(self, split: str) -> Examples:
        return self._tasks[split].test(split if split in PAIRS else "test")

    def score(self, fitted: Fitted, split: str, test: Examples) -> Scores:
        with tempfile.TemporaryDirectory() as folder:
            model, file = Path(folder, "model"), Path(folder, "small.onnx")
            save_model(fitted.model, model, False, "")
            trial = commands.export(model, file, small=True, images=fitted.examples.inputs).small
            small = {f"small_{key}": v for key, v in _scores(ExportedModel(file), test).items()}
        own = {"agreement": trial and trial.agreement, "recipe": str(fitted.model.record.recipe)}
        return _scores(fitted.model, test) | small | own

    @cached_property
    def _tasks(self) -> dict[str, Benchmark]:
        kinds = {kind.name: kind for kind in _PHOTOS} | dict.fromkeys(PAIRS, Sites)
        return {name: kind(self.data, self.profile) for name, kind in kinds.items()}


def _scores(model: Predictor, test: Examples) -> Scores:
    right = np.array(model.classes)[model.probabilities(test.inputs).argmax(1)] == test.labels
    if test.groups is None:
        cells = [right[test.labels == name].mean() for name in np.unique(test.labels)]
    else:
        cells = list(cell_accuracies(right, test).values())
    return {"accuracy": float(right.mean()), "worst": float(min(cells))}
