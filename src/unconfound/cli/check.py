"""The `check` command."""

from pathlib import Path

from unconfound.cli import output
from unconfound.cli.arguments import (
    AnyModel,
    Classes,
    Device,
    Json,
    Overwrite,
    Plugins,
    Preprocess,
    Reading,
    Reliance,
    SkipBad,
    parse_preprocessing,
    require_paths,
)
from unconfound.data.hints import NO_HINTS
from unconfound.plugins import load_plugins


def check(
    model: AnyModel,
    /,
    *paths: str,
    labels: str | None = None,
    reference: str | None = None,
    out: Path | None = None,
    overwrite: Overwrite = False,
    json: Json = False,
    to_label: int = 24,
    reliance: Reliance = True,
    classes: Classes = None,
    preprocess: Preprocess = (),
    skip_bad: SkipBad = False,
    backbone: str | None = None,
    device: Device = "auto",
    plugin: Plugins = (),
    reading: Reading = NO_HINTS,
) -> None:
    """Judge a model on new images without their labels, and choose some to label.

    Args:
        paths: Image files, folders or lists.
        labels: A random sample of these images with their labels, for a tight interval.
        reference: Labelled images that the model was not trained on, to compare with.
        out: Folder for an HTML report and the lists of images to label.
        to_label: How many images to choose for labelling.
        backbone: Where the model's frozen backbone lies, if it has moved.
            For someone else's model: the one that finds unfamiliar images, or none.
    """
    from unconfound import commands

    require_paths(paths)
    load_plugins(plugin)
    result = commands.check(
        model,
        list(paths),
        labels=labels,
        reference=reference,
        out=out,
        overwrite=overwrite,
        to_label=to_label,
        reliance=reliance,
        classes=classes,
        preprocess=parse_preprocessing(preprocess),
        skip_bad=skip_bad,
        device=device,
        backbone=backbone,
        **reading.arguments(),
    )
    output.show_result(result, json)
