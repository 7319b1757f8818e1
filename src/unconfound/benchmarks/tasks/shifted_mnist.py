"""Shifted-MNIST. Liu et al., Learning Causal Semantic Representation (2021), 6.1 and E.1."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from unconfound.benchmarks.benchmark import (
    ERM_DEFAULT,
    Metric,
    Profile,
    Settings,
    register_benchmark,
)
from unconfound.benchmarks.datasets.sampling import fixed_rng
from unconfound.benchmarks.datasets.small_images import Pictures
from unconfound.benchmarks.protocols import GENERATIVE_METHODS, PAPERS_CNBB
from unconfound.benchmarks.tasks.painted import ForTuning, Painted
from unconfound.data.examples import Examples

_TRAINING_SHIFT = 5
_TEST_DEVIATIONS = {"unshifted": 0, "shifted": 2}

_NETWORK = {
    "activation": "sigmoid",
    "widths": (600, 300),
    "hidden": 75,
    "dropout": 0,
    "mediator_dropout": 0,
    "optimiser": "rmsprop",
    "lr": 1e-3,
    "weight_decay": 0,
    "schedule": "constant",
    "batch_size": 128,
    "epochs": 100,
    "val_fraction": 0.2,
    "selection": "last",
}
# A setting goes only to the methods that have it, so sVAE ignores v_dim.
_GENERATIVE = {
    "widths": (400,),
    "hidden": 200,
    "s_dim": 50,
    "v_dim": 100,
    "decoder_width": 400,
    "x_deviation": 0.03,
    "z_deviation": 0.03,
    "prior_correlation": 0.9,
}
_BASELINES: dict[str, Settings] = {
    "dann": {"adaptation_weight": 1e-4},
    "dan": {"adaptation_weight": 1e-4, "ramp": False},
    "cdan": {"adaptation_weight": 1e-2, "entropy_conditioning": False},
    "mdd": {"adaptation_weight": 1e-4},
    "cnbb": {**PAPERS_CNBB, "weight_penalty": 1e-4, "balancing_lr": 1e-3},
}
_E1 = {
    **_GENERATIVE,
    "learn_deviation": False,
    "pi_weight": 1,
    "elbo_weight": 1e-5,
    "adaptation_weight": 1e-5,
}
_PAPER = Profile(
    "supplement E.1 of the paper",
    "mlp",
    settings=_NETWORK,
    with_target={"lr": 3e-4},
    by_method=_BASELINES
    | dict.fromkeys(GENERATIVE_METHODS, _E1)
    | {"svae-da": {**_E1, "adaptation_weight": 1e-2}},
)
# The first value of a learned deviation is not published. This is our usual one.
_LATER = {
    **_GENERATIVE,
    "z_deviation": 0.3,
    "pi_weight": 1,
    "elbo_weight": 1e-4,
    "adaptation_weight": 1e-4,
}
_UNSTATED = {"at_mean": True, "separate_deviations": True, "one_logit": True}
_AUTHORS = replace(
    _PAPER,
    summary="the authors' later settings, to which the published figures belong",
    settings={**_NETWORK, "weight_decay": 1e-5},
    by_method=_BASELINES
    | dict.fromkeys(GENERATIVE_METHODS, _LATER)
    | {"csg-da": _LATER | _UNSTATED},
)
# Chosen on shifted-mnist-dev.
_SHORT = Profile(
    "smaller than the paper's protocol, with its networks but 15 epochs in batches of 64",
    "mlp",
    settings={**_AUTHORS.settings, "epochs": 15, "batch_size": 64, "average": 0.25, "checks": 1},
    with_target={"lr": 4e-3},
    by_method={
        name: {**_GENERATIVE, "z_deviation": 0.3, "lr": 4e-3} for name in GENERATIVE_METHODS
    },
)
_PUBLISHED = {
    "erm": {"unshifted": 42.9, "shifted": 47.8},
    "cnbb": {"unshifted": 54.7, "shifted": 59.2},
    "svae": {"unshifted": 53.0, "shifted": 54.8},
    "csg": {"unshifted": 81.4, "shifted": 61.7},
    "csg-ind": {"unshifted": 82.6, "shifted": 62.3},
    "dann": {"unshifted": 40.9, "shifted": 46.2},
    "svae-da": {"unshifted": 78.0, "shifted": 68.1},
    "csg-da": {"unshifted": 97.6, "shifted": 72.0},
}


@register_benchmark
class ShiftedMnist(Painted):
    name = "shifted-mnist"
    summary = "In training, every 0 lies to the left and every 1 to the right."
    reference = "Liu et al., NeurIPS 2021"
    notes = ("auto and erm-default use mlp with the default settings, not the profile's.",)
    profiles: ClassVar = {"authors": _AUTHORS, "paper": _PAPER, "short": _SHORT}
    metrics: ClassVar = {"accuracy": Metric("Accuracy", published=_PUBLISHED)}
    variants = (ERM_DEFAULT,)
    shift_of_zeros: ClassVar[int] = -_TRAINING_SHIFT
    source, splits = "mnist", tuple(_TEST_DEVIATIONS)

    def paint(self, part: Pictures, split: str) -> Examples:
        part, rng = part.of_classes((0, 1)), fixed_rng(self.name, split)
        if split in _TEST_DEVIATIONS:
            part = part.balanced()
            shifts = rng.normal(0, _TEST_DEVIATIONS[split], len(part))
        else:
            shifts = rng.normal(np.where(part.labels == 0, 1, -1) * self.shift_of_zeros, 1)
        return part.examples(shift(part.images, shifts))


@register_benchmark
class ShiftedMnistDev(ForTuning, ShiftedMnist):
    name = "shifted-mnist-dev"
    summary = (
        "For tuning: shifted-mnist with the sides swapped, tested on held-back training images."
    )
    shift_of_zeros = _TRAINING_SHIFT


def shift(images: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Move N x H x W images right by the nearest whole number of pixels, filling with black."""
    width = images.shape[2]
    columns = (np.arange(width) - pixels.round().astype(int)[:, None])[:, None]
    moved = np.take_along_axis(images, columns.clip(0, width - 1), axis=2)
    return moved * ((columns >= 0) & (columns < width))
