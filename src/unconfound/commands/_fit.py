"""`unconfound fit`"""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from unconfound._version import __version__
from unconfound.commands import saving
from unconfound.commands.models import PathLike
from unconfound.console import is_verbose, note, verbosity
from unconfound.data.hints import Hints
from unconfound.distributed import joined, rank, world_size
from unconfound.model.folder import WEIGHTS, check_destination
from unconfound.model.storage import load_model
from unconfound.pipeline.checkpoints import Job, check_same_job, checkpoints, discard_checkpoints
from unconfound.pipeline.fit import fit_on, make_options, read_data
from unconfound.pipeline.setup import set_up
from unconfound.training.devices import choose_device


def fit(
    data: Any,
    out: PathLike,
    *,
    method: str = "auto",
    backbone: str = "auto",
    finetune: bool = False,
    val: Any = None,
    target: Any = None,
    target_labels: Any = None,
    ignore: str | Iterable[str] = (),
    keep: str | Iterable[str] = (),
    epochs: int | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    skip_bad: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    concepts: str | Iterable[str] = (),
    describe: Mapping[str, str] | None = None,
    layout: str | None = None,
    levels: str | None = None,
    image_folder: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    split_column: str | None = None,
    subject_column: str | None = None,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Train with checkpoints, save the model to `out`, and return its record."""
    out = Path(out).expanduser()
    hints = Hints(
        layout=layout,
        levels=levels,
        image_folder=image_folder,
        path_column=path_column,
        label_column=label_column,
        group_column=group_column,
        split_column=split_column,
        subject_column=subject_column,
        encoding=encoding,
    )
    options = make_options(
        method=method,
        backbone=backbone,
        finetune=finetune,
        ignore=ignore,
        keep=keep,
        epochs=epochs,
        seed=seed,
        settings=settings,
        device=device,
        concepts=concepts,
        describe=describe,
    )
    # An interruption can come after the model is written, and then it is already there.
    may_be_finished = resume and not overwrite and (out / WEIGHTS).exists()
    check_destination(out, overwrite or may_be_finished)
    with ExitStack() as until_saved:
        with joined(choose_device(device)), verbosity(is_verbose() and rank() == 0):
            others = {"val": val, "target": target, "target_labels": target_labels}
            fit_data = read_data(data, None, options, skip_bad, hints=hints, **others)
            setup = set_up(fit_data, options)
            job = vars(options.request(setup.has_views)) | {
                "backbone weights": setup.frontend.starting_weights(),
                "kind of device": setup.frontend.device.type,
                "data": fit_data.fingerprint(),
                "processes": world_size(),
                "version": __version__,
            }
            if may_be_finished:
                return _finished_record(out, job)
            folder = until_saved.enter_context(checkpoints(out, job, resume, overwrite))
            fitted = fit_on(setup, folder, job=job)
            is_first_process = rank() == 0
        if is_first_process:
            saving.save(fitted.model, fitted, out, overwrite)
    return fitted.model.record.to_json()


def _finished_record(out: Path, job: Job) -> dict[str, Any]:
    record = load_model(out).record
    check_same_job(record.job or {}, job, out)
    discard_checkpoints(out)
    note(f"The fit in {out} had already finished.")
    return record.to_json()
