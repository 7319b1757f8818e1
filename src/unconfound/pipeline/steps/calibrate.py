"""Temperature scaling (Guo et al., 2017)."""

import math
from dataclasses import dataclass

from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional

from unconfound.model.model import Model
from unconfound.pipeline.steps.proposal import HeldOut
from unconfound.pipeline.steps.step import Step, register_step
from unconfound.settings import setting

_FEWEST_IMAGES = 20  # With fewer, one mistake would flatten every probability.
_RANGE = (0.1, 20.0)


@dataclass(frozen=True)
class CalibrateSettings:
    calibrate: bool = setting(True, "Fit a temperature on the validation data.")


@register_step
class Calibrate(Step):
    name = "calibrate"
    stage = 90
    Settings = CalibrateSettings

    def finish(self, model: Model, held_out: HeldOut) -> None:
        if self.settings.calibrate and len(held_out.label) >= _FEWEST_IMAGES:
            model.temperature = fit_temperature(held_out.logits, held_out.label)


def fit_temperature(logits: Tensor, label: Tensor) -> float:
    """The divisor of the logits that makes the labels most likely."""
    # As in Platt's method: n right answers out of n do not show that the model is never wrong.
    smoothing = 1 / (len(label) + 2)

    def loss(log_temperature: float) -> float:
        scaled = logits.double() / math.exp(log_temperature)
        return float(functional.cross_entropy(scaled, label, label_smoothing=smoothing))

    bounds = tuple(map(math.log, _RANGE))
    return math.exp(minimize_scalar(loss, bounds=bounds, method="bounded").x)
