"""Coloured MNIST. Mao et al., Causal Transportability for Visual Recognition (2022), 3.1."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from unconfound.benchmarks.benchmark import (
    AUTO,
    ERM_DEFAULT,
    Metric,
    Profile,
    Scores,
    register_benchmark,
    right_answers,
)
from unconfound.benchmarks.datasets.sampling import fixed_rng
from unconfound.benchmarks.datasets.small_images import Pictures
from unconfound.benchmarks.protocols import PLAIN_ADAM
from unconfound.benchmarks.tasks.painted import ForTuning, Painted
from unconfound.data.examples import Examples
from unconfound.methods.frontdoor import FrontDoor
from unconfound.pipeline.fit import Fitted

_COLOURS_PER_DIGIT = 2
_SIDE = 32
_MARGIN = 2  # around MNIST's 28 pixels

# Each digit's two colourings, as red, green and blue. On the authors' scale of -1 to 1, a channel
# is overwritten by 0 or by 1, or it keeps the digit (d).
_AUTHORS_COLOURINGS = (
    *(("11d", "dd0"), ("d11", "0dd"), ("1d1", "d0d"), ("1dd", "d10"), ("d1d", "0d1")),
    *(("dd1", "10d"), ("00d", "01d"), ("d00", "d01"), ("0d0", "1d0"), ("d0d", "d1d")),
)
_KEPT = -1
_LEVELS = {"0": 128, "1": 255, "d": _KEPT}


class _InAuthorsColours(Profile):
    """A profile on the authors' own set. `training_images` counts digits, each coloured twice."""


_FRONT_DOOR = {"mediator": "vae", "branch": "strided", "z_dim": 32, "x_deviation": 0.2, "checks": 1}
_NETWORK = {**PLAIN_ADAM, "hidden": 256, "val_fraction": 0}
_PAPER = _InAuthorsColours(
    "the authors' colours, networks and training: 29 epochs for the VAE, then 2 for the head",
    "mlp",
    settings={**_NETWORK, "widths": (2048,), "lr": 3e-4, "batch_size": 512, "epochs": 31},
    by_method={"frontdoor": {**_FRONT_DOOR, "decoder_width": 2048, "warm_up": 29 / 31}},
)
# A third of the steps in each phase, at three times the rate.
_PAPER_REDUCED = _InAuthorsColours(
    "the authors' colours, but smaller than their protocol, with 10,000 digits, a VAE of width "
    "256 and a third of the steps",
    "mlp",
    settings={**_NETWORK, "widths": (256,), "lr": 9e-4, "batch_size": 128, "epochs": 15},
    by_method={"frontdoor": {**_FRONT_DOOR, "warm_up": 14 / 15}},
    training_images=10_000,
    test_images=5_000,
)
_SMALL = Profile(
    "our own colours, and smaller than the paper's protocol, with narrower networks, 20,000 "
    "training images and 5,000 test images",
    "mlp",
    settings={"widths": (256,), "hidden": 1024, "lr": 1.5e-3, "val_fraction": 0},
    # Chosen on colored-mnist-dev: a long VAE training, then a wide head at a low learning rate.
    by_method={"frontdoor": {**_FRONT_DOOR, "context_draws": 64, "epochs": 18, "warm_up": 0.8}},
    training_images=20_000,
    test_images=5_000,
)


@register_benchmark
class ColoredMnist(Painted):
    name = "colored-mnist"
    summary = "In training, each digit has two background colours of its own."
    reference = "Mao et al., CVPR 2022 (approximate; their code selects on test accuracy)"
    notes = ("auto and erm-default use the default backbone and settings, not the profile's.",)
    profiles: ClassVar = {"small": _SMALL, "paper": _PAPER, "paper-reduced": _PAPER_REDUCED}
    metrics: ClassVar = {
        "accuracy": Metric("Accuracy", published={"frontdoor": {"random": 51}}),
        "own_context": Metric("The authors' baseline: the same head on the image's own x'"),
    }
    variants = (replace(ERM_DEFAULT, backbone="auto"), replace(AUTO, backbone="auto"))
    rows = ("erm", "frontdoor", "frontdoor-z-only", "erm-default", "auto")
    source, splits = "mnist", ("confounded", "random")

    def paint(self, part: Pictures, split: str) -> Examples:
        """The split `random` is coloured with no regard to the digit."""
        rng = fixed_rng(self.name, split)
        if isinstance(self.profile, _InAuthorsColours):
            return in_authors_colours(part, split, rng)
        palette = fixed_rng(self.name, "palette").integers(0, 256, (10, _COLOURS_PER_DIGIT, 3))
        owners = rng.integers(0, 10, len(part)) if split == "random" else part.labels
        colours = palette[owners, rng.integers(0, _COLOURS_PER_DIGIT, len(part))]
        return part.examples(on_background(part.images, colours))

    def score(self, fitted: Fitted, split: str, test: Examples) -> Scores:
        scores, method = super().score(fitted, split, test), fitted.model.method
        if isinstance(method, FrontDoor) and method.settings.branch == "strided":
            right = right_answers(fitted, test, partial(_given_own_context, method))
            scores["own_context"] = float(right.mean())
        return scores


@register_benchmark
class ColoredMnistDev(ForTuning, ColoredMnist):
    name = "colored-mnist-dev"
    summary = "For tuning: colored-mnist in other colours, tested on held-back training images."


def on_background(digits: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """White ink on each image's colour."""
    ink = np.pad(digits, [(0, 0), (_MARGIN, _MARGIN), (_MARGIN, _MARGIN)])[..., None]
    behind = (255 - ink) * colours.astype(np.uint16)[:, None, None] // 255
    return ink + behind.astype(np.uint8)


def in_authors_colours(part: Pictures, split: str, rng: np.random.Generator) -> Examples:
    """Each digit in both of its class's colourings. In `random`, two channels are drawn anew."""
    if split == "random":
        fills = np.full((len(part), 3), _KEPT)
        for channels in rng.integers(0, 3, (2, len(part))):
            fills[np.arange(len(part)), channels] = rng.choice(
                [_LEVELS["0"], _LEVELS["1"]], len(part)
            )
    else:
        table = [[[_LEVELS[c] for c in code] for code in pair] for pair in _AUTHORS_COLOURINGS]
        fills = np.array(table)[part.labels].reshape(-1, 3)
        part = part[np.arange(len(part)).repeat(_COLOURS_PER_DIGIT)]
    digits = [
        Image.fromarray(d).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR) for d in part.images
    ]
    fills = fills[:, None, None]
    return part.examples(
        np.where(fills == _KEPT, np.array(digits)[..., None], fills.astype(np.uint8))
    )


def _given_own_context(method: FrontDoor, x: Tensor) -> Tensor:
    """sum_z P(z | x) P(y | z, x' = x): Eq. 2 without its average over x'."""
    code, own = method.mediator.encode(x), method.encode_context(x)
    draws = torch.stack([method.mediator.sample(code, noise) for noise in method.noise])
    return method.head(method.from_z(draws), own).softmax(-1).mean(0)
