"""Declaring a setting once: its type, defaults, help and limits sit in one dataclass field."""

import dataclasses
import inspect
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from unconfound.errors import UnconfoundError, unknown_name

# What is being trained: a head on fixed vectors, a small network from scratch, or a backbone.
Regime = Literal["features", "pixels", "finetune"]
REGIMES: tuple[Regime, ...] = typing.get_args(Regime)

S = TypeVar("S")
F = TypeVar("F", bound=Callable[..., Any])


def setting(
    default: Any,
    help: str,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    **default_by_regime: Any,
) -> Any:
    """A dataclass field. `pixels=` and `finetune=` give those regimes their own default."""
    if strays := set(default_by_regime) - set(REGIMES):
        raise TypeError(f"setting() got unknown arguments: {sorted(strays)}")
    limits = {"ge": at_least, "gt": above, "le": at_most, "lt": below}
    metadata = {
        "help": help,
        "limits": tuple((kind, limit) for kind, limit in limits.items() if limit is not None),
        "defaults": default_by_regime,
    }
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def names_in(*groups: type) -> set[str]:
    return {field.name for group in groups for field in dataclasses.fields(group)}


def check_names(given: Mapping[str, Any], groups: Sequence[type]) -> None:
    """Refuse a name that belongs to none of the settings classes."""
    known = names_in(*groups)
    for name in given:
        if name not in known:
            raise unknown_name("setting", name, known)


def resolve(group: type[S], regime: Regime, given: Mapping[str, Any]) -> S:
    """Fill a settings class from the given values, which may be text, and the regime's defaults."""
    hints = typing.get_type_hints(group)
    values = {}
    for field in dataclasses.fields(group):  # type: ignore[arg-type]
        if field.name in given:
            values[field.name] = _validated(field, hints[field.name], given[field.name])
        elif regime in field.metadata.get("defaults", {}):
            values[field.name] = _default(field, regime)
    return group(**values)


def describe(group: type, changed: Mapping[str, Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Each setting's help and its default in each regime. `changed` overrides those defaults."""
    return [
        {
            "name": field.name,
            "help": field.metadata.get("help", ""),
            "defaults": {
                regime: changed.get(regime, {}).get(field.name, _default(field, regime))
                for regime in REGIMES
            },
        }
        for field in dataclasses.fields(group)
    ]


def keywords_of(*groups: type, but: Sequence[str] = ()) -> Callable[[F], F]:
    """Show a function's `**options` as the fields of these dataclasses.

    `help`, notebooks and scikit-learn then see each option, though it is declared only once.
    """

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        added = [
            inspect.Parameter(f.name, inspect.Parameter.KEYWORD_ONLY, default=_default(f))
            for group in groups
            for f in dataclasses.fields(group)
            if f.name not in (*signature.parameters, *but)
            and not dataclasses.is_dataclass(f.default)
        ]
        function.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        return function

    return decorate


def _default(field: dataclasses.Field, regime: Regime | None = None) -> Any:
    default = None if field.default is dataclasses.MISSING else field.default
    return field.metadata.get("defaults", {}).get(regime, default)


def _validated(field: dataclasses.Field, hint: Any, given: Any) -> Any:
    from pydantic import ValidationError  # Late, as the command line's help needs none of it.

    try:
        value = _validator(hint)(_from_text(hint, given))
        if value is not None and (limits := field.metadata.get("limits")):
            for number in value if isinstance(value, tuple) else [value]:
                _validator(float, limits)(number)
    except ValidationError as error:
        wanted = error.errors()[0]["msg"].removeprefix("Input ").partition(", unable")[0]
        raise UnconfoundError(f"The setting '{field.name}' {wanted}, not {given!r}.") from None
    return value


@cache
def _validator(hint: Any, limits: tuple[tuple[str, Any], ...] = ()) -> Callable[[Any], Any]:
    from pydantic import ConfigDict, Field, TypeAdapter

    config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    adapter = TypeAdapter(tuple[Annotated[hint, Field(**dict(limits))]], config=config)  # type: ignore[valid-type]
    return lambda value: adapter.validate_python([value])[0]


def _from_text(hint: Any, value: Any) -> Any:
    """`--set`'s spellings: auto or none for unset, commas between items, choices in any case."""
    word = str(value).strip().lower() if isinstance(value, str | None) else value
    arguments = typing.get_args(hint)
    if type(None) in arguments:
        choices = typing.get_args(arguments[0]) if arguments[0] is not str else ("auto", "none")
        is_unset = word in ("auto", "none") and (value is None or word not in choices)
        return None if is_unset else _from_text(arguments[0], value)
    if typing.get_origin(hint) is tuple:
        if isinstance(value, str):
            return [part.strip() for part in value.strip("()[] ").split(",") if part.strip()]
        return value if isinstance(value, list | tuple) else [value]
    if hint is int and isinstance(word, str) and re.fullmatch(r"\d+e\d\d?", word):
        return int(float(word))
    if hint is str:
        return str(value)  # It may be a path.
    return word if typing.get_origin(hint) is Literal else value
