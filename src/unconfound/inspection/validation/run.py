"""Fitting each fold as `fit` would, and answering its held-out images."""

import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from unconfound.console import duration, note
from unconfound.data.images import decoded_with
from unconfound.files import write_atomically, writing
from unconfound.inspection.evaluation import BaseEvaluation, Evaluation, evaluation_of
from unconfound.inspection.validation import wording
from unconfound.inspection.validation.folds import OuterFold
from unconfound.inspection.validation.plan import FoldPlan
from unconfound.inspection.validation.result import CrossValidation, FoldFit, FoldResult
from unconfound.model.decision import Decision
from unconfound.pipeline.fit import fit_model
from unconfound.pipeline.plan import audit_data, first_recipe
from unconfound.pipeline.setup import Setup
from unconfound.pipeline.trainer import Trainer
from unconfound.targets import task_from_json

_FINISHED = "fold-"


def cross_validate(
    setup: Setup, plan: FoldPlan, by: list[str], command: str, progress: Path
) -> CrossValidation:
    """`setup` is of all the data. `progress` is the folder that keeps what a kill would lose."""
    design, every = wording.design(plan), plan.folds + plan.random
    note(f"{design[1]} That takes {len(every)} fits, on features that are extracted once.")
    first_recipe(Trainer(setup))  # A recipe that cannot run is refused before the extraction.
    audit = audit_data(setup) if setup.data.has_images else None

    results, seconds = {}, []
    for number, fold in enumerate(every, 1):
        file = progress / f"{_FINISHED}{number}.safetensors"
        if file.exists():
            note(f"Fit {number} of {len(every)} had already finished.")
        else:
            started = time.monotonic()
            _fit_and_answer(setup, plan, fold, file)
            seconds.append(time.monotonic() - started)
            left = float(np.median(seconds)) * (len(every) - number)
            estimate = f" The rest will take about {duration(left)}." if left else ""
            note(f"Fit {number} of {len(every)} took {seconds[-1]:.0f} s.{estimate}")
        results[fold] = _result(setup, plan, fold, file)

    def together(folds: list[OuterFold]) -> BaseEvaluation:
        rows = np.concatenate([fold.test for fold in folds])
        parts = [results[fold].evaluation for fold in folds]
        return parts[0].joined(parts, plan.examples.subset(rows)).subset(rows.argsort())

    return CrossValidation(
        plan.hold_out,
        [results[fold] for fold in plan.folds],
        replace(together(plan.folds), by=by),
        together(plan.random) if plan.random else None,
        design,
        wording.shortcuts(audit),
        wording.not_checked(plan, audit),
        command,
        wording.versions(setup),
    )


def _fit_and_answer(setup: Setup, plan: FoldPlan, fold: OuterFold, file: Path) -> None:
    # Plain ERM beside each fold's model would only be thrown away.
    config = replace(setup.config, settings={**setup.config.settings, "baseline": False})
    model = fit_model(plan.data[fold], config, file.parent, setup.frontend).model
    inputs = plan.examples.subset(fold.test).inputs
    answers = model.probabilities(decoded_with(inputs, model.decoding))
    record = model.record
    reasons = [*(record.auto.reasons if record.auto else []), *model.decision.sentences()]
    account = {
        "task": model.task.to_json(),
        "decision": model.decision.to_json(),
        "fit": vars(FoldFit(len(fold.train), str(record.recipe), reasons, record.warnings)),
    }
    # Every fold's checkpoints have the same names, so these must go before it counts as finished.
    with writing(file.parent):
        for checkpoint in file.parent.glob("*.safetensors"):
            if not checkpoint.name.startswith(_FINISHED):
                checkpoint.unlink()
    write_atomically(file, save({"answers": answers}, {"account": json.dumps(account)}))


def _result(setup: Setup, plan: FoldPlan, fold: OuterFold, file: Path) -> FoldResult:
    with safe_open(file, "numpy") as saved:
        answers, account = saved.get_tensor("answers"), json.loads(saved.metadata()["account"])
    task = task_from_json(account["task"])
    decision = Decision.from_json(account["decision"], task.names)
    evaluation = evaluation_of(task, plan.examples.subset(fold.test), [answers], decision)
    if isinstance(evaluation, Evaluation):
        evaluation = evaluation.widened(setup.data.classes)
    notes = wording.missing_classes(evaluation, task.names, setup.data.classes)
    return FoldResult(fold.held_out, FoldFit(**account["fit"]), replace(evaluation, notes=notes))
