"""The `demo` command."""

from pathlib import Path

from unconfound.cli import output


def demo(*, out: Path = Path("unconfound-demo")) -> None:
    """Plant a shortcut in handwritten digits, find it and remove it. Needs no download.

    Args:
        out: Folder for the images, models and reports.
    """
    from unconfound.demo import demo

    output.show(demo(out).text())
