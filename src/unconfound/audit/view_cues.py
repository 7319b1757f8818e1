"""Scoring and naming the cues of views."""

from dataclasses import replace

import numpy as np
from sklearn.decomposition import PCA

from unconfound.audit.findings import Finding
from unconfound.audit.labelling import Labelling
from unconfound.audit.naming import Named, name_differences, unnamed_clusters
from unconfound.audit.scoring import guess_from_measurements, guess_origin
from unconfound.cues.available import read_cues
from unconfound.cues.cue import view_cues
from unconfound.cues.photo_features import PhotoFeatures, Reading

_MOST_COMPONENTS = 64
_IMAGES_PER_COMPONENT = 6


def view_findings(
    photos: PhotoFeatures, rows: Labelling, target: PhotoFeatures | None, seed: int
) -> list[Finding]:
    """`photos` are of the scored rows alone."""
    theirs = {cue.name: found.values for cue, found in read_cues(target).items()} if target else {}
    findings = []
    for cue, reading in read_cues(photos).items():
        values, origin = _reduced(reading.values), None
        if target:
            both = _reduced(np.concatenate([reading.values, theirs[cue.name]]))
            origin = guess_origin(both[: len(values)], both[len(values) :], seed)
        guesses = guess_from_measurements(values, rows.labels, seed, rows.clusters)
        # The user's own concept is worth reporting even where it is too weak to flag.
        is_reported = guesses.is_shortcut or cue not in view_cues()
        named = _named(reading, values, rows) if is_reported else []
        is_flagged = guesses.is_shortcut and (bool(named) or not reading.needs_phrase)
        finding = Finding.of(cue, guesses, rows, origin)
        findings.append(replace(finding, flagged=is_flagged, named=named))
    return findings


def _named(reading: Reading, values: np.ndarray, rows: Labelling) -> list[Named]:
    """What sets each class apart, strongest first."""
    named = name_differences(reading.phrases, rows.labels, rows.classes)
    if reading.is_open_ended:
        has_words = {found.label for found in named}
        unnamed = name_differences(unnamed_clusters(values), rows.labels, rows.classes)
        named += [found for found in unnamed if found.label not in has_words]
    named.sort(key=lambda found: found.share_elsewhere - found.share)
    return [replace(found, indices=rows.indices[found.indices].tolist()) for found in named]


def _reduced(values: np.ndarray) -> np.ndarray:
    """As many principal components as the images can support, at a spread of about 1."""
    count = min(_MOST_COMPONENTS, values.shape[1], max(2, len(values) // _IMAGES_PER_COMPONENT))
    if not values.std(0).any():
        return values[:, :count]
    components = PCA(count, random_state=0).fit_transform(values)
    return components / components[:, 0].std()
