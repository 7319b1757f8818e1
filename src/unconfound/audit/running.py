"""The audit from start to finish."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unconfound.audit.duplicates import find_duplicates
from unconfound.audit.findings import Finding, Rows
from unconfound.audit.label_issues import LabelCheck, LabelFeatures, check_labels
from unconfound.audit.pixel_cues import pixel_findings
from unconfound.audit.predictions import Predictions
from unconfound.audit.results import Audit
from unconfound.audit.slices import SliceFeatures, find_weak_slices
from unconfound.audit.view_cues import view_findings
from unconfound.backbones.views.extractor import ViewExtractor
from unconfound.cues import cue_names, get_cue
from unconfound.cues.photo_features import PhotoFeatures
from unconfound.data.clusters import cluster_numbers, copy_numbers
from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.data.splits import class_names, encode
from unconfound.errors import UnconfoundError
from unconfound.stats.folds import balanced_rows

_FEWEST_PER_CLASS = 4
_MOST_SCORED = 5000
_SCORED_PER_CLASS = 12  # with many classes, the sample grows to give each this many
_MOST_OF_TARGET = 1000
_FEWEST_OF_TARGET = 4
_CLOSE_STRENGTH = 0.1
_TOO_FEW = "There are too few distinct images to score any cue, so no shortcut could be seen."


def audit_examples(
    examples: Examples,
    target: Images | None = None,
    seed: int = 0,
    source: str = "DATA",
    target_source: str | None = None,
    extractor: ViewExtractor | None = None,
    concepts: Sequence[str] = (),
) -> Audit:
    """Score every cue and look for duplicates. Without `extractor`, only the cues of pixels.

    The sources are used only in `next_command`.
    """
    images = examples.inputs
    if not isinstance(images, Images) or not isinstance(target, Images | None):
        raise UnconfoundError("An audit measures pixels, so it needs images, not embeddings.")
    classes = list(class_names(examples.labels)) if len(examples) else []
    if len(classes) < 2:
        raise UnconfoundError("An audit needs images of at least two classes. Check the labels.")
    labels = encode(examples.labels, classes)

    sets = [images] if target is None else [images, target]
    is_known = examples.copies is not None and target is None  # as it is during a fit
    copies = np.asarray(examples.copies) if is_known else copy_numbers(sets)
    duplicates = find_duplicates(sets, copies, labels, examples.splits)
    clusters = cluster_numbers(replace(examples, copies=copies[: len(images)]))
    indices = _rows_to_score(labels, copies[: len(images)], clusters, seed)
    rows = Rows(indices, labels[indices], clusters[indices], classes)
    scored = set(rows.labels.tolist())
    target = _sample_of(target, seed)
    photos = None
    if len(scored) < 2 or len(np.unique(rows.clusters)) < 2:
        findings = [Finding(n, get_cue(n).description, 1 / len(classes)) for n in cue_names()]
    else:
        findings = pixel_findings(images, rows, target, seed)
        if extractor is not None:
            photos = PhotoFeatures(extractor(images.subset(indices)), extractor.text, concepts)
            theirs = replace(photos, views=extractor(target)) if target else None
            findings = _merged(findings, view_findings(photos, rows, theirs, seed))
    return Audit(
        classes=classes,
        unscored_classes=[name for label, name in enumerate(classes) if label not in scored],
        chance=1 / (len(scored) if len(scored) > 1 else len(classes)),
        images=len(images),
        cues=findings,
        duplicates=duplicates,
        next_command=_next_command(source, target_source, concepts),
        not_seen=_not_seen(photos) if findings[0].scored else [_TOO_FEW],
        standing_out=None if photos is None else photos.clarity,
    )


def judge_images(
    audit: Audit,
    examples: Examples,
    extractor: ViewExtractor | None,
    concepts: Sequence[str],
    answers: Predictions | None,
    label_check: bool,
    seed: int,
) -> Audit:
    """`audit` with its suspect labels and, given `answers`, its weak slices."""
    images = examples.inputs
    assert isinstance(images, Images)
    labels, clusters = encode(examples.labels, audit.classes), cluster_numbers(examples)

    def photos(extractor: ViewExtractor, rows: np.ndarray) -> PhotoFeatures:
        views = extractor(images.subset(rows))
        return PhotoFeatures(views, extractor.text, concepts)

    checked = LabelCheck(not_checked="The check was turned off.")
    if label_check:
        if extractor is None:
            features = LabelFeatures.of_edges(images, [cue.name for cue in audit.shortcuts])
        else:
            features = LabelFeatures.of_objects(photos(extractor, np.arange(len(images))))
        checked = check_labels(images, features, labels, clusters, audit.classes, seed)
    if answers is None:
        return replace(audit, label_check=checked)
    rows = answers.rows
    if extractor is None:
        alike = SliceFeatures.of_pixels(images.subset(rows))
    else:
        alike = SliceFeatures.of_views(photos(extractor, rows))
    search = find_weak_slices(alike, answers, labels[rows], clusters[rows], audit.classes, seed)
    return replace(audit, label_check=checked, slice_search=search)


def _sample_of(target: Images | None, seed: int) -> Images | None:
    if target is None or len(target) < _FEWEST_OF_TARGET:
        return None
    return target.subset(np.random.default_rng(seed).permutation(len(target))[:_MOST_OF_TARGET])


def _merged(of_pixels: list[Finding], of_photos: list[Finding]) -> list[Finding]:
    """A view shows a tint too, so a photo's cue leads only if it is clearly stronger."""

    def tier(cue: Finding) -> int:
        return 2 if not cue.flagged else 0 if cue.is_cause else 1

    merged = list(of_pixels)
    for cue in sorted(of_photos, key=lambda cue: -cue.strength):
        lead = _CLOSE_STRENGTH * cue.flagged
        ahead = [
            place + 1
            for place, other in enumerate(merged)
            if (tier(other), -other.strength) <= (tier(cue), lead - cue.strength)
        ]
        merged.insert(max(ahead, default=0), cue)
    return merged


def _not_seen(photos: PhotoFeatures | None) -> list[str]:
    if photos is None:
        return [
            "Only simple cues of pixels were measured. Places, styles and objects beside the "
            "subject were not looked at. On photos, audit and auto look at those by default."
        ]
    lines = []
    if photos.clarity < 0.5:
        lines.append(
            "No object stands out in most of these images, as in scenes, textures and slides, so "
            "the background could not be told from the subject."
        )
    if photos.text is None:
        lines.append(
            "There were no words, so styles were not looked at and findings have no names. "
            "Words come with the default backbone."
        )
    return [
        *lines,
        "Marks on the subject itself, and small things that the vocabulary lacks, can go unseen. "
        "Name a suspect with --concept.",
    ]


def _rows_to_score(
    labels: np.ndarray, copies: np.ndarray, clusters: np.ndarray, seed: int
) -> np.ndarray:
    """A balanced sample, in which copies count once, and so does a subject with one label."""
    rows = np.sort(np.unique(copies, return_index=True)[1])
    _, first, cluster = np.unique(clusters[rows], return_index=True, return_inverse=True)
    is_mixed = np.bincount(cluster, labels[rows] != labels[rows][first][cluster]) > 0
    rows = np.union1d(rows[first], rows[is_mixed[cluster]])
    sizes = np.bincount(labels[rows], minlength=labels.max() + 1)
    rows = rows[sizes[labels[rows]] >= _FEWEST_PER_CLASS]
    limit = max(_MOST_SCORED, _SCORED_PER_CLASS * len(sizes))
    return rows[balanced_rows(labels[rows], limit, np.random.default_rng(seed))]


def _next_command(source: str, target_source: str | None, concepts: Sequence[str]) -> str:
    def as_path(text: str) -> str:
        return f"./{text}" if text.startswith("-") else text

    target = ["--target", as_path(target_source)] if target_source else []
    suspects = [f"--concept={concept}" for concept in concepts]
    return shlex.join(["unconfound", "fit", as_path(source), *target, *suspects, "--out", "model"])
