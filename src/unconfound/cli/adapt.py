"""The `adapt` command."""

from pathlib import Path

from unconfound.cli import output
from unconfound.cli.arguments import (
    Device,
    Json,
    Overwrite,
    Plugins,
    Reading,
    SkipBad,
    require_paths,
)
from unconfound.data.hints import NO_HINTS
from unconfound.plugins import load_plugins


def adapt(
    model: str,
    /,
    *paths: str,
    out: Path,
    labels: str | None = None,
    reference: str | None = None,
    json: Json = False,
    overwrite: Overwrite = False,
    skip_bad: SkipBad = False,
    backbone: str | None = None,
    device: Device = "auto",
    plugin: Plugins = (),
    reading: Reading = NO_HINTS,
) -> None:
    """Adapt a model to a new site, from 30 or more of its images. It needs no training data.

    Args:
        model: A model's folder.
        paths: Image files, folders or lists from the new site. Their labels are never read.
        out: Folder for the adapted model.
        labels: A list of a few images from the new site with labels, as check writes it.
        reference: For a model of an earlier release: labelled images of its training site.
        backbone: Where the model's frozen backbone lies, if it has moved.
    """
    from unconfound import commands

    require_paths(paths)
    load_plugins(plugin)
    record = commands.adapt(
        model,
        list(paths),
        out,
        labels=labels,
        reference=reference,
        overwrite=overwrite,
        skip_bad=skip_bad,
        device=device,
        backbone=backbone,
        **reading.arguments(),
    )
    if json:
        output.show_json(record)
    else:
        output.show_adaptation(record, out)
