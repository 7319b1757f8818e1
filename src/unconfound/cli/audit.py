"""The `audit` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unconfound.cli import output
from unconfound.cli.arguments import Device, Json, Overwrite, Plugins, Reading, SkipBad
from unconfound.data.hints import NO_HINTS
from unconfound.plugins import load_plugins

LabelCheck = Annotated[
    bool,
    Parameter(negative="--no-label-check", help="Look for wrong labels. That reads every image."),
]


def audit(
    data: str,
    /,
    *,
    target: str | None = None,
    out: Path | None = None,
    overwrite: Overwrite = False,
    json: Json = False,
    seed: int = 0,
    skip_bad: SkipBad = False,
    backbone: str = "auto",
    words: str = "auto",
    concept: tuple[str, ...] = (),
    predictions: Path | None = None,
    label_check: LabelCheck = True,
    device: Device = "auto",
    plugin: Plugins = (),
    reading: Reading = NO_HINTS,
) -> None:
    """Find and name what gives the label away, such as a tint, a place or a style.

    Args:
        data: A folder of class folders or of images with a label file, or a list.
        target: Unlabelled images from where the model will run.
        out: Folder for an HTML report and the list of suspect labels.
        seed: Seed of the cross-validation.
        backbone: The ViT that finds the object. 'none' audits pixels alone, with no download.
        words: The SigLIP model that names what is found, or 'none'.
        concept: A suspect in your own words, such as 'a ruler'. Repeat it for more.
        predictions: A model's answers for DATA, as predict writes them. Finds its weak slices.
    """
    from unconfound import commands

    load_plugins(plugin)
    result = commands.audit(
        data,
        target=target,
        out=out,
        overwrite=overwrite,
        seed=seed,
        skip_bad=skip_bad,
        backbone=backbone,
        words=words,
        concepts=concept,
        predictions=predictions,
        label_check=label_check,
        device=device,
        **reading.arguments(),
    )
    output.show_result(result, json)
