"""Benchmarks of several domains: their two protocols, PACS and VLCS."""

from collections.abc import Mapping
from functools import cached_property
from statistics import fmean
from typing import ClassVar

import numpy as np

from unconfound.benchmarks.benchmark import Metric, Row, Trials, register_benchmark, with_mean
from unconfound.benchmarks.datasets.folders import (
    Labelled,
    Source,
    as_examples,
    class_folders,
    holds,
    pooled,
)
from unconfound.benchmarks.datasets.sampling import fixed_rng
from unconfound.benchmarks.protocols import domain_profiles
from unconfound.benchmarks.tasks.photos import Photos
from unconfound.data.examples import Examples


class Domains(Photos):
    domains: ClassVar[tuple[str, ...]]

    def read_domain(self, domain: str) -> Labelled:
        return class_folders(self.root / domain)

    @cached_property
    def files(self) -> dict[str, Labelled]:
        return {domain: self.read_domain(domain) for domain in self.domains}


class LeaveOneOut(Domains):
    """Train on all domains but one, pooled. A split is named after the domain left out."""

    has_groups = True

    def trials(self, row: Row) -> Trials:
        return {domain: [domain] for domain in self.domains}

    def training(self, trial: str) -> Examples:
        return pooled(item for item in self.files.items() if item[0] != trial)

    def test(self, split: str) -> Examples:
        return as_examples(self.files[split])

    def columns(self, by_split: Mapping[str, float]) -> Mapping[str, float]:
        return with_mean(by_split, len(self.domains))


class OneSource(Domains):
    """Train on one domain and test on each other. Splits are named `source>target`."""

    def trials(self, row: Row) -> Trials:
        return {source: self._splits(source) for source in self.domains}

    def training(self, trial: str) -> Examples:
        return as_examples(self.files[trial])

    def test(self, split: str) -> Examples:
        return as_examples(self.files[split.partition(">")[2]])

    def columns(self, by_split: Mapping[str, float]) -> Mapping[str, float]:
        """Each source's mean and the overall mean, or the splits themselves if some are missing."""
        if len(by_split) < len(self.domains) * (len(self.domains) - 1):
            return by_split
        means = {
            f"from {source}": fmean(by_split[split] for split in self._splits(source))
            for source in self.domains
        }
        return {**means, "mean": fmean(by_split.values())}

    def _splits(self, source: str) -> list[str]:
        return [f"{source}>{target}" for target in self.domains if target != source]


STYLES = ("art_painting", "cartoon", "photo", "sketch")
PACS = Source(
    "PACS",
    ("pacs", "PACS", "kfold", "images", "pacs/images"),
    holds(*STYLES),
    "Get it from https://github.com/MachineLearning2020/Homework3-PACS or with DomainBed, and "
    f"lay it out as <domain>/<class>/<image>, with the domains {', '.join(STYLES)}.",
)
_PACS_PROFILES = domain_profiles(epochs=100)

_DEV_CLASS_SIZES = (40, 180)  # the smallest and the largest within a style


def published_by_liu(column: str, *figures: float) -> dict[str, Metric]:
    """Liu et al.'s accuracies of ERM, sVAE, CSG-ind and CSG-DA."""
    rows = zip(("erm", "svae", "csg-ind", "csg-da"), figures, strict=True)
    return {"accuracy": Metric("Accuracy", published={row: {column: x} for row, x in rows})}


@register_benchmark
class Pacs(LeaveOneOut):
    """By Li, Yang, Song and Hospedales (2017)."""

    name = "pacs"
    summary = "Train on three drawing styles, and test on the fourth."
    reference = "Liu et al., NeurIPS 2021, with a fine-tuned ResNet-50"
    profiles = _PACS_PROFILES
    metrics = published_by_liu("mean", 85.7, 87.5, 88.0, 88.2)
    source, domains = PACS, STYLES


@register_benchmark
class PacsDev(LeaveOneOut):
    name = "pacs-dev"
    summary = "For tuning: pacs on about a quarter of its own images, with other class shares."
    source, domains = PACS, STYLES

    def read_domain(self, domain: str) -> Labelled:
        files, rng = super().read_domain(domain), fixed_rng(self.name, domain)
        classes = sorted({label for _, label in files})
        sizes = rng.permutation(np.geomspace(*_DEV_CLASS_SIZES, len(classes)).round().astype(int))
        shuffled = [files[row] for row in rng.permutation(len(files))]
        return [
            file
            for name, size in zip(classes, sizes, strict=True)
            for file in [file for file in shuffled if file[1] == name][:size]
        ]


@register_benchmark
class PacsOneSource(OneSource):
    name = "pacs-one-source"
    summary = "Train on one drawing style, and test on each of the other three."
    profiles = _PACS_PROFILES
    source, domains = PACS, STYLES


_DASSL_NAMES = {"Caltech101": "CALTECH", "LabelMe": "LABELME", "SUN09": "SUN", "VOC2007": "PASCAL"}
_DASSL_PARTS = ("train", "crossval", "test")
_is_dassl = holds(*(f"{name}/{part}" for name in _DASSL_NAMES.values() for part in _DASSL_PARTS))


@register_benchmark
class Vlcs(LeaveOneOut):
    """By Fang, Xu and Rockmore (2013)."""

    name = "vlcs"
    summary = "Train on three photo collections, and test on the fourth."
    reference = "Liu et al., NeurIPS 2021, with a fine-tuned ResNet-50"
    profiles = domain_profiles(epochs=50)
    metrics = published_by_liu("mean", 77.4, 80.8, 81.6, 82.0)
    domains = tuple(_DASSL_NAMES)
    source = Source(
        "VLCS",
        ("vlcs", "VLCS"),
        lambda folder: holds(*_DASSL_NAMES)(folder) or _is_dassl(folder),
        "Get VLCS.tar.gz with DomainBed's download script, and lay it out as "
        f"<domain>/<class>/<image>, with the domains {', '.join(_DASSL_NAMES)}.",
    )

    def read_domain(self, domain: str) -> Labelled:
        """Dassl's copy divides each domain in three. The papers use whole domains."""
        if not _is_dassl(self.root):
            return class_folders(self.root / domain)
        parts = (self.root / _DASSL_NAMES[domain] / part for part in _DASSL_PARTS)
        return [file for part in parts for file in class_folders(part)]
