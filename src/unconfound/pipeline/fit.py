"""One fit, from a checked config to a calibrated model and the record of how it was made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unconfound.audit import Audit, audit_examples
from unconfound.console import note, warn
from unconfound.data.examples import Examples
from unconfound.data.images import Inputs, decoded_with
from unconfound.errors import UnconfoundError
from unconfound.methods import method_class
from unconfound.model.decision import Decision
from unconfound.model.frontend import Frontend
from unconfound.model.model import Model
from unconfound.model.recipe import PLAIN_ERM, Recipe
from unconfound.pipeline.adaptation import FEWEST_IMAGES, adapted, against_baseline
from unconfound.pipeline.auto import choose, starting_recipe
from unconfound.pipeline.auto.reasons import with_tuning
from unconfound.pipeline.config import Config
from unconfound.pipeline.inputs import FitData, Fold
from unconfound.pipeline.record import make_record
from unconfound.pipeline.setup import Setup, set_up
from unconfound.pipeline.small_photos import on_better_backbone
from unconfound.pipeline.thresholds import aims_of, set_thresholds
from unconfound.pipeline.trainer import Trainer
from unconfound.pipeline.tuning import check_tuning, tune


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
    setup: Setup,
    checkpoints: Path | None = None,
    always_audit: bool = False,
    reasons: Sequence[str] = (),
    **for_record: Any,
) -> Fitted:
    """With `always_audit`, shortcuts are looked for even where the recipe does not depend on it.

    `reasons` are those that led to this setup.
    """
    data, fold, spec = setup.data, setup.data.fold, setup.frontend.preprocessing
    on = spec.kind if spec.backbone is None else f"{spec.backbone} ({spec.kind})"
    if spec.views:
        on = " and ".join(pin.name for pin in (spec.views.objects, spec.views.words) if pin)
        on = f"views from {on}"
    sizes = f"{len(fold.train)} to train, {len(fold.val)} to validate"
    note(f"{str(data.task).capitalize()}, {sizes}, on {on}.")

    # Start from what was asked, look for shortcuts, and let auto improve on the recipe.
    trainer, is_auto = Trainer(setup, checkpoints), setup.config.method == "auto"
    recipe, aims = first_recipe(trainer), aims_of(setup.config)
    target = _target_to_adapt_to(setup, recipe.method)
    wants_audit = always_audit or is_auto or setup.extractor
    audit = audit_data(setup) if data.has_images and wants_audit else None
    for step in trainer.steps.values():
        recipe = step.after_audit(recipe, audit) if audit else recipe
    decision = choose(trainer, recipe, audit) if is_auto else None
    recipe = decision.recipe if decision else recipe
    other, compared = on_better_backbone(trainer, recipe) if is_auto else (None, [])
    if other is not None:
        return fit_on(other, checkpoints, always_audit, compared, **for_record)

    # Train it, and plain ERM to compare with.
    trained = final = trainer.train(recipe)
    final_fold = fold
    baseline = trainer.train(PLAIN_ERM) if setup.settings.baseline else None
    if decision and decision.refit:
        every_row = torch.arange(len(data.examples))
        final_fold = Fold("all", every_row, every_row[:0])
        final = trainer.train(recipe, final_fold)

    # Where frozen features would not hold at another site, add a tuned backbone.
    tuning, on_tuning = tune(trainer, trained)
    if tuning:
        trained, final = tuning.added_to(trained), tuning.added_to(final)
    reasons = [*reasons, *compared, *on_tuning]
    choice = with_tuning(decision.choice, trainer, trained, reasons) if decision else None

    record = make_record(
        trainer, trained, baseline, choice, audit, for_record, final_fold is not fold
    )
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
    if target is not None or data.target_labels is not None:
        model = adapted(model, target, data.target_labels)
    elif data.target is not None and baseline and trained.method.needs.target:
        changes = against_baseline(model, baseline.method, data.target)
        model.record = replace(model.record, adaptation=changes)
    return Fitted(model, data.examples, validation, answers, audit)


def _target_to_adapt_to(setup: Setup, method: str) -> Inputs | None:
    target, is_asked = setup.data.target, setup.settings.adapt
    if is_asked is False or (
        not is_asked and (target is None or method_class(method).needs.target)
    ):
        return None
    if target is None:
        raise UnconfoundError(
            "Adaptation needs unlabelled images from where the model will run. "
            "Give them with --target, or choose another method."
        )
    if len(target) >= FEWEST_IMAGES or setup.data.target_labels is not None:
        return target
    if is_asked:
        raise UnconfoundError(
            f"Adaptation needs at least {FEWEST_IMAGES} target images. "
            "Add more, or leave out --target."
        )
    warn(f"The target is not used: adaptation needs {FEWEST_IMAGES} images or more.")
    return None


def first_recipe(trainer: Trainer) -> Recipe:
    """What the config asks for. One that cannot run is refused."""
    method = trainer.setup.config.method
    if method == "auto":
        recipe = starting_recipe(trainer)
    else:
        recipe = Recipe(method).taking(**trainer.requested(method))
    trainer.check(recipe)
    check_tuning(trainer.setup)
    return recipe


def audit_data(setup: Setup) -> Audit:
    extractor = setup.extractor
    if extractor is not None:
        extractor(setup.data.images)  # All at once, under one estimate of the time.
    note("Auditing the data.")
    concepts = setup.config.concepts
    return audit_examples(setup.data.examples, extractor=extractor, concepts=concepts)
