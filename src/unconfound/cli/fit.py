"""The `fit` command."""

from pathlib import Path

from unconfound.cli import output
from unconfound.cli.arguments import (
    Device,
    Overwrite,
    Plugins,
    Reading,
    Settings,
    SkipBad,
    comma_list,
    parse_descriptions,
    parse_settings,
)
from unconfound.data.hints import NO_HINTS
from unconfound.plugins import load_plugins


def fit(
    data: str,
    /,
    *,
    out: Path,
    method: str = "auto",
    backbone: str = "auto",
    finetune: bool = False,
    val: str | None = None,
    target: str | None = None,
    target_labels: str | None = None,
    ignore: tuple[str, ...] = (),
    keep: tuple[str, ...] = (),
    concept: tuple[str, ...] = (),
    describe: tuple[str, ...] = (),
    epochs: int | None = None,
    seed: int = 0,
    settings: Settings = (),
    resume: bool = False,
    overwrite: Overwrite = False,
    skip_bad: SkipBad = False,
    device: Device = "auto",
    plugin: Plugins = (),
    reading: Reading = NO_HINTS,
) -> None:
    """Train a classifier and save it.

    Args:
        data: A folder of class folders or of images with a label file, or a list.
        out: Folder for the model.
        method: See 'unconfound methods'.
        backbone: mlp, cnn, or a timm or Hugging Face model's name or folder.
        finetune: Train the pretrained backbone too.
        val: Labelled validation data. Without it, part of DATA is held out.
        target: Unlabelled images from where the model will run.
        target_labels: A list of a few such images with labels, as check writes it.
        ignore: Cues to train the model out of, such as colour,background.
        keep: Cues that are real signal.
        concept: A suspect in your own words, such as 'a ruler', to adjust for. Repeat it for more.
        describe: CLASS=TEXT says what a class's name means. Repeat it for more.
        epochs: Passes over the data. By default, as many as its size calls for.
        seed: The same seed and data give the same model.
        resume: Go on with an interrupted fit.
    """
    from unconfound import commands

    load_plugins(plugin)
    record = commands.fit(
        data,
        out,
        method=method,
        backbone=backbone,
        finetune=finetune,
        val=val,
        target=target,
        target_labels=target_labels,
        ignore=comma_list(ignore),
        keep=comma_list(keep),
        concepts=concept,
        describe=parse_descriptions(describe),
        epochs=epochs,
        seed=seed,
        settings=parse_settings(settings),
        device=device,
        skip_bad=skip_bad,
        overwrite=overwrite,
        resume=resume,
        **reading.arguments(),
    )
    output.show_fit(record, out)
