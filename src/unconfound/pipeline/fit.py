"""One fit, from checked options to a calibrated model and the record of how it was made."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unconfound.audit import Audit, audit_examples
from unconfound.console import note, warn
from unconfound.data.examples import Examples
from unconfound.data.images import decoded_with
from unconfound.model.model import Model
from unconfound.model.recipe import PLAIN_ERM, Recipe
from unconfound.pipeline.asking import make_options
from unconfound.pipeline.auto import choose, starting_recipe
from unconfound.pipeline.inputs import FitData, Fold, read_fit_data
from unconfound.pipeline.options import FitSettings, Options
from unconfound.pipeline.recording import make_record
from unconfound.pipeline.setup import Setup, set_up
from unconfound.pipeline.trainer import Trainer
from unconfound.settings import resolve

__all__ = ["Fitted", "fit_model", "fit_on", "make_options", "read_data"]


@dataclass(frozen=True)
class Fitted:
    """A model, with the evidence that its report shows."""

    model: Model
    examples: Examples  # `splits` says which rows trained it and which validated it
    validation: Examples | None
    validation_probabilities: np.ndarray | None
    audit: Audit | None  # of `examples`, if the fit made one


def read_data(X: Any, y: Any, options: Options, skip_bad: bool = False, **others: Any) -> FitData:
    """`others` are `groups`, `subjects`, `hints`, `val`, `target` and `target_labels`."""
    settings = resolve(FitSettings, "features", options.settings)
    fraction, bands = settings.val_fraction, settings.bands
    return read_fit_data(
        X, y, **others, val_fraction=fraction, seed=options.seed, skip_bad=skip_bad, bands=bands
    )


def fit_model(
    data: FitData, options: Options, checkpoints: Path | None = None, **for_record: Any
) -> Fitted:
    return fit_on(set_up(data, options), checkpoints, **for_record)


def fit_on(setup: Setup, checkpoints: Path | None = None, **for_record: Any) -> Fitted:
    data, fold, spec = setup.data, setup.data.fold, setup.frontend.preprocessing
    on = spec.kind if spec.backbone is None else f"{spec.backbone} ({spec.kind})"
    if spec.views:
        on = " and ".join(pin.name for pin in (spec.views.objects, spec.views.words) if pin)
        on = f"views from {on}"
    sizes = f"{len(fold.train)} to train, {len(fold.val)} to validate"
    note(f"{len(data.classes)} classes, {sizes}, on {on}.")

    # Start from what was asked, look for shortcuts, and let auto improve on the recipe.
    trainer, method = Trainer(setup, checkpoints), setup.options.method
    is_auto = method == "auto"
    recipe = starting_recipe(trainer) if is_auto else Recipe(method).taking(**trainer.asked(method))
    trainer.check(recipe)
    audit = _audit(setup) if data.has_images and (is_auto or setup.lens) else None
    decision = choose(trainer, recipe, audit) if is_auto else None
    recipe = decision.recipe if decision else recipe

    # Train it, and plain ERM to compare with.
    trained = final = trainer.train(recipe)
    final_fold = fold
    baseline = trainer.train(PLAIN_ERM) if setup.settings.baseline else None
    if decision and decision.refit:
        every_row = torch.arange(len(data.examples))
        final_fold = Fold("all", every_row, every_row[:0])
        final = trainer.train(recipe, final_fold)
    for_record |= trainer.accounts(recipe, final_fold)

    record = make_record(
        trainer, trained, baseline, decision.choice if decision else None, audit, for_record
    )
    for caution in record.warnings:
        warn(caution)
    model = Model(data.classes, setup.frontend, final.method, record)
    if baseline and trained.method.needs.context and data.has_images:
        model.baseline = baseline.method
    training = data.examples.subset(final_fold.train.numpy())
    model.fit_statistics(training, setup.supply.precision or "float32")
    for learnt in filter(None, (training, data.target_labels)):
        model.seen = model.seen.adding(decoded_with(learnt.inputs, model.decoding))
    data.watch.report()
    if not len(fold.val):
        return Fitted(model, data.examples, None, None, audit)

    # Let the steps finish it on the validation images.
    held_out = trainer.answers(trained, fold.val, recipe.ignore)
    for step in trainer.steps.values():
        step.finish(model, held_out)
    probabilities = (trainer.answers(trained, fold.val).logits / model.temperature).softmax(1)
    validation = data.examples.subset(fold.val.numpy())
    return Fitted(model, data.examples, validation, probabilities.numpy(), audit)


def _audit(setup: Setup) -> Audit:
    lens, precision = setup.lens, setup.supply.precision if setup.has_views else None
    if lens is not None:
        lens.views(setup.data.images, precision)  # All at once, under one estimate of the time.
    note("Auditing the data.")
    concepts = setup.options.concepts
    return audit_examples(setup.data.examples, lens=lens, concepts=concepts, precision=precision)
