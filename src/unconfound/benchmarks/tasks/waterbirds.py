"""Waterbirds, by Sagawa, Koh, Hashimoto and Liang (2020). Mao et al. (2022), 3.2."""

import csv
from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from unconfound.benchmarks.benchmark import Metric, Profile, Row, Scores, Trials, register_benchmark
from unconfound.benchmarks.datasets.folders import Source, as_examples, holds, read_lines
from unconfound.benchmarks.protocols import FROZEN, PLAIN_ADAM, RESNET_50
from unconfound.benchmarks.tasks.photos import Photos, cell_accuracies
from unconfound.data.examples import Examples
from unconfound.errors import UnconfoundError

_BIRDS = {"0": "landbird", "1": "waterbird"}
_PLACES = {"0": "land", "1": "water"}
_SPLITS = {"0": "train", "1": "val", "2": "test"}
_FOLDER = "waterbird_complete95_forest2water2"

_SOURCE = Source(
    "Waterbirds",
    ("waterbirds", _FOLDER, "waterbirds_v1.0", f"waterbirds/{_FOLDER}"),
    holds("metadata.csv"),
    f"Get https://nlp.stanford.edu/data/dro/{_FOLDER}.tar.gz and unpack it. The folder holds "
    "metadata.csv, with the columns img_filename, y, split and place, beside the images.",
)
_PAPER = Profile(
    "the front-door paper's protocol: ResNet-50 fine-tuned for 20 epochs",
    RESNET_50,
    finetune=True,
    settings={**PLAIN_ADAM, "lr": 5e-5, "epochs": 20, "image_size": 224},
    by_method={"frontdoor": {"mediator": "dropout", "branch": "conv3", "warm_up": 0}},
)


@register_benchmark
class Waterbirds(Photos):
    name = "waterbirds"
    summary = "In training, 95% of waterbirds are on water and 95% of landbirds on land."
    notes: ClassVar[tuple[str, ...]] = (
        "Rows that need groups also get the official validation split, which is balanced and so "
        "gives the answer away. The others see the training split alone.",
    )
    profiles: ClassVar = {"frozen": FROZEN, "paper": _PAPER}
    metrics: ClassVar = {
        "accuracy": Metric("Accuracy"),
        "average_accuracy": Metric("Average accuracy, with groups weighted as in training"),
        "worst_group_accuracy": Metric("Worst-group accuracy"),
    }
    source, has_groups = _SOURCE, True
    split: ClassVar[str] = "test"

    def trials(self, row: Row) -> Trials:
        return {"train+val" if row.takes_groups and self.split == "test" else "train": [self.split]}

    def training(self, trial: str) -> Examples:
        examples = self._part(*trial.split("+"))
        return examples if "val" in trial else replace(examples, splits=None)

    def test(self, split: str) -> Examples:
        return replace(self._part(split), splits=None)

    def scores(self, right: np.ndarray, test: Examples) -> Scores:
        accuracies, trained = cell_accuracies(right, test), self._part("train")
        assert trained.groups is not None
        counts = Counter(zip(trained.labels, trained.groups, strict=True))
        average = np.average(list(accuracies.values()), weights=[counts[c] for c in accuracies])
        return super().scores(right, test) | {"average_accuracy": float(average)}

    def _part(self, *splits: str) -> Examples:
        return self._all.subset(np.flatnonzero(np.isin(np.asarray(self._all.splits), splits)))

    @cached_property
    def _all(self) -> Examples:
        path = self.root / "metadata.csv"
        try:
            rows = list(csv.DictReader(read_lines(path)))
            files = [(self.root / row["img_filename"], _BIRDS[row["y"]]) for row in rows]
            places = [_PLACES[row["place"]] for row in rows]
            splits = [_SPLITS[row["split"]] for row in rows]
        except (KeyError, TypeError, csv.Error) as error:
            raise UnconfoundError(
                f"{path} lacks a column or has an unknown value: {error}. {_SOURCE.advice}"
            ) from error
        if not {"train", "test"} <= set(splits):
            raise UnconfoundError(f"{path} lacks training or test rows. {_SOURCE.advice}")
        return replace(as_examples(files, places), splits=np.array(splits))


@register_benchmark
class WaterbirdsDev(Waterbirds):
    name = "waterbirds-dev"
    summary = "For tuning: waterbirds, tested on the official validation split."
    notes = ()
    split = "val"


@register_benchmark
class WaterbirdsNoMinority(Waterbirds):
    name = "waterbirds-no-minority"
    summary = "waterbirds with no counter-example: every training bird is before its usual place."
    notes = ()

    def trials(self, row: Row) -> Trials:
        return {"train": [self.split]}

    def training(self, trial: str) -> Examples:
        examples = super().training(trial)
        is_usual = (examples.labels == _BIRDS["1"]) == (examples.groups == _PLACES["1"])
        return examples.subset(np.flatnonzero(is_usual))
