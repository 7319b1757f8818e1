"""The `export` command."""

from pathlib import Path

from unconfound.cli import output
from unconfound.cli.arguments import (
    MovedBackbone,
    Overwrite,
    Plugins,
)
from unconfound.plugins import load_plugins


def export(
    model: Path,
    /,
    *,
    out: Path,
    precision: str = "auto",
    images: tuple[str, ...] = (),
    overwrite: Overwrite = False,
    backbone: MovedBackbone = None,
    plugin: Plugins = (),
) -> None:
    """Write a model as one ONNX file, checked in ONNX Runtime.

    Args:
        model: A folder that fit wrote.
        out: The .onnx file.
        precision: auto for the model's own, float32, or int8 for a smaller and faster file.
        images: A folder or list on which to try int8. It needs no labels.
    """
    from unconfound import commands

    load_plugins(plugin)
    exported = commands.export(
        model,
        out,
        precision=precision,
        images=list(images) or None,
        overwrite=overwrite,
        backbone=backbone,
    )
    output.show(exported.text())
