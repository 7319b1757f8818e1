"""The one place where a fit's record is built."""

import shlex
from collections.abc import Collection, Mapping
from typing import Any

from unconfound.audit import Audit, Finding
from unconfound.cues.cue import get_cue, removable_cues
from unconfound.model.record import Accuracies, Choice, Counts, Record, Selection
from unconfound.pipeline.balanced_score import balanced_score
from unconfound.pipeline.setup import Setup
from unconfound.pipeline.trainer import Trained, Trainer


def make_record(
    trainer: Trainer,
    trained: Trained,
    baseline: Trained | None,
    choice: Choice | None,
    audit: Audit | None,
    given: Mapping[str, Any],
    is_refitted: bool = False,
) -> Record:
    """`given` holds what only the caller knows, such as `job`."""
    setup, history = trainer.setup, trained.outcome.history
    data, fold = setup.data, setup.data.fold
    groups = [setup.settings, *(step.settings for step in trainer.steps.values()), trained.training]
    settings = {name: value for group in groups for name, value in vars(group).items()}
    source = "given" if data.validation_was_given else "held out"
    request, recipe = setup.request, trained.recipe
    adjusted_for = setup.covariates.acting if recipe.value("adjust") else []
    handled = [*recipe.ignore, *adjusted_for, *setup.config.keep]
    handled += setup.covariates.around_object if trained.method.removes_background else []
    kept = choice.kept if choice else []
    unseen = [] if data.has_images else ["Embeddings have no pixels, so no cue was looked at."]
    remarks, cautions = _on_attributes(audit, adjusted_for, setup) if audit else ([], [])
    cautions += _cues_left_in(audit, handled, kept, setup.has_views) if audit else []
    return Record(
        request=request,
        recipe=trainer.as_it_acts(recipe),
        settings=settings | {"precision": setup.frontend.preprocessing.precision},
        data=Counts(
            training=len(fold.train),
            validation=len(fold.val),
            target=0 if data.target is None else len(data.target),
            class_counts=list(data.task.class_counts(data.label[fold.train].numpy())),
            refitted=is_refitted,
        ),
        selection=Selection(
            rule=trained.training.selection if len(fold.val) else "last",
            epoch=history[trained.outcome.selected]["epoch"],
            validation=source if len(fold.val) else "none",
        ),
        history=history,
        diagnostics=trained.method.diagnostics(),
        validation=_accuracies(trainer, trained, baseline) if len(fold.val) else None,
        auto=choice,
        adjusted_for=adjusted_for,
        balanced=balanced_score(trainer, trained.before_tuning or recipe, audit) if audit else None,
        attributes=remarks,
        warnings=cautions,
        not_seen=audit.not_seen if audit else unseen,
        label_values=data.label_values,
        task=None if data.task.name == "classes" else data.task.to_json(),
        **given,
    )


def _accuracies(trainer: Trainer, trained: Trained, baseline: Trained | None) -> Accuracies:
    rows, ignored = trainer.setup.data.fold.val, trained.recipe.ignore

    def accuracy(model: Trained | None, randomised: tuple[str, ...]) -> float | None:
        return None if model is None else trainer.held_out(model, rows, randomised).accuracy()

    plain, task = trainer.held_out(trained, rows), trainer.setup.data.task
    absent = task.missing(plain.label.numpy())
    missed = task.missing(plain.label[plain.right > 0].numpy()) if task.name == "classes" else []
    return Accuracies(
        accuracy=plain.accuracy(),
        not_validated=absent,
        never_right=[name for name in missed if name not in absent],
        erm_accuracy=accuracy(baseline, ()),
        intervened_accuracy=accuracy(trained, ignored) if ignored else None,
        erm_intervened_accuracy=accuracy(baseline, ignored) if ignored else None,
    )


def _on_attributes(audit: Audit, removed: list[str], setup: Setup) -> tuple[list[str], list[str]]:
    """Sentences on what was done with each, and warnings of those that the model may lean on."""
    remarks, cautions = [], []
    for found in audit.attributes:
        sentence, flag = found.sentence(audit.chance), shlex.quote(found.name)
        if found.verdict == "restates the label":
            remarks.append(sentence)
        elif not found.is_tied or setup.covariates.is_kept(found.name):
            continue
        elif not found.flagged:
            cautions.append(" ".join([sentence, *found.remarks()]))
        elif found.name in removed:
            way_out = f"The model is trained without it. If it is real signal, use --keep {flag}."
            remarks += [f"{sentence} {way_out}", *found.remarks()]
        else:
            way_out = f"It was left in. If it is a shortcut, remove it with --ignore {flag}."
            cautions.append(" ".join([sentence, way_out, *found.remarks()]))
    return remarks, cautions


def _cues_left_in(
    audit: Audit, handled: Collection[str], kept: Collection[str], has_views: bool
) -> list[str]:
    """`handled` were removed, or kept on request. `kept` stayed after a trial without them."""
    suspects = [cue for cue in audit.cues if cue in audit.shortcuts or cue.name in kept]
    return [
        f"{cue.sentence(audit.chance)} It was left in. {_way_out(cue, has_views)}"
        for cue in suspects
        if cue.name not in handled
    ]


def _way_out(cue: Finding, has_views: bool) -> str:
    if cue.name not in removable_cues():
        return "No flag removes it: save or take all the images in the same way."
    needs_views = get_cue(cue.name).read and not has_views
    also = " and --set views=true, on the default backbone" if needs_views else ""
    return f"If it is a shortcut, remove it with --ignore {cue.name}{also}."
