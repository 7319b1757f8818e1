"""What a reviewer is told of the folds, the shortcuts, the limits and how to repeat the work."""

import os
import platform
import shlex
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import PureWindowsPath
from typing import Any

from unconfound._version import __version__
from unconfound.audit import Audit
from unconfound.data.attributes import site_attribute
from unconfound.data.images import Images
from unconfound.data.names import some_of, words
from unconfound.inspection.evaluation import BaseEvaluation
from unconfound.inspection.terminal import counted
from unconfound.inspection.validation.plan import FoldPlan
from unconfound.pipeline.config import Config
from unconfound.pipeline.setup import Setup

_LIBRARIES = ("torch", "timm", "transformers", "onnxruntime", "scikit-learn", "numpy")
_FLAGS = {"settings": "set", "concepts": "concept"}


def design(plan: FoldPlan) -> list[str]:
    """The data, the folds, and then the finer points."""
    examples, name = plan.examples, plan.hold_out
    unit = "image" if isinstance(examples.inputs, Images) else "example"
    subjects = examples.subjects
    known = set() if subjects is None else set(subjects) - {""}
    whose = f", from {counted(len(known), 'known subject')}" if known else ""
    folds = f"They make {len(plan.folds)} random folds, stratified by label."
    if name is not None:
        folds = f"Each of the {len(plan.folds)} values of '{name}' is held out in turn."
    lines = [f"There are {counted(len(examples), unit)}{whose}.", f"{plan.why} {folds}".strip()]
    if subjects is None or not known:
        lines.append(f"Training and test are disjoint by {unit} and by near copy, not by subject.")
    else:
        lines.append("Training and test are disjoint by subject, and by near copy.")
        if nameless := int((subjects == "").sum()):
            lines[-1] += f" Each of {counted(nameless, unit)} with no subject counts as its own."
    tested = sum(len(fold.test) for fold in plan.folds)
    if tested < len(examples):
        lines.append(f"Left out {counted(len(examples) - tested, unit)} with no '{name}'.")
    if shared := sum(tested - len(fold.test) - len(fold.train) for fold in plan.folds):
        lines.append(
            f"{counted(shared, 'time')}, an {unit} was kept out of training because its subject "
            "or its copy was being tested."
        )
    lines.append(
        "All that learns or chooses ran inside each fold: the search for shortcuts, the recipe, "
        "the calibration and any threshold. A given test split is not used."
    )
    return lines


def missing_classes(
    evaluation: BaseEvaluation, learnt: Sequence[str], names: Sequence[str]
) -> list[str]:
    """Ends of sentences about one fold."""
    lines = []
    if absent := evaluation.absent:
        lines.append(f"has no {_quoted(absent)}, so it is scored on those that it has.")
    if unknown := [name for name in names if name not in learnt]:
        lines.append(f"has all of {_quoted(unknown)}, which its model could not learn or answer.")
    return lines


def _quoted(names: Sequence[str]) -> str:
    return some_of([f"'{name}'" for name in names])


def shortcuts(audit: Audit | None) -> list[str]:
    if audit is None:
        return []
    tied = [" ".join([one.sentence(audit.chance), *one.remarks()]) for one in audit.tied_attributes]
    return tied + [cue.sentence(audit.chance) for cue in audit.shortcuts]


def not_checked(plan: FoldPlan, audit: Audit | None) -> list[str]:
    examples, lines = plan.examples, []
    if plan.hold_out is None:
        lines.append(
            "Random folds share their sites, devices and shortcuts with the training data, so "
            "they do not show how the model does anywhere else."
        )
    elif (site := site_attribute(examples)) not in (None, plan.hold_out):
        lines.append(f"'{site}' was not held out, so this is no test at a new site.")
    else:
        lines.append(
            f"Another '{plan.hold_out}' may be harder than any of these {len(plan.folds)}."
        )
    if examples.subjects is None:
        lines.append(
            "No subjects are recorded. If a patient or an object has several images, the scores "
            "may be too high and the intervals too narrow: name it with --subject-column."
        )
    else:
        recorded = {word for name in examples.attributes for word in words(name).split()}
        if not {"sex", "gender", "age"} & recorded:
            lines.append("Neither sex nor age is recorded, so there are no scores by them.")
    if audit is None:
        return [*lines, "Embeddings have no pixels, so no shortcut was looked for."]
    return [*lines, *audit.not_seen, "A shortcut that no cue or attribute measures goes unseen."]


def command_line(data: Any, own: Mapping[str, Any], config: Config) -> str:
    """What repeats the work. `own` are the options beside a fit's."""
    usual = vars(Config())
    given = {name: value for name, value in vars(config).items() if value != usual[name]}
    given.pop("reading", None)
    options = {**own, **given, **config.reading.arguments(), "seed": config.seed}
    if "epochs" in config.settings:
        options.pop("epochs", None)
    parts = ["unconfound", "validate", _typed(data, "DATA")]
    for name, value in options.items():
        flag = f"--{_FLAGS.get(name, name).replace('_', '-')}"
        if isinstance(value, Mapping):
            value = [f"{key}={_typed(each)}" for key, each in value.items()]
        is_repeated = isinstance(value, list | tuple) and all(isinstance(v, str) for v in value)
        for one in value if is_repeated else [value]:
            if one is not None:
                parts += [flag] if one is True else [flag, _typed(one, name.upper())]
    return shlex.join(parts)


def _typed(value: Any, stand_in: str = "") -> str:
    """As on a command line. Of a path on this computer, only the last part is given away."""
    if isinstance(value, str | os.PathLike):
        path = PureWindowsPath(value)  # It reads both kinds of separator.
        is_local = path.anchor or str(value).startswith("~") or os.path.exists(value)  # noqa: PTH110
        return (path.name or ".") if is_local else str(value)
    if stand_in and not isinstance(value, int | float):
        return stand_in
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value).lower()


def versions(setup: Setup) -> dict[str, str]:
    spec = setup.frontend.preprocessing
    backbones = {spec.backbone: spec.revision} if spec.backbone else {}
    if spec.views:
        backbones = {
            pin.name: pin.revision for pin in (spec.views.objects, spec.views.words) if pin
        }
    return {
        "unconfound": __version__,
        "Python": platform.python_version(),
        **{library: version(library) for library in _LIBRARIES},
        **{_typed(name): commit or "the backbone" for name, commit in backbones.items()},
        "SHA-256 of the data": setup.data.fingerprint(),
    }
