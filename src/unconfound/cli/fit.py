"""The `fit` command."""

from pathlib import Path

from unconfound.cli import output
from unconfound.cli.arguments import NO_FIT_FLAGS, FitFlags, Overwrite, Plugins, fit_options
from unconfound.plugins import load_plugins


def fit(
    data: str,
    /,
    *,
    out: Path,
    val: str | None = None,
    target: str | None = None,
    target_labels: str | None = None,
    flags: FitFlags = NO_FIT_FLAGS,
    resume: bool = False,
    overwrite: Overwrite = False,
    plugin: Plugins = (),
) -> None:
    """Train a model and save it.

    Args:
        data: A folder of class folders or of images with a label file, or a list.
        out: Folder for the model.
        val: Labelled validation data. Without it, part of DATA is held out.
        target: Unlabelled images from where the model will run.
        target_labels: A list of a few such images with labels, as check writes it.
        resume: Go on with an interrupted fit.
    """
    from unconfound import commands

    load_plugins(plugin)
    record = commands.fit(
        data,
        out,
        val=val,
        target=target,
        target_labels=target_labels,
        overwrite=overwrite,
        resume=resume,
        **fit_options(flags),
    )
    output.show_fit(record, out)
