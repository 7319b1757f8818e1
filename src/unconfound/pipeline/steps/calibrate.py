"""Calibrating the final model on held-out images, in its task's own way."""

from dataclasses import dataclass

from unconfound.model.model import Model
from unconfound.pipeline.steps.proposal import HeldOut
from unconfound.pipeline.steps.step import Step, register_step
from unconfound.settings import setting


@dataclass(frozen=True)
class CalibrateSettings:
    calibrate: bool = setting(True, "Fit the probabilities, or the interval, to held-out images.")


@register_step
class Calibrate(Step):
    name = "calibrate"
    stage = 90
    Settings = CalibrateSettings

    def finish(self, model: Model, held_out: HeldOut) -> None:
        if self.settings.calibrate:
            model.task = model.task.calibrated(held_out.logits, held_out.label)
