"""The `export` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unconfound.cli import output
from unconfound.cli.arguments import (
    Device,
    MovedBackbone,
    Overwrite,
    Plugins,
    parse_settings,
)
from unconfound.plugins import load_plugins


def export(
    model: Path,
    /,
    *,
    out: Path,
    precision: str = "auto",
    images: tuple[str, ...] = (),
    small: bool = False,
    student: str | None = None,
    settings: Annotated[tuple[str, ...], Parameter(name="--set")] = (),
    resume: bool = False,
    device: Device = "auto",
    overwrite: Overwrite = False,
    backbone: MovedBackbone = None,
    plugin: Plugins = (),
) -> None:
    """Write a model as one ONNX file, checked in ONNX Runtime.

    Args:
        model: A folder that fit wrote.
        out: The .onnx file.
        precision: auto for the model's own, float32, or int8 for a smaller and faster file.
        images: A folder or list to distil on, or to try int8 on; repeatable. It needs no labels.
        small: Distil the model into one small network in int8.
        student: The pretrained network to start from. By default, DINOv2-small.
        settings: For --small: side=, steps=, lr= or backbone_lr_factor=; repeatable.
        resume: Go on with an interrupted --small.
    """
    from unconfound import commands

    load_plugins(plugin)
    exported = commands.export(
        model,
        out,
        precision=precision,
        images=list(images) or None,
        small=small,
        student=student,
        settings=parse_settings(settings),
        resume=resume,
        device=device,
        overwrite=overwrite,
        backbone=backbone,
    )
    output.show(exported.text())
