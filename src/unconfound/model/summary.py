"""A model's record in plain words, for the terminal and the report."""

from typing import Any

from unconfound.data.names import some_of
from unconfound.model.recipe import PLAIN_ERM
from unconfound.model.record import Adaptation, Record, TargetLabels
from unconfound.targets import Target

_CLASSES_SHOWN = 20


def summarise(record: Record) -> list[str]:
    """Sentences: what was trained, why, and how it scores beside ERM."""
    recipe, scores = record.recipe, record.validation
    name, shown = record.metric.score_name, record.metric.shown
    lines = [f"{'Chose' if record.auto else 'Trained'} {recipe}.", *balanced_sentences(record)]
    account = [*record.attributes, *(record.auto.reasons if record.auto else [])]
    account += [*record.not_seen, *record.thresholds, *summarise_adaptation(record)]
    if scores is None:
        unknown = [f"There was no validation data, so its {name} is unknown."]
        return [*lines, *([] if record.balanced and record.balanced.count else unknown), *account]

    def beside_erm(own: Any, erm: Any) -> str:
        is_news = erm is not None and recipe != PLAIN_ERM
        return shown(own) + (f" (plain ERM: {shown(erm)})" if is_news else "")

    if recipe.ignore:
        randomised = beside_erm(scores.intervened_accuracy, scores.erm_intervened_accuracy)
        lines.append(f"With {' and '.join(recipe.ignore)} randomised: {randomised}.")
    ordinary = beside_erm(scores.accuracy, scores.erm_accuracy)
    title = name[0].upper() + name[1:]
    lines.append(f"{title} on {record.data.validation} validation images: {ordinary}.")
    if record.adaptation and record.adaptation.shift is not None:
        lines.append("That is at the training site, before adapting.")
    if scores.not_validated:
        lines.append(f"That says nothing of {_quoted(scores.not_validated)}: none was held out.")
    if scores.never_right:
        lines.append(f"It got every validation image of {_quoted(scores.never_right)} wrong.")
    if (shift := record.diagnostics.get("fisher_divergence")) is not None:
        lines.append(
            f"The target's prior is at a Fisher divergence of {shift:.3g} from the source's."
        )
    return lines + account


def balanced_sentences(record: Record) -> list[str]:
    if (found := record.balanced) is None:
        return []
    metric, ties = record.metric, " and ".join(found.ties)
    name = "balanced accuracy" if metric.name == "classes" else metric.score_name
    if found.accuracy is None:
        return [
            f"The label goes with {ties}, and there are too few counter-examples to say how the "
            f"model does without that tie: {found.counter_examples} to test on, where it takes "
            f"{found.needed}. Any plain figure may be far too good."
        ]
    reach = 2 * (found.standard_error or 0)
    ends = [metric.shown(end) for end in (found.accuracy - reach, min(1, found.accuracy + reach))]
    ends = ends[::-1] if metric.name == "number" else ends  # An error falls as its credit rises.
    lines = [
        f"With the label's tie to {ties} reweighted away, the {name} is "
        f"{metric.shown(found.accuracy)} (about {' to '.join(ends)}; {found.counter_examples} "
        f"counter-examples among {found.count} held-out images)."
    ]
    if record.recipe.value("tune"):
        lines.append("That is cross-validated on the frozen heads alone, without the tuned one.")
    if found.untested:
        lines.append(f"{_quoted(found.untested)} had no counter-example, so it may be too good.")
    return lines


def summarise_adaptation(record: Record) -> list[str]:
    """Sentences: what a target or a new site changed."""
    adaptation, labels, lines = record.adaptation, record.target_labels, []
    if adaptation and adaptation.shift == 0:
        lines.append("No offset was found: chance and the classes' shares explain these images.")
    elif adaptation and adaptation.shift:
        lines.append(
            f"The site moves the features by {adaptation.shift:.2f} standard deviations. "
            "That offset is now removed."
        )
    lines += _changed_answers(adaptation) if adaptation and adaptation.classes else []
    lines += [_on_target_labels(labels, record.metric)] if labels else []
    return lines + (adaptation.notes if adaptation else [])


def _quoted(names: list[str]) -> str:
    return some_of([f"'{name}'" for name in names])


def _changed_answers(adaptation: Adaptation) -> list[str]:
    changed = [row for row in adaptation.classes if row.lost or row.gained]
    changed.sort(key=lambda row: -row.lost - row.gained)
    beside = ", against plain ERM's" if adaptation.against == str(PLAIN_ERM) else ""
    lines = [
        f"Adapting changed {adaptation.changed} of {adaptation.images} target answers{beside}."
    ]
    lines += [
        f"  '{row.name}': {row.before} before, {row.after} after (+{row.gained}, -{row.lost})."
        for row in changed[:_CLASSES_SHOWN]
    ]
    if (more := len(changed) - _CLASSES_SHOWN) > 0:
        lines.append(f"  model.json has {more} more.")
    return lines


def _on_target_labels(labels: TargetLabels, metric: Target) -> str:
    learnt = f"Learnt from {labels.count} labelled target image(s)."
    if labels.accuracy is None or labels.accuracy_without is None:
        return f"{learnt} To see what that gained, evaluate on others."
    return (
        f"{learnt} Cross-validated {metric.score_name} on them: {metric.shown(labels.accuracy)} "
        f"({metric.shown(labels.accuracy_without)} without their labels)."
    )
