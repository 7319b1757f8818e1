"""Scoring and naming the cues of photos."""

from dataclasses import replace

import numpy as np
from sklearn.decomposition import PCA

from unconfound.audit.domain_classifier import guess_origin
from unconfound.audit.findings import finding_of, matters
from unconfound.audit.naming import name_differences, unnamed_clusters
from unconfound.audit.results import Finding
from unconfound.audit.scoring import guess_from_measurements
from unconfound.cues.photo import BACKGROUND, STYLE, PhotoCue, Sight

_MOST_COMPONENTS = 64
_IMAGES_PER_COMPONENT = 6


def photo_findings(
    sight: Sight,
    target: Sight | None,
    labels: np.ndarray,
    rows: np.ndarray,
    clusters: np.ndarray,
    classes: list[str],
    seed: int,
) -> list[Finding]:
    """`sight` is of the `rows` alone, and `labels` and `clusters` are of all the images."""
    theirs = {cue.name: cue.values for cue in target.cues()} if target else {}
    findings = []
    for cue in sight.cues():
        finding = _finding(cue, labels[rows], rows, clusters[rows], classes, seed)
        if cue.name in theirs:
            both = _reduced(np.concatenate([cue.values, theirs[cue.name]]))
            origin = guess_origin(both[: len(rows)], both[len(rows) :], seed)
            finding = replace(finding, moved=matters(origin), moved_score=origin.score)
        findings.append(finding)
    return findings


def _finding(
    cue: PhotoCue,
    labels: np.ndarray,
    rows: np.ndarray,
    clusters: np.ndarray,
    classes: list[str],
    seed: int,
) -> Finding:
    values = _reduced(cue.values)
    guesses = guess_from_measurements(values, labels, seed, clusters)
    is_flagged = matters(guesses) or bool(len(guesses.giveaways))
    # The user's own concept is worth reporting even where it is too weak to flag.
    is_concept = cue.name not in (BACKGROUND, STYLE)
    named = name_differences(cue.phrases, labels, classes) if is_flagged or is_concept else []
    # The scores of styles also carry a trace of the place. Only a named style is a style.
    is_flagged &= bool(named) or cue.name != STYLE
    if is_flagged and cue.name == BACKGROUND:
        has_words = {found.label for found in named}
        unnamed = name_differences(unnamed_clusters(values), labels, classes)
        named += [found for found in unnamed if found.label not in has_words]
        named.sort(key=lambda found: found.share_elsewhere - found.share)
    return replace(
        finding_of(cue.name, cue.description, guesses, rows, classes),
        flagged=is_flagged,
        named=[replace(found, indices=rows[found.indices].tolist()) for found in named],
    )


def _reduced(values: np.ndarray) -> np.ndarray:
    """As many principal components as the images can support, at a spread of about 1."""
    count = min(_MOST_COMPONENTS, values.shape[1], max(2, len(values) // _IMAGES_PER_COMPONENT))
    if not values.std(0).any():
        return values[:, :count]
    components = PCA(count, random_state=0).fit_transform(values)
    return components / components[:, 0].std()
