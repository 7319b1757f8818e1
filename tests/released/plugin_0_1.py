"""A method, a cue and a benchmark, written against release 0.1. It uses what the docs showed."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from unconfound.benchmarks import Benchmark, Metric, Profile, Row, register_benchmark
from unconfound.cues import Cue, register_cue
from unconfound.cues.cue import Transform
from unconfound.cues.sample import Sample
from unconfound.data.reading import read_labelled
from unconfound.inspection.metrics import score
from unconfound.methods import (
    Erm,
    ErmSettings,
    Method,
    Needs,
    register_method,
    setting,
    whole_batch,
)


@dataclass(frozen=True)
class PenalisedSettings(ErmSettings):
    penalty: float = setting(0.01, "Weight of the squared logits.", pixels=0.1, at_least=0)


@register_method
class Penalised(Erm):
    name = "penalised"
    Settings = PenalisedSettings

    def loss(self, batch):
        logits = self(batch.x)
        penalty = self.settings.penalty * logits.square().mean()
        return {"cross_entropy": batch.cross_entropy(logits), "penalty": penalty}


@register_method
class Greedy(Method):
    """Uses every member that a method may define, and everything that a batch may hold."""

    name = "greedy"
    summary = "Needs everything."
    reference = "None"
    needs = Needs(target=True, groups=True, balanced_groups=True, context=True)
    defaults: ClassVar = {"pixels": {"lr": 0.02}}

    def __init__(self, encoder, task, settings):
        super().__init__(encoder, task, settings)
        self.head = nn.Linear(self.encoder.width, task.n_classes)
        self.register_buffer("finished_on", torch.zeros(()))

    def represent(self, x):
        return self.encoder(x)

    def forward(self, x):
        return self.head(self.represent(x))

    def loss(self, batch):
        assert len(batch.context) and len(batch.group) == len(batch.x)
        source, target = (whole_batch(self.encoder(x)) for x in (batch.x, batch.target.x))
        gap = (source.mean(0) - target.mean(0)).square().mean()
        return {"fit": -batch.log_likelihood(self(batch.x)).mean(), "gap": gap}

    def finish(self, batches):
        self.finished_on.fill_(sum(len(batch.x) for batch in batches))

    def diagnostics(self):
        return {"finished_on": float(self.finished_on)}


class NewRedness(Transform):
    def __init__(self, sample: Sample):
        self.levels = sample.map(lambda pixels: pixels[:, 0].mean((1, 2)))

    def __call__(self, pixels, generator):
        drawn = self.levels[torch.randint(len(self.levels), (len(pixels),), generator=generator)]
        changed = pixels.clone()
        changed[:, 0] += (drawn - pixels[:, 0].mean((1, 2)))[:, None, None]
        return changed


register_cue(
    Cue(
        name="redness",
        description="how red the picture is",
        synonyms=("blush",),
        measure=lambda view: (view.pixels[:, :1] - view.grey).mean((2, 3)),
        learn_transform=NewRedness,
    )
)


@register_benchmark
class Scanners(Benchmark):
    name = "scanners"
    summary = "Train on site a, and test on b."
    profiles: ClassVar = {"quick": Profile("one epoch", "mlp", settings={"epochs": 1, "widths": 8})}
    variants = (Row("linear", "erm", {"hidden": 0}),)
    rows = ("penalised", "linear")
    metrics: ClassVar = {
        "accuracy": Metric("Accuracy", published={"linear": {"b": 12.3}}),
        "balanced": Metric("Balanced accuracy"),
    }

    def trials(self, row):
        return {"a": ["b"]}

    def training(self, trial):
        return read_labelled(self.data / trial)

    def test(self, split):
        return read_labelled(self.data / split)

    def score(self, fitted, split, test):
        return super().score(fitted, split, test) | {
            "balanced": score(test.labels, test.labels).balanced_accuracy
        }

    def columns(self, by_split):
        return {**by_split, "worst": min(by_split.values())}
