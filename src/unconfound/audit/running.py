"""The audit from start to finish."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from unconfound.audit.attributes import (
    HIDDEN_SITE,
    AttributeFinding,
    attribute_finding,
    restates_label,
)
from unconfound.audit.duplicates import find_duplicates
from unconfound.audit.features import SampleFeatures
from unconfound.audit.findings import Finding
from unconfound.audit.hidden_sites import hidden_sites
from unconfound.audit.label_issues import LabelCheck, LabelFeatures, check_labels
from unconfound.audit.labelling import MOST_LABELS, Labelling, label_pairs, labellings
from unconfound.audit.pixel_cues import pixel_findings
from unconfound.audit.predictions import GivenPredictions
from unconfound.audit.results import Audit
from unconfound.audit.side_effects import with_side_effects_of
from unconfound.audit.slices import SliceFeatures, find_weak_slices
from unconfound.audit.view_cues import view_findings
from unconfound.backbones.views.extractor import ViewExtractor
from unconfound.cues import cue_names, get_cue
from unconfound.cues.photo_features import PhotoFeatures
from unconfound.data.attributes import Groups
from unconfound.data.clusters import cluster_numbers, copy_numbers
from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.data.splits import encode
from unconfound.errors import UnconfoundError
from unconfound.stats.folds import strata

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
    """Score every cue and attribute, and look for duplicates. Without `extractor`, on pixels.

    The sources are used only in `next_command`.
    """
    images = examples.inputs
    if not isinstance(images, Images) or not isinstance(target, Images | None):
        raise UnconfoundError("An audit measures pixels, so it needs images, not embeddings.")
    sets = [images] if target is None else [images, target]
    is_known = examples.copies is not None and target is None  # as it is during a fit
    copies = np.asarray(examples.copies) if is_known else copy_numbers(sets)
    examples = replace(examples, copies=copies[: len(images)])
    every = labellings(examples, cluster_numbers(examples))
    samples = {one: one.sample(copies, seed, subjects_once=True) for one in every}
    scored = {one: sample for one, sample in samples.items() if sample.can_be_scored}

    classes = list(examples.label_names) if examples.task == "labels" else every[0].classes
    names = [one.classes[k] for one in scored.values() for k in np.unique(one.labels)]
    chance = 1 / (len(names) // len(scored) if scored else len(every[0].classes))
    audit = Audit(
        classes=classes,
        unscored_classes=sorted(set(classes) - set(names), key=classes.index),
        chance=chance,
        images=len(images),
        cues=[Finding(name, get_cue(name).description, chance) for name in cue_names()],
        duplicates=find_duplicates(sets, copies, examples.labels, examples.splits),
        next_command=_next_command(source, target_source, concepts),
        not_seen=[_TOO_FEW],
        task=examples.task,
        label_pairs=label_pairs(every),
        labellings={one.name: one for one in every},
        scored={one.name: one for one in scored.values()},
    )
    if not scored:
        return audit

    def photos_of(some: Images) -> PhotoFeatures | None:
        return PhotoFeatures(extractor(some), extractor.text, concepts) if extractor else None

    # An attribute is tested on all of a subject's images, since those may differ in it.
    tested = {one: one.sample(copies, seed, subjects_once=False) for one in scored}
    features = SampleFeatures(images, [*scored.values(), *tested.values()], photos_of)
    target = _sample_of(target, seed)
    cues = _strongest([_cue_findings(features, one, target, seed) for one in scored.values()])
    attributes = _attribute_findings(examples, features, tested, seed)
    return replace(
        audit,
        cues=with_side_effects_of(attributes, cues, audit.scored),
        attributes=attributes,
        not_seen=_not_seen(features.photos, examples),
        standing_out=features.photos.clarity if features.photos else None,
    )


def _cue_findings(
    features: SampleFeatures, rows: Labelling, target: Images | None, seed: int
) -> list[Finding]:
    findings = pixel_findings(features.images, rows, features.measurements, target, seed)
    if photos := features.photos_of(features.images.subset(rows.indices)):
        theirs = features.photos_of(target) if target else None
        findings = _merged(findings, view_findings(photos, rows, theirs, seed))
    return findings


def _strongest(by_label: list[list[Finding]]) -> list[Finding]:
    """Each cue's finding on the label that it predicts best."""
    findings = [finding for findings in by_label for finding in findings]
    if len(by_label) > 1:
        findings.sort(key=lambda cue: (_tier(cue), -cue.strength))
    firsts = {cue.name: cue for cue in reversed(findings)}
    return [cue for cue in findings if cue is firsts[cue.name]]


def _attribute_findings(
    examples: Examples, features: SampleFeatures, tested: dict[Labelling, Labelling], seed: int
) -> list[AttributeFinding]:
    """Strongest first. Where none that is recorded goes with the label, hidden sites are sought."""
    test = partial(attribute_finding, samples=tested, features=features.components, seed=seed)
    findings, clusters, rows = [], cluster_numbers(examples), features.rows
    for name, values in examples.attributes.items():
        groups = Groups.of(values).pooled(clusters)
        findings.append(test(name, groups, partial(restates_label, examples, name, groups)))
    if features.photos and not any(finding.is_tied for finding in findings):
        views, labels = features.photos.views, strata(examples.labels[rows])
        content = [views[block] for block in ("whole", "words") if block in views]
        sites = hidden_sites(features.spaces, content, labels, clusters[rows], seed)
        if sites.any():
            numbers = np.full(len(examples), -1)
            numbers[rows] = sites
            groups = Groups([f"site {at + 1}" for at in range(sites.max() + 1)], numbers)
            findings.append(test(HIDDEN_SITE, groups, lambda _: False))
    return sorted(findings, key=lambda finding: (not finding.is_tied, -finding.strength))


def judge_images(
    audit: Audit,
    examples: Examples,
    extractor: ViewExtractor | None,
    concepts: Sequence[str],
    answers: GivenPredictions | None,
    label_check: bool,
    seed: int,
) -> Audit:
    """`audit` with its suspect labels and, given `answers`, its weak slices."""
    images = examples.inputs
    assert isinstance(images, Images)
    if examples.task != "classes":
        return replace(audit, label_check=LabelCheck(not_checked="That takes classes."))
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


def _tier(cue: Finding) -> int:
    return 2 if not cue.flagged else 0 if cue.is_cause else 1


def _merged(of_pixels: list[Finding], of_photos: list[Finding]) -> list[Finding]:
    """A view shows a tint too, so a photo's cue leads only if it is clearly stronger."""

    merged = list(of_pixels)
    for cue in sorted(of_photos, key=lambda cue: -cue.strength):
        lead = _CLOSE_STRENGTH * cue.flagged
        ahead = [
            place + 1
            for place, other in enumerate(merged)
            if (_tier(other), -other.strength) <= (_tier(cue), lead - cue.strength)
        ]
        merged.insert(max(ahead, default=0), cue)
    return merged


def _not_seen(photos: PhotoFeatures | None, examples: Examples) -> list[str]:
    lines = []
    if len(examples.label_names) > MOST_LABELS:
        lines.append(f"Only the {MOST_LABELS} commonest labels were audited.")
    if photos is None:
        return [
            "Only simple cues of pixels were measured. Places, styles, hidden sites and objects "
            "beside the subject were not looked at. On photos, audit and auto look at those by "
            "default.",
            *lines,
        ]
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
        "A site that is not recorded is found only if it looks very different and some images "
        "go against its tie with the label. Record it in a column of a list.",
    ]


def _next_command(source: str, target_source: str | None, concepts: Sequence[str]) -> str:
    def as_path(text: str) -> str:
        return f"./{text}" if text.startswith("-") else text

    target = ["--target", as_path(target_source)] if target_source else []
    suspects = [f"--concept={concept}" for concept in concepts]
    return shlex.join(["unconfound", "fit", as_path(source), *target, *suspects, "--out", "model"])
