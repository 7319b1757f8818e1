"""The `validate` command."""

from pathlib import Path

from unconfound.cli import output
from unconfound.cli.arguments import (
    NO_FIT_FLAGS,
    Attributes,
    FitFlags,
    Json,
    Overwrite,
    Plugins,
    fit_options,
)
from unconfound.plugins import load_plugins


def validate(
    data: str,
    /,
    *,
    hold_out: str | None = None,
    folds: int | None = None,
    by: Attributes = (),
    out: Path | None = None,
    pictures: bool = False,
    json: Json = False,
    val: str | None = None,
    target: str | None = None,
    target_labels: str | None = None,
    flags: FitFlags = NO_FIT_FLAGS,
    resume: bool = False,
    overwrite: Overwrite = False,
    plugin: Plugins = (),
) -> None:
    """Cross-validate a fit: how well does it do on unseen images or sites?

    Args:
        data: A folder of class folders or of images with a label file, or a list.
        hold_out: An attribute whose values are left out in turn. By default the site, if known.
        folds: This many stratified folds instead. Without a site, the default is 5.
        out: Folder for an HTML report to hand over.
        pictures: Show and name the images of the worst mistakes in that report.
        val: More labelled images, which join DATA.
        target: Unlabelled images from where the model will run, for every fold.
        target_labels: A list of a few such images with labels. They are never tested.
        resume: Go on after an interruption.
    """
    from unconfound import commands

    load_plugins(plugin)
    result = commands.validate(
        data,
        hold_out=hold_out,
        folds=folds,
        by=by,
        val=val,
        target=target,
        target_labels=target_labels,
        out=out,
        pictures=pictures,
        resume=resume,
        overwrite=overwrite,
        **fit_options(flags),
    )
    output.show_result(result, json)
