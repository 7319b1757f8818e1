"""An audit in plain words."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

from unconfound.console import printable
from unconfound.cues.photo import nameable_cues

if TYPE_CHECKING:
    from unconfound.audit.label_issues import LabelCheck
    from unconfound.audit.results import Audit, Finding
    from unconfound.audit.slices import SliceSearch

_MOST_NAMES = 6
_MOST_NAMED = 10
_MOST_DUPLICATES = 3
_MOST_SUSPECTS = 5
_LINE = 100


def describe(audit: Audit) -> str:
    paragraphs = [
        _summary(audit),
        _slices(audit.slice_search) if audit.slice_search else [],
        _table(audit),
        *(_shortcut(cue, audit) for cue in audit.shortcuts),
        _concepts(audit),
        ["What this audit could not see:", *_indented(audit.not_seen)],
        _suspects(audit.label_check) if audit.label_check else [],
        _duplicates(audit),
        _advice(audit),
    ]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs if lines)


def _summary(audit: Audit) -> list[str]:
    lines = [f"Audited {audit.images:,} images in {len(audit.classes):,} classes."]
    if audit.unscored_classes:
        lines.append(f"Too few distinct images to score: {_listed(audit.unscored_classes)}.")
    if not any(cue.scored for cue in audit.cues):
        lines.append("No cue could be scored. That takes two classes of four distinct images.")
    elif audit.shortcuts:
        lines.append(f"Possible shortcuts: {_listed([cue.name for cue in audit.shortcuts])}.")
    else:
        lines.append(
            "None of the cues that were measured predicts the label well enough to matter."
        )
    return lines


def _table(audit: Audit) -> list[str]:
    if not any(cue.scored for cue in audit.cues):
        return []
    lines = ["Balanced accuracy on held-out images, from each cue alone:"]
    width = max(len(cue.name) for cue in audit.cues) + 2
    for cue in audit.cues:
        remarks = []
        if cue.flagged:
            remarks.append(
                f"a side effect of {cue.explained_by}" if cue.explained_by else "flagged"
            )
        if cue.moved:
            remarks.append(f"differs in the target ({cue.moved_score:.0%} told apart, chance 50%)")
        row = f"  {cue.name:<{width}}{cue.score:>6.1%}  chance {audit.chance:.1%}"
        lines.append(f"{row}  {'; '.join(remarks)}".rstrip())
    return lines


def _shortcut(cue: Finding, audit: Audit) -> list[str]:
    lines = [
        f"{cue.name.capitalize()}: {cue.description}.",
        f"  It predicts the label {cue.score:.0%} of the time, where chance is {audit.chance:.0%}.",
    ]
    named = cue.gives_away or sorted(cue.recall, key=lambda name: -cue.recall[name])[:3]
    shares = _listed([f"{name} ({cue.recall[name]:.0%})" for name in named])
    verb = "gives away" if cue.gives_away else "does best on"
    lines.append(f"  It {verb} the class{'es' if len(named) > 1 else ''} {shares}.")
    lines.append(f"  Counter-examples: {cue.counter_examples:,} of {cue.scored:,} images scored.")
    if cue.moved:
        lines.append("  It differs in the target, so a model that leans on it may fail there.")
    return lines + _named(cue)


def _named(cue: Finding) -> list[str]:
    lines = [f"    {named.sentence()}" for named in cue.named[:_MOST_NAMED]]
    rest = len(cue.named) - _MOST_NAMED
    return lines + [f"    and {rest:,} more, which --json lists"] * (rest > 0)


def _concepts(audit: Audit) -> list[str]:
    """A concept can differ between the classes, and yet be too weak to flag."""
    lines = [line for cue in audit.cues if not cue.flagged for line in _named(cue)]
    return ["Too weak to flag, but no accident:", *lines] if lines else []


def _slices(search: SliceSearch) -> list[str]:
    lines = [
        f"The model is right on {1 - search.errors / search.count:.1%} of {search.count:,} images."
    ]
    if search.slices:
        lines.append("Its weak slices, each confirmed on held-out images:")
    lines += [f"  {found.sentence()}" for found in search.slices[:_MOST_NAMED]]
    rest = len(search.slices) - _MOST_NAMED
    lines += [f"  and {rest:,} more, which --json lists"] * (rest > 0)
    return lines + textwrap.wrap(" ".join(slice_limits(search)), _LINE)


def slice_limits(search: SliceSearch) -> list[str]:
    if not search.errors:
        return [
            "There are no mistakes to look into. Check that the predictions' label column holds "
            "the model's answers, for images that it was not trained on."
        ]
    sentences = []
    if not search.slices:
        sentences.append("No weak slice was confirmed. A small one can go unseen.")
    if search.unsearched_classes:
        sentences.append(f"Too few mistakes to search: {_listed(search.unsearched_classes)}.")
    if not search.has_words:
        sentences.append("There were no words, so slices have no names.")
    return sentences


def _suspects(check: LabelCheck) -> list[str]:
    lines = textwrap.wrap(" ".join(label_summary(check)), _LINE)
    lines += [
        f"  {one.path}: labelled {one.label}, likely {one.likely_label} ({one.score:.2f})"
        for one in check.suspects[:_MOST_SUSPECTS]
    ]
    rest = len(check.suspects) - _MOST_SUSPECTS
    return lines + [f"  and {rest:,} more, which --json and --out list"] * (rest > 0)


def label_summary(check: LabelCheck) -> list[str]:
    if check.not_checked:
        return ["Labels were not checked.", check.not_checked]
    sentences = [
        f"{len(check.suspects):,} of {check.checked:,} labels are suspect, judged from the images' "
        f"{check.seen_in} by models that did not train on them."
    ]
    if check.suspects:
        sentences.append("A hard image can be suspect too, so look before you change a label.")
    if check.small_classes:
        sentences.append(f"Too few images to check: {_listed(check.small_classes)}.")
    return sentences


def _duplicates(audit: Audit) -> list[str]:
    if not audit.duplicates:
        return ["No duplicates were found."]
    exact = sum(copies.exact for copies in audit.duplicates)
    near = len(audit.duplicates) - exact
    lines = [f"Sets of duplicates: {exact:,} exact and {near:,} near."]
    troubles = {
        "Across splits, which flatters held-out scores": "across_splits",
        "Shared with the target": "in_target",
        "With conflicting labels": "conflicting_labels",
    }
    for heading, flag in troubles.items():
        if sets := [copies for copies in audit.duplicates if getattr(copies, flag)]:
            lines.append(f"  {heading}: {len(sets):,}")
            lines += [f"    {_listed(copies.names)}" for copies in sets[:_MOST_DUPLICATES]]
    return lines


def _advice(audit: Audit) -> list[str]:
    lines = []
    names = [cue.name for cue in audit.shortcuts if cue.name in nameable_cues()]
    removable = names[0] if names else None
    if removable:
        lines += [
            "Data alone cannot say whether a cue is spurious. By default, fit drops one if the",
            f"task can be solved without it. To decide yourself, add --ignore {removable}",
            f"or, for real signal, --keep {removable}.",
            "",
        ]
    return [*lines, "Next:", f"  {audit.next_command}"]


def _indented(sentences: list[str]) -> list[str]:
    return [f"  {line}" for text in sentences for line in textwrap.wrap(text, _LINE - 2)]


def _listed(names: list[str]) -> str:
    rest = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")
