"""What a fit will train: what was asked, what the audit finds, and what auto makes of both."""

from dataclasses import dataclass, replace
from pathlib import Path

from unconfound.audit import Audit, audit_examples
from unconfound.console import note, warn
from unconfound.data.images import Inputs
from unconfound.errors import UnconfoundError
from unconfound.methods import method_class
from unconfound.model.recipe import Recipe
from unconfound.model.record import Choice
from unconfound.pipeline.adaptation import FEWEST_IMAGES
from unconfound.pipeline.auto import choose, starting_recipe
from unconfound.pipeline.setup import Setup
from unconfound.pipeline.small_photos import on_better_backbone
from unconfound.pipeline.trainer import Trainer
from unconfound.pipeline.tuning import check_tuning


@dataclass(frozen=True)
class Plan:
    trainer: Trainer  # whose setup has the backbone that was chosen
    recipe: Recipe
    audit: Audit | None
    target: Inputs | None  # to adapt the trained model to
    choice: Choice | None = None  # auto's
    refit: bool = False  # train the final model on the validation rows too


def make_plan(setup: Setup, checkpoints: Path | None, always_audit: bool) -> Plan:
    plan = _plan_on(Trainer(setup, checkpoints), always_audit)
    if plan.choice is None:
        return plan
    other, reasons = on_better_backbone(plan.trainer, plan.recipe)
    if other is not None:
        plan = _plan_on(Trainer(other, checkpoints), always_audit)
    assert plan.choice is not None
    return replace(plan, choice=replace(plan.choice, reasons=[*plan.choice.reasons, *reasons]))


def _plan_on(trainer: Trainer, always_audit: bool) -> Plan:
    setup, is_auto = trainer.setup, trainer.setup.config.method == "auto"
    note(_headline(setup))
    recipe = first_recipe(trainer)
    target = _target_to_adapt_to(setup, recipe.method)
    wants_audit = always_audit or is_auto or setup.extractor
    audit = audit_data(setup) if setup.data.has_images and wants_audit else None
    for step in trainer.steps.values():
        recipe = step.after_audit(recipe, audit) if audit else recipe
    if not is_auto:
        return Plan(trainer, recipe, audit, target)
    found = choose(trainer, recipe, audit)
    return Plan(trainer, found.recipe, audit, target, found.choice, found.refit)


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


def _headline(setup: Setup) -> str:
    fold, spec = setup.data.fold, setup.frontend.preprocessing
    on = spec.kind if spec.backbone is None else f"{spec.backbone} ({spec.kind})"
    if spec.views:
        on = " and ".join(pin.name for pin in (spec.views.objects, spec.views.words) if pin)
        on = f"views from {on}"
    sizes = f"{len(fold.train)} to train, {len(fold.val)} to validate"
    return f"{str(setup.data.task).capitalize()}, {sizes}, on {on}."
