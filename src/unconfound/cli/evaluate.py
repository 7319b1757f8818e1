"""The `evaluate` command."""

import sys
from pathlib import Path

from unconfound.cli import output
from unconfound.cli.arguments import (
    AnyModel,
    Attributes,
    Classes,
    Device,
    Json,
    MovedBackbone,
    Overwrite,
    Plugins,
    Preprocess,
    Reading,
    Reliance,
    SkipBad,
    parse_preprocessing,
)
from unconfound.data.hints import NO_HINTS
from unconfound.plugins import load_plugins


def evaluate(
    model: AnyModel,
    data: str,
    /,
    *,
    against: str | None = None,
    by: Attributes = (),
    positive: str | None = None,
    include_seen: bool = False,
    out: Path | None = None,
    overwrite: Overwrite = False,
    json: Json = False,
    reliance: Reliance = True,
    classes: Classes = None,
    preprocess: Preprocess = (),
    skip_bad: SkipBad = False,
    backbone: MovedBackbone = None,
    device: Device = "auto",
    plugin: Plugins = (),
    reading: Reading = NO_HINTS,
) -> None:
    """Score a model on labelled images, by class, group and attribute.

    Args:
        data: A folder of class folders or of images with a label file, or a list.
        against: A second model, to compare with on the same images.
        positive: The class to detect, for sensitivity, specificity and predictive values.
        include_seen: Also score the images that the model was trained on.
        out: Folder for an HTML report.
    """
    from unconfound import commands

    def show_scores(scored: output.Result) -> None:
        output.show(scored.text())
        sys.stdout.flush()

    load_plugins(plugin)
    result = commands.evaluate(
        model,
        data,
        against=against,
        by=by,
        positive=positive,
        include_seen=include_seen,
        out=out,
        overwrite=overwrite,
        reliance=reliance,
        classes=classes,
        preprocess=parse_preprocessing(preprocess),
        skip_bad=skip_bad,
        device=device,
        backbone=backbone,
        when_scored=None if json else show_scores,
        **reading.arguments(),
    )
    if json:
        output.show_json(result.to_json())
    elif result.reliance:
        output.show("\n".join(["", *result.reliance_lines()]))
