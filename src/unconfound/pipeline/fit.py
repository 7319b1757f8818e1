"""One fit, from a checked config to a calibrated model and the record of how it was made."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unconfound.audit import Audit
from unconfound.console import warn
from unconfound.data.examples import Examples
from unconfound.data.images import decoded_with
from unconfound.model.decision import Decision
from unconfound.model.frontend import Frontend
from unconfound.model.model import Model
from unconfound.model.recipe import PLAIN_ERM
from unconfound.pipeline.adaptation import adapted, against_baseline
from unconfound.pipeline.auto.reasons import with_tuning
from unconfound.pipeline.config import Config
from unconfound.pipeline.inputs import FitData, Fold
from unconfound.pipeline.plan import make_plan
from unconfound.pipeline.record import make_record
from unconfound.pipeline.setup import Setup, set_up
from unconfound.pipeline.thresholds import aims_of, set_thresholds
from unconfound.pipeline.tuning import tune


@dataclass(frozen=True)
class Fitted:
    """A model, with the evidence that its report shows."""

    model: Model
    examples: Examples  # `splits` says which rows trained it and which validated it
    validation: Examples | None
    validation_probabilities: np.ndarray | None
    audit: Audit | None  # of `examples`, if the fit made one


def fit_model(
    data: FitData, config: Config, checkpoints: Path | None = None, loaded: Frontend | None = None
) -> Fitted:
    """A fit in memory. `loaded` is an earlier model's frontend, whose networks are reused."""
    return fit_on(set_up(data, config, loaded), checkpoints)


def fit_on(
    setup: Setup, checkpoints: Path | None = None, always_audit: bool = False, **for_record: Any
) -> Fitted:
    """With `always_audit`, shortcuts are looked for even where the recipe does not depend on it."""
    # Start from what was asked, look for shortcuts, and let auto improve on the recipe.
    plan = make_plan(setup, checkpoints, always_audit)
    trainer, recipe, audit = plan.trainer, plan.recipe, plan.audit
    data, fold, aims = setup.data, setup.data.fold, aims_of(setup.config)

    # Train it, and plain ERM to compare with.
    trained = final = trainer.train(recipe)
    final_fold = fold
    baseline = trainer.train(PLAIN_ERM) if trainer.setup.settings.baseline else None
    if plan.refit:
        every_row = torch.arange(len(data.examples))
        final_fold = Fold("all", every_row, every_row[:0])
        final = trainer.train(recipe, final_fold)

    # Where frozen features would not hold at another site, add a tuned backbone.
    tuning, reasons = tune(trainer, trained)
    if tuning:
        trained, final = tuning.added_to(trained), tuning.added_to(final)
    choice = plan.choice and with_tuning(plan.choice, trainer, trained, reasons)

    record = make_record(trainer, trained, baseline, choice, audit, for_record, plan.refit)
    for caution in record.warnings:
        warn(caution)
    model = Model(data.task, final.datasets.frontend, final.method, record, decision=Decision(aims))
    if baseline and trained.method.needs.context and data.has_images:
        model.baseline = baseline.method
    training = data.examples.subset(final_fold.train.numpy())
    model.fit_statistics(training)
    model.seen = model.seen.adding(decoded_with(training.inputs, model.decoding))

    # Let the steps finish it on the validation images.
    validation = answers = None
    if len(fold.val):
        held_out = trainer.held_out(trained, fold.val, recipe.ignore)
        for step in trainer.steps.values():
            step.finish(model, held_out)
        validation, task = data.examples.subset(fold.val.numpy()), model.task
        answers = task.answers(task.scaled(trainer.held_out(trained, fold.val).logits)).numpy()
        if aims.needs_labels:
            set_thresholds(model, aims, validation)

    # Adapt it to the target.
    if plan.target is not None or data.target_labels is not None:
        model = adapted(model, plan.target, data.target_labels)
    elif data.target is not None and baseline and trained.method.needs.target:
        changes = against_baseline(model, baseline.method, data.target)
        model.record = replace(model.record, adaptation=changes)
    return Fitted(model, data.examples, validation, answers, audit)
