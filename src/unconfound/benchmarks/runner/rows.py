"""From the names of rows and the profile to the config of each fit."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from unconfound.benchmarks.benchmark import (
    AUTO,
    ERM_DEFAULT,
    FRONTDOOR_Z_ONLY,
    Benchmark,
    Profile,
    Row,
    Settings,
)
from unconfound.errors import UnconfoundError, unknown_name
from unconfound.methods import method_class, method_names
from unconfound.pipeline.auto import CANDIDATE_METHODS
from unconfound.pipeline.config import Config
from unconfound.pipeline.configure import make_config, shared_settings
from unconfound.settings import Regime, names_in, resolve
from unconfound.training.settings import TrainingSettings

_WITH_TARGET = "+target"
_NOT_SCORED = {"baseline": False, "calibrate": False}


@dataclass(frozen=True)
class _Network:
    """`--set` can change these too, as `bench` has no flags for them."""

    backbone: str
    finetune: bool


def choose_rows(benchmark: type[Benchmark], names: Sequence[str] | None) -> list[Row]:
    """Any row's name with `+target` gives that row the target's images."""
    known = {name: Row(name, name) for name in ["erm", *method_names()]}
    known |= {row.name: row for row in (FRONTDOOR_Z_ONLY, ERM_DEFAULT, AUTO, *benchmark.variants)}

    def named(name: str) -> Row:
        plain = name.removesuffix(_WITH_TARGET)
        if plain not in known:
            raise unknown_name("method", name, [*known, f"auto{_WITH_TARGET}"])
        if known[plain].takes_groups and not benchmark.has_groups:
            raise UnconfoundError(
                f"{name} needs groups, and {benchmark.name} has none. Choose another method."
            )
        return replace(known[plain], name=name, target=known[plain].target or name != plain)

    if not (names := names or benchmark.rows):
        usable = [name for name in known if benchmark.has_groups or not known[name].takes_groups]
        if ERM_DEFAULT.name not in (row.name for row in benchmark.variants):
            usable.remove(ERM_DEFAULT.name)
        names = [*usable, f"auto{_WITH_TARGET}"]
    return [named(name) for name in dict.fromkeys(name.strip().lower() for name in names)]


def check_given(rows: Sequence[Row], given: Settings) -> None:
    """A setting goes to the rows that have it, and must be of use to one."""
    known = names_in(_Network).union(*map(_setting_names, rows))
    for name in given:
        if name not in known:
            raise unknown_name("setting", name, known)


def config_for(row: Row, profile: Profile, given: Settings, oracle: bool, device: str) -> Config:
    layers = [profile.settings, profile.with_target if row.takes_target else {}]
    layers.append(profile.by_method.get(row.method or row.name, {}))
    layers = [_NOT_SCORED, *([] if row.product_defaults else layers), row.settings, given]
    known = _setting_names(row) | set(row.settings)
    settings = {name: value for layer in layers for name, value in layer.items() if name in known}
    if oracle:
        settings["selection"] = "best"
    own = {"backbone": row.backbone or profile.backbone, "finetune": profile.finetune}
    network = resolve(_Network, "features", {**own, **given})
    return make_config(
        method=row.method or "erm",
        backbone=network.backbone,
        finetune=network.finetune,
        settings=settings,
        device=device,
    )


def resolved_settings(config: Config, regime: Regime) -> dict[str, Any]:
    """Every setting's value, defaults included, so that a changed default makes a new run."""
    shared: list[Any] = [resolve(group, regime, config.settings) for group in shared_settings()]
    resolved = {type(group).__name__: dataclasses.asdict(group) for group in shared}
    on_views = bool(resolved["FitSettings"]["views"] or resolved["FitSettings"]["blocks"])
    for method in (method_class(name, on_views) for name in _methods(config.method)):
        given = {**method.defaults.get(regime, {}), **config.settings}
        resolved[method.name] = {}
        for group in (TrainingSettings, method.Settings):
            resolved[method.name] |= dataclasses.asdict(resolve(group, regime, given))
    return resolved


def _methods(name: str) -> Sequence[str]:
    return CANDIDATE_METHODS if name == "auto" else [name]


def _setting_names(row: Row) -> set[str]:
    own = [method_class(name).Settings for name in _methods(row.method or "erm")]
    return names_in(*shared_settings(), *own)
