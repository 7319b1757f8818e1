"""Scoring the cues that are measured in pixels."""

import json
from dataclasses import asdict, replace

import numpy as np

from unconfound.audit.domain_classifier import tell_apart
from unconfound.audit.explaining import explain
from unconfound.audit.findings import finding_of, matters
from unconfound.audit.measuring import measure_cues, working_size
from unconfound.audit.results import Finding
from unconfound.audit.scoring import guess_labels
from unconfound.backbones.cache import remembered
from unconfound.console import progress
from unconfound.cues import cue_names, get_cue
from unconfound.cues.cue import cues_fingerprint
from unconfound.cues.sample import Sample, sample_limit
from unconfound.data.images import Images

_LONGEST_PROBED_SIDE = 256  # shrinking an image wipes out faint patterns


def pixel_findings(
    images: Images,
    labels: np.ndarray,
    rows: np.ndarray,
    clusters: np.ndarray,
    classes: list[str],
    target: Images | None,
    seed: int,
) -> list[Finding]:
    """`fit` usually follows `audit` on the same images, and need not wait for it again."""

    def compute() -> bytes:
        findings = _findings(images, labels, rows, clusters, classes, target, seed)
        return json.dumps([asdict(finding) for finding in findings]).encode()

    scored = (images.subset(rows).fingerprint(), rows.tolist(), labels[rows].tolist(), classes)
    together = np.unique(clusters[rows], return_inverse=True)[1].tolist()
    setting = (working_size(images), None if target is None else target.fingerprint(), seed)
    stored = remembered(repr(("audit", cues_fingerprint(), scored, together, setting)), compute)
    return [Finding(**finding) for finding in json.loads(stored)]


def _findings(
    images: Images,
    labels: np.ndarray,
    rows: np.ndarray,
    clusters: np.ndarray,
    classes: list[str],
    target: Images | None,
    seed: int,
) -> list[Finding]:
    size, probed_size = working_size(images), working_size(images, _LONGEST_PROBED_SIDE)
    measurements = measure_cues(images.subset(rows), size)
    sample = Sample.read(images, labels, rows[: sample_limit(probed_size)], probed_size)
    guesses = {}
    with progress("Scoring cues", 2 * len(cue_names())) as advance:
        for name in cue_names():
            guesses[name] = guess_labels(
                name, measurements, labels[rows], sample, seed, clusters[rows]
            )
            advance(1)
        flagged = {n: g for n, g in guesses.items() if matters(g) or len(g.giveaways)}
        causes = explain(flagged, sample, seed)
    ranking = [name for name, cause in causes.items() if cause is None]
    ranking += sorted(
        (name for name in guesses if name not in ranking),
        key=lambda name: (name not in causes, -guesses[name].strength),
    )
    origins = (
        {}
        if target is None
        else tell_apart(measurements, sample, clusters[rows], target, size, seed)
    )

    findings = []
    for name in ranking:
        finding = finding_of(name, get_cue(name).description, guesses[name], rows, classes)
        finding = replace(finding, flagged=name in causes, explained_by=causes.get(name))
        if name in origins:
            finding = replace(
                finding, moved=matters(origins[name]), moved_score=origins[name].score
            )
        elif origins:
            finding = replace(finding, moved=False)
        findings.append(finding)
    return findings
