"""`unconfound fit`, and the driver that the estimators share with it."""

import hashlib
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from unconfound._version import __version__
from unconfound.commands.evidence import gather_evidence
from unconfound.commands.models import PathLike
from unconfound.console import is_verbose, note, verbosity
from unconfound.data.hints import Hints
from unconfound.distributed import joined, rank, world_size
from unconfound.errors import UnconfoundError
from unconfound.export.onnx_cache import KeptGraphs
from unconfound.model import Model
from unconfound.model.folder import WEIGHTS, check_destination
from unconfound.model.storage import load_model, save_model
from unconfound.pipeline.checkpoints import Job, check_same_job, checkpoints, discard_checkpoints
from unconfound.pipeline.config import Config
from unconfound.pipeline.configure import make_config
from unconfound.pipeline.fit import fit_on
from unconfound.pipeline.inputs import read_data
from unconfound.pipeline.setup import Setup, set_up
from unconfound.report.fit import Evidence, fit_report
from unconfound.settings import keywords_of
from unconfound.training.devices import choose_device

# These options change how a fit runs, or which data it reads, and the data has its own hash.
_NOT_PART_OF_THE_JOB = ("device", "skip_bad", "reading", "epochs")


@keywords_of(Config, Hints)
def fit(
    data: Any,
    out: PathLike,
    *,
    val: Any = None,
    target: Any = None,
    target_labels: Any = None,
    overwrite: bool = False,
    resume: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Train with checkpoints, save the model to `out`, and return its record."""
    others = {"val": val, "target": target, "target_labels": target_labels}
    model, _ = run_fit(make_config(**options), data, None, others, out, overwrite, resume)
    return model.record.to_json()


def run_fit(
    config: Config,
    X: Any,
    y: Any,
    others: dict[str, Any],
    out: PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
) -> tuple[Model, Evidence | None]:
    """Read the data, fit, and gather the report's evidence. `others` are `read_data`'s keywords.

    With `out`, the fit keeps checkpoints and saves the model there.
    """
    folder = None if out is None else Path(out).expanduser()
    if resume and folder is None:
        raise UnconfoundError("Only a fit with `out` has checkpoints to resume. Give that too.")
    # An interruption can come after the model is written, and then it is already there.
    may_be_finished = bool(folder and resume and not overwrite and (folder / WEIGHTS).exists())
    if folder:
        check_destination(folder, overwrite or may_be_finished)
    with ExitStack() as until_saved:
        with joined(choose_device(config.device)), verbosity(is_verbose() and rank() == 0):
            setup = set_up(read_data(X, y, config, **others), config)
            job = progress = None
            if folder:
                job = job_of(setup)
                if may_be_finished:
                    return _finished_model(folder, job, config), None
                progress = until_saved.enter_context(checkpoints(folder, job, resume, overwrite))
            fitted = fit_on(setup, progress, always_audit=True, job=job)
            if rank() != 0:
                return fitted.model, None
        evidence = gather_evidence(fitted)
        if folder:
            save(fitted.model, evidence, folder, overwrite)
    return fitted.model, evidence


def save(model: Model, evidence: Evidence | None, folder: Path, overwrite: bool) -> None:
    """Without `evidence`, the report shows only what the model's own record holds."""
    save_model(model, folder, overwrite, fit_report(model, evidence))
    if model.frontend.preprocessing.kind in ("frozen", "finetune"):
        KeptGraphs(folder).keep_head(model)


def job_of(setup: Setup) -> Job:
    """What decides the result. The options are hashed, since some are the user's paths."""
    options = vars(setup.config) | vars(setup.request)
    return {
        name: hashlib.sha256(repr(value).encode()).hexdigest()[:16]
        for name, value in options.items()
        if name not in _NOT_PART_OF_THE_JOB
    } | {
        "backbone weights": setup.frontend.starting_weights(),
        "kind of device": setup.frontend.device.type,
        "data": setup.data.fingerprint(),
        "processes": world_size(),
        "version": __version__,
    }


def _finished_model(out: Path, job: Job, config: Config) -> Model:
    own_module = None if isinstance(config.backbone, str) else config.backbone
    model = load_model(out, choose_device(config.device), own_module)
    check_same_job(model.record.job or {}, job, out)
    discard_checkpoints(out)
    note(f"The fit in {out} had already finished.")
    return model
