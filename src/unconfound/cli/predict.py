"""The `predict` command."""

import sys
from pathlib import Path

from unconfound.cli import output
from unconfound.cli.arguments import (
    Device,
    MovedBackbone,
    Overwrite,
    Plugins,
    require_paths,
)
from unconfound.outputs import OutputFile
from unconfound.plugins import load_plugins


def predict(
    model: Path,
    /,
    *paths: str,
    out: Path | None = None,
    probabilities: bool = False,
    details: bool = False,
    overwrite: Overwrite = False,
    backbone: MovedBackbone = None,
    device: Device = "auto",
    plugin: Plugins = (),
) -> int:
    """Label images, or give each its number, as CSV.

    Args:
        model: A folder that fit wrote, or a file that export wrote.
        paths: Image files, folders or lists.
        out: Write the CSV to this file.
        probabilities: Add a column for each class or label.
        details: Add the second choice, the margin over it, and whether the image is unfamiliar.
    """
    from unconfound import commands

    require_paths(paths)
    file = None if out is None else OutputFile.checked(out, overwrite)
    load_plugins(plugin)
    result = commands.predict(
        model,
        list(paths),
        probabilities=probabilities,
        details=details,
        device=device,
        backbone=backbone,
    )
    if file is None:
        sys.stdout.write(result.to_csv(for_terminal=sys.stdout.isatty()))
    else:
        file.write(result.to_csv())
    return output.report_unreadable(result.unreadable)
