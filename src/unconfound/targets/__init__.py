"""What a model predicts: one file for each task. Nothing here imports torch."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from unconfound.data.examples import Examples
from unconfound.errors import unknown_name
from unconfound.targets.base import Target
from unconfound.targets.classes import Classes
from unconfound.targets.labels import Labels
from unconfound.targets.number import Number

__all__ = ["TASKS", "Classes", "Labels", "Number", "Target", "task_from_json", "task_of"]

TASKS: dict[str, type[Target]] = {kind.name: kind for kind in (Classes, Labels, Number)}


def task_of(examples: Examples) -> Target:
    """The task of these training examples."""
    if examples.task not in TASKS:
        raise unknown_name("task", examples.task, TASKS)
    return TASKS[examples.task].of(examples)


def task_from_json(saved: Mapping[str, Any]) -> Target:
    """Reads `Target.to_json`'s keys among any others. Raises `ValueError` if they are wrong."""
    try:
        kind = TASKS[saved.get("task", "classes")]
        given = {f.name: saved[f.name] for f in fields(kind) if f.name in saved}
        given["names"] = saved["classes"]
        return kind(**{k: tuple(v) if isinstance(v, list) else v for k, v in given.items()})
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError("its task or its classes are not valid") from error
