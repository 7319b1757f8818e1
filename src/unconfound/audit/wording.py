"""The paragraphs of an audit in plain words, each as a list of lines."""

import shlex
import textwrap

from unconfound.audit.attributes import AttributeFinding
from unconfound.audit.duplicates import Duplicates
from unconfound.audit.findings import Finding
from unconfound.audit.label_issues import LabelCheck
from unconfound.audit.labelling import LabelPair
from unconfound.audit.slices import SliceSearch
from unconfound.console import printable
from unconfound.data.names import shortened

_MOST_NAMES = 6
_MOST_NAMED = 10
_MOST_DUPLICATES = 3
_MOST_SUSPECTS = 5
_MOST_ROWS, _MOST_COLUMNS = 20, 6
_LINE = 100


def joined(*paragraphs: list[str]) -> str:
    return "\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs if lines)


def summary(
    subject: str, unscored: list[str], cues: list[Finding], tied: list[AttributeFinding]
) -> list[str]:
    lines = [f"Audited {subject}."]
    if unscored:
        lines.append(f"Too few distinct images to score: {_listed(unscored)}.")
    if not any(cue.scored for cue in cues):
        lines.append("No cue could be scored. That takes two classes of four distinct images.")
    elif shortcuts := [one.name for one in tied] + [cue.name for cue in cues if cue.is_cause]:
        lines.append(f"Possible shortcuts: {_listed(shortcuts)}.")
    else:
        lines.append(
            "None of the cues that were measured predicts the label well enough to matter."
        )
    return lines


def table(cues: list[Finding], chance: float) -> list[str]:
    if not any(cue.scored for cue in cues):
        return []
    lines = ["Balanced accuracy on held-out images, from each cue alone:"]
    width = max(len(cue.name) for cue in cues) + 2
    for cue in cues:
        remarks = []
        if cue.flagged:
            remarks.append(
                f"a side effect of {cue.explained_by}" if cue.explained_by else "flagged"
            )
        if cue.flagged and cue.label:
            remarks.append(f"for '{cue.label}'")
        if cue.moved:
            remarks.append(f"differs in the target ({cue.moved_score:.0%} told apart, chance 50%)")
        row = f"  {cue.name:<{width}}{cue.score:>6.1%}  chance {chance:.1%}"
        lines.append(f"{row}  {'; '.join(remarks)}".rstrip())
    return lines


def attribute_table(attributes: list[AttributeFinding], chance: float) -> list[str]:
    if not attributes:
        return []
    width = max(len(shortened(one.name, 30)) for one in attributes) + 2
    rows = [
        f"  {shortened(one.name, 30):<{width}}{one.score:>6.1%}  "
        + ("   -" if one.visible is None else f"{one.visible:.2f}")
        + f"  {one.verdict}"
        for one in attributes
    ]
    return [
        f"Each attribute's balanced accuracy for the label (chance {chance:.1%}), and how well the",
        "images show it within each class (ROC AUC, chance 0.50):",
        *_first(rows, _MOST_ROWS),
    ]


def attribute(found: AttributeFinding, chance: float) -> list[str]:
    if not found.is_tied:
        is_remarked = found.verdict == "restates the label"
        return textwrap.wrap(found.sentence(chance), _LINE) if is_remarked else []
    classes, values, counts = found.largest(_MOST_ROWS, _MOST_COLUMNS)
    names, headings = [shortened(k, 28) for k in classes], [shortened(v, 14) for v in values]
    width, cell = max(map(len, names)), max(7, *map(len, headings)) + 2
    rows = [f"  {'':<{width}}" + "".join(f"{heading:>{cell}}" for heading in headings)]
    rows += [
        f"  {name:<{width}}" + "".join(f"{count:>{cell},}" for count in row)
        for name, row in zip(names, counts, strict=True)
    ]
    if (classes, values) != (found.classes, found.values):
        rows.append("  These are the largest. --json has the whole table.")
    return [*textwrap.wrap(found.sentence(chance), _LINE), *rows, *indented(found.remarks())]


def label_pairs(pairs: list[LabelPair]) -> list[str]:
    rows = [
        f"  {' and '.join(pair.labels)}: {pair.together:,} images have both, {pair.apart:,} one"
        for pair in pairs
    ]
    heading = "Labels that nearly always come together, so a model may take one for the other:"
    return [heading, *_first(rows, _MOST_NAMED)] if rows else []


def shortcut(cue: Finding, chance: float) -> list[str]:
    label = "the label" if cue.label is None else f"the label '{cue.label}'"
    lines = [
        f"{cue.name.capitalize()}: {cue.description}.",
        f"  It predicts {label} {cue.score:.0%} of the time, where chance is {chance:.0%}.",
    ]
    named = cue.gives_away or sorted(cue.recall, key=lambda name: -cue.recall[name])[:3]
    shares = _listed([f"{name} ({cue.recall[name]:.0%})" for name in named])
    verb = "gives away" if cue.gives_away else "does best on"
    lines.append(f"  It {verb} the class{'es' if len(named) > 1 else ''} {shares}.")
    lines.append(
        f"  Counter-examples: {cue.counter_examples:,} of {cue.scored:,} cases. "
        "A case is an image with its copies, or a subject with one label."
    )
    if cue.moved:
        lines.append("  It differs in the target, so a model that leans on it may fail there.")
    return lines + _named(cue)


def _named(cue: Finding) -> list[str]:
    return _first([f"    {named.sentence()}" for named in cue.named], _MOST_NAMED, "    ")


def concepts(cues: list[Finding]) -> list[str]:
    """A concept can differ between the classes, and yet be too weak to flag."""
    lines = [line for cue in cues if not cue.flagged for line in _named(cue)]
    return ["Too weak to flag, but no accident:", *lines] if lines else []


def slices(search: SliceSearch) -> list[str]:
    lines = [
        f"The model is right on {1 - search.errors / search.count:.1%} of {search.count:,} images."
    ]
    if search.slices:
        lines.append("Its weak slices, each confirmed on held-out images:")
    lines += _first([f"  {found.sentence()}" for found in search.slices], _MOST_NAMED)
    return lines + textwrap.wrap(" ".join(slice_limits(search)), _LINE)


def slice_limits(search: SliceSearch) -> list[str]:
    if not search.errors:
        return [
            "There are no mistakes to look into. Check that the predictions' label column holds "
            "the model's answers, for images that it was not trained on."
        ]
    sentences = ["This holds only if the model was not trained on these images."]
    if not search.slices:
        sentences.append("No weak slice was confirmed. A small one can go unseen.")
    if search.unsearched_classes:
        sentences.append(f"Too few mistakes to search: {_listed(search.unsearched_classes)}.")
    if not search.has_words:
        sentences.append("There were no words, so slices have no names.")
    return sentences


def suspects(check: LabelCheck) -> list[str]:
    rows = [
        f"  {one.path}: labelled {one.label}, likely {one.likely_label} ({one.score:.2f})"
        for one in check.suspects
    ]
    return textwrap.wrap(" ".join(label_summary(check)), _LINE) + _first(rows, _MOST_SUSPECTS)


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


def duplicates(found: list[Duplicates]) -> list[str]:
    if not found:
        return ["No duplicates were found."]
    exact = sum(copies.exact for copies in found)
    near = len(found) - exact
    lines = [f"Sets of duplicates: {exact:,} exact and {near:,} near."]
    troubles = {
        "Across splits, which flatters held-out scores": "across_splits",
        "Shared with the target": "in_target",
        "With conflicting labels": "conflicting_labels",
    }
    for heading, flag in troubles.items():
        if sets := [copies for copies in found if getattr(copies, flag)]:
            lines.append(f"  {heading}: {len(sets):,}")
            lines += [f"    {_listed(copies.names)}" for copies in sets[:_MOST_DUPLICATES]]
    return lines


def advice(removable: list[str]) -> list[str]:
    if not removable:
        return []
    name = shlex.quote(removable[0])
    return [
        "Data alone cannot say whether a cue is spurious. By default, fit drops one if the",
        f"task can be solved without it. To decide yourself, add --ignore {name}",
        f"or, for real signal, --keep {name}.",
    ]


def indented(sentences: list[str]) -> list[str]:
    return [f"  {line}" for text in sentences for line in textwrap.wrap(text, _LINE - 2)]


def _first(lines: list[str], most: int, indent: str = "  ") -> list[str]:
    rest = len(lines) - most
    return lines[:most] + [f"{indent}and {rest:,} more, which --json lists"] * (rest > 0)


def _listed(names: list[str]) -> str:
    rest = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")
