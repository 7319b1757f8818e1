"""Invisible shortcuts in CIFAR-10. Mao et al., Causal Transportability (2022), 3.7."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from unconfound.benchmarks.benchmark import (
    ERM_CLEAN,
    Metric,
    Profile,
    Row,
    Trials,
    register_benchmark,
)
from unconfound.benchmarks.datasets.sampling import fixed_rng
from unconfound.benchmarks.datasets.small_images import Pictures
from unconfound.benchmarks.tasks.painted import ForTuning, Painted
from unconfound.data.examples import Examples

_DOMAINS = 2
_GREY_LEVELS = 8  # The paper gives no size. On cifar-invisible-dev, cnn overlooks 2 and 4.

_FRONT_DOOR = {"mediator": "map-vae"}
_SMALL = Profile(
    "smaller than the paper's protocol, with cnn and at most 10,000 training and 2,000 test images",
    "cnn",
    settings={"epochs": 10, "checks": 1},
    by_method={"frontdoor": _FRONT_DOOR},
    training_images=10_000,
    test_images=2_000,
)
_PAPER = Profile(
    "the paper's network on all the images given, with our own optimiser and epochs",
    "preact-resnet18",
    settings={"epochs": 50, "batch_size": 128},
    by_method={"frontdoor": _FRONT_DOOR},
)
_PUBLISHED = {
    "erm": {"confounded": 99.99, "clean": 10.87},
    "frontdoor": {"confounded": 85.29, "clean": 85.23},
}


@register_benchmark
class CifarInvisible(Painted):
    name = "cifar-invisible"
    summary = "In training, each class carries a fixed pattern of ±8 grey levels."
    reference = "Mao et al., CVPR 2022, with all of CIFAR-10 and PreAct-ResNet-18"
    notes = ("erm-clean is trained without the patterns. It and auto use the default settings.",)
    profiles: ClassVar = {"small": _SMALL, "paper": _PAPER}
    metrics: ClassVar = {"accuracy": Metric("Accuracy", published=_PUBLISHED)}
    variants = (replace(ERM_CLEAN, product_defaults=True),)
    rows = ("erm", "frontdoor", "frontdoor-z-only", "auto", "erm-clean")
    source = "cifar"

    def trials(self, row: Row) -> Trials:
        return {"clean" if row.name == ERM_CLEAN.name else "train": ["confounded", "clean"]}

    def paint(self, part: Pictures, split: str) -> Examples:
        """Each image falls in one of two domains, which have a pattern for each class."""
        if split == "clean":
            return part.examples()
        levels = np.array([-_GREY_LEVELS, _GREY_LEVELS], dtype=np.int16)
        patterns = fixed_rng(self.name, "patterns").choice(levels, (_DOMAINS, 10, 32, 32, 3))
        domains = fixed_rng(self.name, split).integers(0, _DOMAINS, len(part))
        marked = part.images + patterns[domains, part.labels]
        return part.examples(marked.clip(0, 255).astype(np.uint8))


@register_benchmark
class CifarInvisibleDev(ForTuning, CifarInvisible):
    name = "cifar-invisible-dev"
    summary = "For tuning: cifar-invisible with other patterns, on held-back training images."
