"""Flags that several commands share, and how their text is read."""

from collections.abc import Iterable
from dataclasses import field, fields, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from unconfound.data.hints import Hints
from unconfound.errors import UnconfoundError
from unconfound.pipeline.config import Config

Json = Annotated[bool, Parameter(help="Print JSON.")]
Overwrite = Annotated[
    bool, Parameter(help="Also replace a model, an edited output or your own file at --out.")
]
SkipBad = Annotated[bool, Parameter(help="Go on without images that cannot be read.")]
Device = Annotated[str, Parameter(help="auto, cpu, cuda, cuda:N or mps.")]
MovedBackbone = Annotated[
    str | None, Parameter(help="Where the model's frozen backbone lies, if it has moved.")
]
Settings = Annotated[
    tuple[str, ...],
    Parameter(name="--set", help="KEY=VALUE; repeatable. See 'unconfound methods NAME'."),
]
# One flag for each field. Declare `reading: Reading = NO_HINTS`, and pass `**reading.arguments()`.
Reading = Annotated[Hints, Parameter(name="*", group="Reading DATA")]
Plugins = Annotated[
    tuple[Path, ...], Parameter(help="A Python file that adds methods, cues or benchmarks.")
]
AnyModel = Annotated[
    str, Parameter(help="A folder that fit wrote, an ONNX file, or a Hugging Face name or folder.")
]
Classes = Annotated[
    str | None,
    Parameter(help="For someone else's model: A,B,C or a file of names, in its outputs' order."),
]
Preprocess = Annotated[
    tuple[str, ...],
    Parameter(help="For someone else's ONNX file: mean=, std= and resize=; repeatable."),
]
Attributes = Annotated[
    tuple[str, ...], Parameter(help="Also score each value of this attribute; repeatable.")
]
Reliance = Annotated[
    bool,
    Parameter(negative="--no-reliance", help="Measure how often changing each cue flips answers."),
]


def _fit_flags() -> type:
    """A flag for each field of `Config`. A mapping is typed as KEY=VALUE, and a path as text."""
    pairs = (tuple[str, ...], ())
    as_typed = {"backbone": (str, "auto"), "settings": pairs, "describe": pairs}
    names = {"settings": "--set", "concepts": "--concept"}
    flags = []
    for option in fields(Config):
        kind, default = as_typed.get(option.name, (option.type, option.default))
        flag = Parameter(name=names.get(option.name), help=option.metadata.get("help"))
        hint = Reading if kind is Hints else Annotated[kind, flag]
        flags.append((option.name, hint, field(default=default)))
    # Python 3.11 would put the class in `types`, where cyclopts takes it for a built-in.
    own = {"__module__": __name__}
    return make_dataclass("FitFlags", flags, namespace=own, frozen=True, kw_only=True)


# Declare `flags: FitFlags = NO_FIT_FLAGS`, and pass `**fit_options(flags)`.
NO_FIT_FLAGS = _fit_flags()()
if TYPE_CHECKING:
    FitFlags = Any
else:
    FitFlags = Annotated[type(NO_FIT_FLAGS), Parameter(name="*")]


def fit_options(flags: FitFlags) -> dict[str, Any]:
    options = dict(vars(flags))
    options |= options.pop("reading").arguments()
    options["describe"] = parse_descriptions(flags.describe)
    return options | {"settings": parse_settings(flags.settings)}


def comma_list(values: Iterable[str]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def parse_settings(pairs: Iterable[str]) -> dict[str, str]:
    settings = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise UnconfoundError(f"--set takes KEY=VALUE, such as lr=0.001, not '{pair}'.")
        settings[key.strip().replace("-", "_")] = value
    return settings


def require_paths(paths: tuple[str, ...]) -> None:
    if not paths:
        raise UnconfoundError("Name at least one image, folder or list after the model.")


def parse_descriptions(pairs: tuple[str, ...]) -> dict[str, str]:
    """A class's name may hold an equals sign, so the last one divides."""
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise UnconfoundError(
            f"--describe takes CLASS=TEXT, such as a1='a red apple', not '{bad[0]}'."
        )
    return {name: text for name, _, text in (pair.rpartition("=") for pair in pairs)}


def parse_preprocessing(pairs: tuple[str, ...]) -> dict[str, str]:
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise UnconfoundError(f"--preprocess takes KEY=VALUE, such as std=0.5, not '{wrong[0]}'.")
    return parse_settings(pairs)
