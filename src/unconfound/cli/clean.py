"""The `clean` command."""

from pathlib import Path

from unconfound.cli import output
from unconfound.cli.arguments import Overwrite, Plugins
from unconfound.console import printable
from unconfound.plugins import load_plugins


def clean(model: Path, /, *, out: Path, overwrite: Overwrite = False, plugin: Plugins = ()) -> None:
    """Copy a model without the pictures, names and features of its training images.

    Args:
        model: A folder that an earlier release wrote, or that fit wrote with a gallery.
        out: Folder for the copy.
    """
    from unconfound import commands

    load_plugins(plugin)
    commands.clean(model, out, overwrite=overwrite)
    output.show(printable(f"Wrote the model to {out}, with nothing of any one training image."))
