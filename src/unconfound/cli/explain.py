"""The `explain` command."""

from pathlib import Path

from unconfound.cli import output
from unconfound.cli.arguments import (
    Device,
    MovedBackbone,
    Overwrite,
    Plugins,
    Reading,
    require_paths,
)
from unconfound.data.hints import NO_HINTS
from unconfound.plugins import load_plugins


def explain(
    model: Path,
    /,
    *paths: str,
    out: Path,
    overwrite: Overwrite = False,
    reference: str | None = None,
    copies: int | None = None,
    backbone: MovedBackbone = None,
    device: Device = "auto",
    plugin: Plugins = (),
    reading: Reading = NO_HINTS,
) -> int:
    """Show where a model looks, what it finds similar, and which cues it leans on.

    Args:
        model: A folder that fit wrote.
        paths: Image files, folders or lists.
        out: Folder for the pictures.
        reference: The training data, to show its nearest images. The pages then hold them.
        copies: Changed copies to try for each cue, in all. With a pretrained backbone, 8.
    """
    from unconfound import commands

    require_paths(paths)
    load_plugins(plugin)
    result = commands.explain(
        model,
        list(paths),
        out,
        overwrite=overwrite,
        copies=copies,
        device=device,
        backbone=backbone,
        reference=reference,
        **reading.arguments(),
    )
    output.show(result.text())
    return output.report_unreadable(result.unreadable)
