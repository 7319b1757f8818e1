"""The public surface of the installed unconfound, as subjects that each have a set of words."""

import contextlib
import dataclasses
import inspect
import io
import json
import pkgutil
import shutil
import typing

import numpy as np
from released.released_inputs import write_shapes

from unconfound import Classifier, benchmarks, commands, cues
from unconfound.cli import app, main

MODULES = [f"unconfound{name}" for name in ("", ".commands", ".methods", ".cues", ".benchmarks")]
LONE_NAMES = [
    "unconfound.demo.demo",
    "unconfound.inspection.metrics.score",
    "unconfound.data.reading.read_labelled",
]
_BASES = {"ValueError", "Warning", "UserWarning", "BaseEstimator", "ClassifierMixin", "Module"}
_KINDS = {bool: "truth", int: "number", float: "number", str: "text", type(None): "null"}


def read_pins(path):
    lines = (line.partition(" = ") for line in path.read_text().splitlines())
    return {subject: set(words.split()) for subject, _, words in lines}


def broken_promises(pinned, now):
    """What was pinned and is gone. Anything may be added, except an argument that is required."""
    broken = []
    for subject, words in now.items():
        if subject not in pinned:
            continue
        if subject.endswith(" requires"):
            lost = words - pinned[subject]
        else:
            # A JSON value may be null on other data, so null matches any kind.
            nulls = {word.removesuffix(":null") for word in words if word.endswith(":null")}
            lost = {w for w in pinned[subject] - words if w.rpartition(":")[0] not in nulls}
        broken += [f"{subject}: {word}" for word in sorted(lost)]
    return broken + [f"{subject}: all" for subject in pinned if subject not in now]


def python_surface():
    surface, names = {}, list(LONE_NAMES)
    for module in MODULES:
        surface[f"{module} exports"] = set(pkgutil.resolve_name(module).__all__)
        names += [f"{module}.{name}" for name in pkgutil.resolve_name(module).__all__]
    for name in names:
        value = pkgutil.resolve_name(name)
        if isinstance(value, type):
            surface[f"{name} is"] = {kind.__name__ for kind in value.__mro__} & _BASES
            members = _members(value)
            surface[f"{name} has"] = members
            for member in sorted(members):
                if inspect.isroutine(routine := getattr(value, member, None)) and _ours(routine):
                    surface |= _signature(f"{name}.{member}", routine)
        if callable(value) and not (isinstance(value, type) and issubclass(value, Exception)):
            surface |= _signature(name, value)
    return surface


def _ours(value):
    return getattr(value, "__module__", "").startswith("unconfound")


def _members(kind):
    names = {name for base in kind.__mro__ if _ours(base) for name in vars(base)}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    return {name for name in names if not name.startswith("_")}


def _signature(name, function):
    takes, requires = set(), set()
    parameters = inspect.signature(function).parameters
    for position, parameter in enumerate(p for p in parameters.values() if p.name != "self"):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            takes.add("*" if parameter.kind is parameter.VAR_POSITIONAL else "**")
            for options in typing.get_args(parameter.annotation):  # Unpack[a TypedDict]
                takes |= set(getattr(options, "__annotations__", ()))
            continue
        takes |= _argument(parameter.name, parameter, position)
        if parameter.default is parameter.empty:
            requires.add(parameter.name)
    return {f"{name} takes": takes, f"{name} requires": requires}


def _argument(name, parameter, position):
    words = set() if parameter.kind is inspect.Parameter.POSITIONAL_ONLY else {name}
    if parameter.kind is not inspect.Parameter.KEYWORD_ONLY:
        words.add(f"{name}@{position}")
    if isinstance(parameter.default, str | int | float):
        words.add(f"{name}={parameter.default}")
    return words


def command_surface():
    surface = {}
    for command in (name for name in app if not name.startswith("-")):
        takes, requires = set(), set()
        flags = app[command].assemble_argument_collection(default_parameter=app.default_parameter)
        for position, argument in enumerate(flags):
            takes |= _argument(argument.name, argument.field_info, position)
            takes |= {name for name in argument.names if name.startswith("--")}
            if argument.required:
                requires.add(argument.name)
        surface |= {f"command {command} takes": takes, f"command {command} requires": requires}
    return surface


def name_surface():
    surface = {}
    for method in commands.methods():
        settings = method["settings"] + method["shared_settings"]
        surface[f"method {method['name']} settings"] = {entry["name"] for entry in settings}
    for name in cues.cue_names():
        surface[f"cue {name} synonyms"] = {s.replace(" ", "_") for s in cues.get_cue(name).synonyms}
    surface["cue removable"] = set(cues.cue_names(removable=True))
    for benchmark in benchmarks.describe_benchmarks():
        surface[f"benchmark {benchmark['name']} profiles"] = set(benchmark["profiles"])
    surface["benchmark listed"] = {line.split()[0] for line in run("bench").splitlines()}
    return surface


def output_surface(folder):
    """Runs each command once, on data that fills every list."""
    data, model = folder / "data", folder / "model"
    for seed, site in enumerate(("a", "b")):
        write_shapes(data / site, 14, seed=seed)
    shutil.copy(data / "a/bar/bar-0.png", data / "a/bar/copy.png")
    target = write_shapes(folder / "target", 10, confounded=False)
    for seed, site in enumerate(("a", "b"), start=2):
        write_shapes(folder / "test" / site, 4, seed=seed)
    small = ["--epochs=2", "--set=widths=8", "--backbone=mlp", "--set=gallery=300"]
    run("fit", data, "--out", model, "--ignore=colour", *small)
    saved = json.loads((model / "model.json").read_text())
    vectors = np.random.default_rng(0).normal(size=(40, 3))
    bench = ["identifiability", "--methods=erm", "--seeds=1", "--jobs=1", "--set=epochs=1"]
    outputs = {
        "model.json": saved,
        "record_": Classifier("csg", epochs=1).fit(vectors, np.arange(40) % 2).record_,
        "audit": _json("audit", data, "--target", target, "--out", folder / "audit"),
        "evaluate": _json("evaluate", model, folder / "test", "--out", folder / "evaluate"),
        "check": _json("check", model, target, "--out", folder / "check"),
        "bench": _json("bench", *bench, "--out", folder / "bench"),
        "methods": _json("methods"),
    }
    run("explain", model, data / "a/bar/bar-0.png", "--out", folder / "explain")
    outputs["explain"] = json.loads((folder / "explain/explanation.json").read_text())
    surface = {f"json {name}": keys(json.loads(json.dumps(v))) for name, v in outputs.items()}
    for name in ("model", "audit", "evaluate", "check", "explain", "bench"):
        surface[f"files {name}"] = {p.name for p in (folder / name).iterdir() if p.is_file()}
    for flags in ([], ["--probabilities"], ["--details"]):
        header = run("predict", model, target, *flags).splitlines()[0]
        columns = enumerate(header.split(","))
        surface[" ".join(["csv predict", *flags])] = {f"{name}@{n}" for n, name in columns}
    return surface


def keys(value, path=""):
    """The path to each value, and its kind."""
    if isinstance(value, dict):
        inner = [keys(item, f"{path}.{key}") for key, item in value.items()]
    elif isinstance(value, list):
        inner = [keys(item, f"{path}[]") for item in value]
    else:
        inner = [{f"{path}:{_KINDS[type(value)]}"}]
    return {path}.union(*inner)


def run(*arguments):
    """What a command prints on standard output."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as end:
            assert not end.code, f"unconfound {arguments[0]} exited with {end.code}"
    return printed.getvalue()


def _json(*arguments):
    return json.loads(run(*arguments, "--json"))
