"""`unconfound validate`"""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from unconfound.commands._fit import job_of
from unconfound.commands.models import PathLike
from unconfound.data.attributes import attribute_named
from unconfound.data.hints import Hints
from unconfound.errors import UnconfoundError
from unconfound.files import cache_folder
from unconfound.inspection.validation.folds import reportable_attributes
from unconfound.inspection.validation.plan import plan_folds
from unconfound.inspection.validation.result import CrossValidation
from unconfound.inspection.validation.run import cross_validate
from unconfound.inspection.validation.wording import command_line
from unconfound.pipeline.checkpoints import checkpoints
from unconfound.pipeline.config import Config
from unconfound.pipeline.configure import make_config
from unconfound.pipeline.inputs import read_data
from unconfound.pipeline.setup import set_up
from unconfound.report.destination import Destination
from unconfound.report.notebook import shown_in_notebooks
from unconfound.report.validation import validation_report
from unconfound.settings import keywords_of


@keywords_of(Config, Hints)
def validate(
    data: Any,
    *,
    hold_out: str | None = None,
    folds: int | None = None,
    by: str | Iterable[str] = (),
    val: Any = None,
    target: Any = None,
    target_labels: Any = None,
    groups: Any = None,
    subjects: Any = None,
    out: PathLike | None = None,
    pictures: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> CrossValidation:
    """Cross-validate a whole fit on a folder, a list, a Dataset or a pair (X, y).

    `groups` and `subjects` are as `Classifier.fit` takes them, and `options` as `fit` does.
    """
    if hold_out is not None and folds is not None:
        raise UnconfoundError("--hold-out makes one fold for each value. Give it or --folds.")
    config, by = make_config(**options), [by] if isinstance(by, str) else list(by)
    destination = None if out is None else Destination.checked(out, "validation", overwrite)
    X, y = data if isinstance(data, tuple) else (data, None)
    others = {"val": val, "target": target, "target_labels": target_labels}
    # Only the folds hold images out, and set thresholds on them.
    unsplit = replace(config, settings=config.settings | {"val_fraction": 0})
    unsplit = replace(unsplit, sensitivity=None, specificity=None, abstain=None)
    whole = read_data(X, y, unsplit, groups=groups, subjects=subjects, **others)
    named = [attribute_named(name, whole.examples, "--by") for name in by]
    plan = plan_folds(whole, config, hold_out, folds)

    shown = dict.fromkeys([*named, *reportable_attributes(whole.examples, whole.clusters)])
    choice = {"hold_out": plan.hold_out, "folds": None if plan.hold_out else len(plan.folds)}
    command = command_line(data, choice | {"by": named} | others, config)
    setup = set_up(whole, config)
    job = job_of(setup) | choice
    # Without --out, the cache keeps the finished folds.
    key = hashlib.sha256(repr(job).encode()).hexdigest()[:16]
    folder = cache_folder() / f"validation-{key}" if out is None else Path(out).expanduser()
    with checkpoints(folder, job, resume, overwrite) as progress:
        result = cross_validate(setup, plan, list(shown), command, progress)
        page = partial(validation_report, result, pictures)
        if destination is not None:
            destination.write(page(), result.to_json())
    return shown_in_notebooks(result, page)
