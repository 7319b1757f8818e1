"""`auto` on a number and on several labels: with a planted cue, and on real data with none."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import ClassVar

import numpy as np
import torch
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.preprocessing import MultiLabelBinarizer, StandardScaler

from unconfound.benchmarks.benchmark import (
    AUTO,
    ERM_CLEAN,
    Benchmark,
    Metric,
    Profile,
    Row,
    Scores,
    Trials,
    register_benchmark,
)
from unconfound.benchmarks.datasets.planted_cues import plant
from unconfound.benchmarks.datasets.sampling import fixed_rng
from unconfound.benchmarks.datasets.sites import read_field
from unconfound.benchmarks.datasets.small_images import Pictures, read_mnist
from unconfound.data.examples import Examples
from unconfound.data.sources import ArrayImages, FileImages
from unconfound.pipeline.backbone import choose_frontend
from unconfound.pipeline.config import Config
from unconfound.pipeline.fit import Fitted
from unconfound.stats.folds import fold_numbers

_FOLDS = 3
_FEWEST_POSITIVES = 20
_RESAMPLES = 200
_DIGITS_LABELLED, _DIGITS_DRAWN = 4, 6
_LINEAR = Row("linear", None)


class _PlantedAndReal(Benchmark):
    """Splits are `digits-<cue>`, or `<field>-<fold>`."""

    cues: ClassVar = ("colour", "border")
    fields: ClassVar[tuple[str, ...]]
    notes: ClassVar[tuple[str, ...]] = (
        "erm-clean is trained with random values of the cue.",
        "linear is ridge or logistic regression on the frozen features that auto reads, with its "
        "penalty cross-validated on the training images.",
        f"A real set is held out in {_FOLDS} folds, with subjects whole. Its figure is their mean.",
    )
    profiles: ClassVar = {
        "default": Profile(
            "the default settings and backbone", training_images=1200, test_images=800
        )
    }
    variants = (ERM_CLEAN, _LINEAR, replace(AUTO, settings={"calibrate": True}))
    rows = ("erm", "auto", "erm-clean", "linear")
    allows_oracle = False

    def planted(self, part: Pictures, count: int, cue: str, is_tied: bool) -> Examples:
        raise NotImplementedError

    def real(self, field: str, rows: list[dict[str, str]]) -> Examples:
        raise NotImplementedError

    def scores(self, answers: np.ndarray, test: Examples) -> Scores:
        raise NotImplementedError

    def linear(self, x: np.ndarray, y: np.ndarray, test_x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def trials(self, row: Row) -> Trials:
        planted = {f"digits-{cue}": [f"digits-{cue}"] for cue in self.cues}
        real = {f"{name}-{k}": [f"{name}-{k}"] for name in self.fields for k in range(_FOLDS)}
        if row == ERM_CLEAN:
            return {f"{name}-clean": splits for name, splits in planted.items()}
        return real if row == _LINEAR else planted | real if row.method == "auto" else planted

    def training(self, trial: str) -> Examples:
        return self._examples(trial, is_test=False)

    def test(self, split: str) -> Examples:
        return self._examples(split, is_test=True)

    def score(self, fitted: Fitted, split: str, test: Examples) -> Scores:
        model = fitted.model
        chosen = {"recipe": str(model.record.recipe)} if model.record.auto else {}
        return self.scores(model.probabilities(test.inputs), test) | chosen

    def score_untrained(self, config: Config, split: str, test: Examples) -> Scores:
        training = self.training(split)
        frontend = choose_frontend(training.inputs, replace(config, method="auto"))
        x, test_x = (
            frontend.feed(part.inputs).x(torch.arange(len(part))).cpu().numpy()
            for part in (training, test)
        )
        scaler = StandardScaler().fit(x)
        answers = self.linear(scaler.transform(x), training.labels, scaler.transform(test_x))
        return self.scores(answers, test)

    def columns(self, by_split: Mapping[str, float]) -> Mapping[str, float]:
        columns = {name: value for name, value in by_split.items() if name.startswith("digits")}
        for name in self.fields:
            folds = [by_split.get(f"{name}-{fold}") for fold in range(_FOLDS)]
            if None not in folds:
                columns[name] = fmean(value or 0 for value in folds)
        return columns

    def _examples(self, name: str, is_test: bool) -> Examples:
        field, detail, *clean = name.split("-")
        if field == "digits":
            count = self.profile.test_images if is_test else self.profile.training_images
            return self.planted(self._digits[is_test], count or 0, detail, not (is_test or clean))
        examples = self.real(field, read_field(self.data, field))
        folds = fold_numbers(examples.labels, examples.subjects, _FOLDS, seed=0)
        return examples.subset(np.flatnonzero((folds == int(detail)) == is_test))

    @cached_property
    def _digits(self) -> tuple[Pictures, Pictures]:
        return read_mnist(self.data)


@register_benchmark
class Numbers(_PlantedAndReal):
    name = "numbers"
    summary = "A digit's value with a cue that gives it away; solar cells' defects; patients' age."
    fields = ("solar", "skin")
    metrics: ClassVar = {
        "error": Metric("Mean absolute error", is_fraction=False),
        "noise": Metric("Its standard error, for the mean of the folds", is_fraction=False),
        "coverage": Metric("Values inside the 90% interval"),
        "accuracy": Metric("Share of a blind guess's error that is saved"),
        "recipe": Metric("What was chosen, and in how many runs"),
    }

    def planted(self, part: Pictures, count: int, cue: str, is_tied: bool) -> Examples:
        part = part.at_most(count)
        looks = part.labels if is_tied else fixed_rng(cue, count).permutation(part.labels)
        images = ArrayImages(plant(cue, part.in_colour(), looks, 10, seed=0))
        return Examples(images, part.labels.astype(float), task="number", label_names=("digit",))

    def real(self, field: str, rows: list[dict[str, str]]) -> Examples:
        column = {"solar": "defect_probability", "skin": "age"}[field]
        rows = [row for row in rows if row[column]]
        values = np.array([float(row[column]) for row in rows])
        return Examples(_images(rows), values, task="number", label_names=(column,))

    def scores(self, answers: np.ndarray, test: Examples) -> Scores:
        y = test.labels
        errors = np.abs(answers[:, 0] - y)
        scores = {
            "error": errors.mean(),
            "noise": errors.std() / np.sqrt(_FOLDS * len(y)),
            "accuracy": 1 - errors.mean() / np.abs(y - np.median(y)).mean(),
        }
        if answers.shape[1] == 3 and np.ptp(answers[0]) < 2 * np.ptp(y):  # It was calibrated.
            scores["coverage"] = ((answers[:, 1] <= y) & (y <= answers[:, 2])).mean()
        return {name: float(value) for name, value in scores.items()}

    def linear(self, x: np.ndarray, y: np.ndarray, test_x: np.ndarray) -> np.ndarray:
        ridge = RidgeCV(np.logspace(0, 6, 25)).fit(x, y)
        return ridge.predict(test_x).clip(y.min(), y.max())[:, None]


@register_benchmark
class SeveralLabels(_PlantedAndReal):
    name = "labels"
    summary = "Pairs of digits with a cue that gives one label away; findings on chest films."
    fields = ("chest",)
    metrics: ClassVar = {
        "accuracy": Metric("Mean ROC AUC"),
        "noise": Metric("Its standard error, for the mean of the folds"),
        "precision": Metric("Mean average precision"),
        "recipe": Metric("What was chosen, and in how many runs"),
    }

    def planted(self, part: Pictures, count: int, cue: str, is_tied: bool) -> Examples:
        rng = fixed_rng(cue, count)
        part = part.of_classes(range(_DIGITS_DRAWN))
        part = part[rng.permutation(len(part))[: 2 * count]]
        left, right = np.split(part.in_colour()[:, 2:-2, 4:-4], 2)
        y = (part.labels.reshape(2, -1, 1) == np.arange(_DIGITS_LABELLED)).any(0)
        looks = (y[:, 0] if is_tied else rng.permutation(y[:, 0])).astype(int)
        images = ArrayImages(plant(cue, np.concatenate([left, right], axis=2), looks, 2, seed=0))
        names = tuple(map(str, range(_DIGITS_LABELLED)))
        return Examples(images, y.astype(np.float32), task="labels", label_names=names)

    def real(self, field: str, rows: list[dict[str, str]]) -> Examples:
        rows = [row for row in rows if row["site"] == "nih"]
        encoder = MultiLabelBinarizer()
        y = encoder.fit_transform(set(row["findings"].split(";")) - {"no finding"} for row in rows)
        is_common = y.sum(0) >= _FEWEST_POSITIVES
        return Examples(
            _images(rows),
            y[:, is_common].astype(np.float32),
            subjects=np.array([row["patient_id"] for row in rows]),
            task="labels",
            label_names=tuple(encoder.classes_[is_common]),
        )

    def scores(self, answers: np.ndarray, test: Examples) -> Scores:
        y = test.labels.astype(int)
        draws = fixed_rng("resampling").integers(len(y), size=(_RESAMPLES, len(y)))
        again = [roc_auc_score(y[rows], answers[rows]) for rows in draws if y[rows].any(0).all()]
        return {
            "accuracy": float(roc_auc_score(y, answers)),
            "noise": float(np.std(again) / np.sqrt(_FOLDS)),
            "precision": float(average_precision_score(y, answers)),
        }

    def linear(self, x: np.ndarray, y: np.ndarray, test_x: np.ndarray) -> np.ndarray:
        model = LogisticRegressionCV(Cs=np.logspace(-5, 0, 6), cv=3, scoring="roc_auc")
        return np.stack([model.fit(x, one).predict_proba(test_x)[:, 1] for one in y.T], axis=1)


def _images(rows: list[dict[str, str]]) -> FileImages:
    return FileImages([Path(row["path"]) for row in rows])
