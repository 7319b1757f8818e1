"""The `demo` command."""

from pathlib import Path

from unconfound.cli import output
from unconfound.cli.arguments import Overwrite


def demo(*, out: Path = Path("unconfound-demo"), overwrite: Overwrite = False) -> None:
    """Plant a shortcut in handwritten digits, find it and remove it. Needs no download.

    Args:
        out: Folder for the images, models and reports.
    """
    from unconfound.demo import demo

    output.show(demo(out, overwrite=overwrite).text())
