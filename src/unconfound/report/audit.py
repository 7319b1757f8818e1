"""The report of an audit, and its galleries, which a model's own report shares."""

import shlex
from dataclasses import dataclass
from functools import partial

from unconfound.audit import Audit, Duplicates, Finding
from unconfound.audit.labelling import Labelling
from unconfound.audit.naming import Named
from unconfound.audit.slices import WeakSlice
from unconfound.audit.wording import label_summary, slice_limits
from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.data.names import natural_key
from unconfound.model.local_paths import without_folders
from unconfound.report.page import render
from unconfound.report.pictures import Picture, optional, pictures, short_path

_MOST_GALLERIES = 8
_MOST_PICTURES = 8  # in a row of a gallery
_MOST_NAMED = 8
_MOST_VALUES = 4
_MOST_DUPLICATES = 12
_MOST_SUSPECTS = 24


@dataclass(frozen=True)
class Specimen:
    picture: Picture
    label: str
    name: str


@dataclass(frozen=True)
class CueExamples:
    cue: Finding
    examples: list[Specimen]
    counter_examples: list[Specimen]
    named: list[tuple[Named, list[Specimen]]]


def audit_report(audit: Audit, examples: Examples) -> str:
    missing: list[str] = []
    slices: list[tuple[WeakSlice, list[Specimen]]] = []
    suspects: list[Specimen] = []
    with optional("pictures of slices and suspects", missing):
        for found in audit.weak_slices[:_MOST_GALLERIES]:
            slices.append((found, _specimens(examples, found.indices, found.answers)))
        first = audit.suspect_labels[:_MOST_SUSPECTS]
        suspects = _specimens(examples, [one.index for one in first], [one.label for one in first])
    looks = {}
    with optional("pictures of attributes", missing):
        for one in audit.attributes:
            if one.is_tied:
                pairs = list(zip(one.values, one.indices, strict=True))[:_MOST_VALUES]
                labelling = audit.labellings[one.label]
                looks[one.name] = {v: _by_class(examples, labelling, rows) for v, rows in pairs}
    return render(
        "audit.html",
        audit=audit,
        galleries=galleries(audit, examples, missing),
        duplicates=sorted(audit.duplicates, key=_harm, reverse=True)[:_MOST_DUPLICATES],
        next_command=shlex.join(map(without_folders, shlex.split(audit.next_command))),
        removable=audit.removable,
        looks=looks,
        slices=slices,
        slice_limits=audit.slice_search and slice_limits(audit.slice_search),
        suspects=suspects,
        label_summary=audit.label_check and label_summary(audit.label_check),
        missing=missing,
    )


def galleries(audit: Audit, examples: Examples | None, missing: list[str]) -> list[CueExamples]:
    """Examples and counter-examples of each flagged cue. Without `examples`, no pictures."""

    flagged, drawn = [cue for cue in audit.cues if cue.flagged or cue.named][:_MOST_GALLERIES], []
    with optional("pictures of cues", missing):
        for cue in flagged:
            specimens = partial(_by_class, examples, audit.labellings[cue.label])
            named = [(found, specimens(found.indices)) for found in cue.named[:_MOST_NAMED]]
            typical, counter = specimens(cue.typical_indices), specimens(cue.counter_indices)
            drawn.append(CueExamples(cue, typical, counter, named))
    return drawn


def _by_class(examples: Examples | None, labelling: Labelling, rows: list[int]) -> list[Specimen]:
    """In class order, so that a counter-example tends to stand below an example of its class."""
    if examples is None:
        return []
    rows = sorted(rows[:_MOST_PICTURES], key=lambda row: natural_key(labelling.class_of(row)))
    return _specimens(examples, rows, list(map(labelling.class_of, rows)))


def _specimens(examples: Examples, rows: list[int], captions: list[str]) -> list[Specimen]:
    """As many as there are captions."""
    images, rows = examples.inputs, rows[: len(captions)]
    assert isinstance(images, Images)
    return [
        Specimen(picture, caption, short_path(images.name(row)))
        for row, caption, picture in zip(rows, captions, pictures(images, rows), strict=True)
    ]


def _harm(copies: Duplicates) -> tuple[bool, ...]:
    return copies.conflicting_labels, copies.across_splits, copies.in_target
