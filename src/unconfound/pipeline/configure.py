"""Filling a fit's config, and checking it as far as that is possible without the data."""

import os
from collections.abc import Mapping
from typing import Any

from torch import nn

from unconfound.cues import cue_names, get_cue
from unconfound.cues.available import named_cues
from unconfound.cues.concept import checked_concepts, checked_text
from unconfound.cues.intervention import transform_learner
from unconfound.data.hints import Hints
from unconfound.data.names import composed, folded
from unconfound.errors import UnconfoundError
from unconfound.methods import method_class
from unconfound.pipeline.auto import CANDIDATE_METHODS
from unconfound.pipeline.config import Config
from unconfound.pipeline.settings import FitSettings
from unconfound.pipeline.steps import all_steps
from unconfound.pipeline.thresholds import aims_of
from unconfound.settings import check_names, names_in, resolve
from unconfound.training.devices import choose_device
from unconfound.training.settings import TrainingSettings


def shared_settings() -> list[type]:
    """The classes of settings that every method takes."""
    return [TrainingSettings, FitSettings, *(step.Settings for step in all_steps())]


def make_config(**options: Any) -> Config:
    """`options` are the fields of `Config` and of `Hints`. None stands for the default."""
    hints = Hints(**{name: options.pop(name) for name in names_in(Hints) & options.keys()})
    asked = Config(reading=hints, **{k: v for k, v in options.items() if v is not None})
    method, backbone = str(asked.method).strip().lower(), asked.backbone
    epochs = {} if asked.epochs is None else {"epochs": asked.epochs}
    normalised = {
        "method": method,
        "backbone": backbone if isinstance(backbone, nn.Module) else str(backbone),
        "settings": _checked_settings(method, {**asked.settings, **epochs}),
        "positive": None if asked.positive is None else composed(str(asked.positive)),
        "masks": None if asked.masks is None else os.fspath(asked.masks),
        "concepts": checked_concepts(asked.concepts),
        "describe": _checked_descriptions(asked.describe),
    }
    config = resolve(Config, "features", vars(asked) | normalised | _checked_cues(asked))
    aims_of(config)
    choose_device(config.device)
    return config


def _checked_settings(method: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given settings, each as its declared type."""
    names = CANDIDATE_METHODS if method == "auto" else [method]
    groups = [*shared_settings(), *(method_class(name).Settings for name in names)]
    check_names(given, groups)
    resolved: list[Any] = [resolve(group, "features", given) for group in groups]
    return {k: v for group in resolved for k, v in vars(group).items() if k in given}


def _checked_cues(asked: Config) -> dict[str, tuple[str, ...]]:
    ignored, kept = named_cues(asked.ignore), named_cues(asked.keep)
    for name in set(ignored) & set(cue_names()):
        transform_learner(get_cue(name))
    if both := [name for name in ignored if folded(name) in map(folded, kept)]:
        raise UnconfoundError(f"'{both[0]}' is both ignored and kept. Choose one.")
    return {"ignore": ignored, "keep": kept}


def _checked_descriptions(given: Mapping[Any, str]) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise UnconfoundError("describe takes a dict, such as {'a1': 'a red apple'}.")
    return {
        composed(str(name)): checked_text(text, f"The description of '{name}'")
        for name, text in given.items()
    }
