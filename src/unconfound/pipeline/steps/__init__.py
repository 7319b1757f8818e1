"""One file for each step. Every file here registers its own step on import."""

import importlib
import pkgutil

from unconfound.pipeline.steps.proposal import HeldOut, Proposal, SearchState, Shift
from unconfound.pipeline.steps.step import Step, TrainingJob, all_steps

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["HeldOut", "Proposal", "SearchState", "Shift", "Step", "TrainingJob", "all_steps"]
