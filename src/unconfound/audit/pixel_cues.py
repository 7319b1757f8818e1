"""Scoring the cues of pixels: which predict the label, and which differ in the target."""

import json
from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np

from unconfound.audit.findings import Finding
from unconfound.audit.labelling import Labelling
from unconfound.audit.measuring import measure_cues, working_size
from unconfound.audit.scoring import Guesses, best, guess_labels, guess_origin, halves
from unconfound.audit.side_effects import find_causes
from unconfound.backbones.cache import remembered
from unconfound.console import progress
from unconfound.cues import cue_names, get_cue
from unconfound.cues.cue import cues_fingerprint
from unconfound.cues.sample import Sample, sample_limit
from unconfound.data.images import Images

_LONGEST_PROBED_SIDE = 256  # shrinking an image wipes out faint patterns
_MOST_COMPARED = 1000  # with the target

Measure = Callable[[np.ndarray], dict[str, np.ndarray]]  # the measurements of some rows


def pixel_findings(
    images: Images, rows: Labelling, measure: Measure, target: Images | None, seed: int
) -> list[Finding]:
    """Causes first, then their side effects, then the rest. Cached, as `fit` often follows."""

    def compute() -> bytes:
        return json.dumps(
            list(map(asdict, _findings(images, rows, measure, target, seed)))
        ).encode()

    together = np.unique(rows.clusters, return_inverse=True)[1]
    columns = np.stack([rows.indices, rows.labels, together]).tolist()
    scored = images.subset(rows.indices).fingerprint(), columns, rows.classes, rows.name
    setting = working_size(images), target and target.fingerprint(), seed
    stored = remembered(repr(("audit", cues_fingerprint(), scored, setting)), compute)
    return [Finding(**finding) for finding in json.loads(stored)]


def _findings(
    images: Images, rows: Labelling, measure: Measure, target: Images | None, seed: int
) -> list[Finding]:
    size, probed_size = working_size(images), working_size(images, _LONGEST_PROBED_SIDE)
    scored = images.subset(rows.indices)
    measurements = measure(rows.indices)
    probed = np.arange(min(len(scored), sample_limit(probed_size)))
    sample = Sample.read(scored, rows.labels, probed, probed_size)
    guesses = {}
    with progress("Scoring cues", 2 * len(cue_names())) as advance:
        for name in cue_names():
            guesses[name] = guess_labels(
                name, measurements, rows.labels, sample, seed, rows.clusters
            )
            advance(1)
        causes = find_causes({n: g for n, g in guesses.items() if g.is_shortcut}, sample, seed)
    ranking = [name for name, cause in causes.items() if cause is None]
    ranking += sorted(
        (name for name in guesses if name not in ranking),
        key=lambda name: (name not in causes, -guesses[name].strength),
    )
    origins = {}
    if target is not None:
        theirs = measure_cues(target, size)
        origins = _origins(measurements, theirs, sample, rows.clusters, target, seed)

    def finding(name: str) -> Finding:
        found = Finding.of(get_cue(name), guesses[name], rows, origins.get(name))
        moved = bool(found.moved) if origins else None
        return replace(found, explained_by=causes.get(name), moved=moved)

    return list(map(finding, ranking))


def _origins(
    ours: dict[str, np.ndarray],
    theirs: dict[str, np.ndarray],
    sample: Sample,
    clusters: np.ndarray,
    target: Images,
    seed: int,
) -> dict[str, Guesses]:
    """For each cue, held-out guesses at whether an image comes from the target."""
    learnt, held = (sample[half] for half in halves(sample, clusters))
    some = np.arange(min(len(held), len(target)))
    unlabelled = Sample.read(target, np.zeros(len(target)), some, sample.size)
    found = {}
    for cue in map(get_cue, cue_names()):
        pairs = [(ours[cue.name][:_MOST_COMPARED], theirs[cue.name])] if cue.measure else []
        if cue.learn_probe and (probe := cue.learn_probe(learnt)):
            # How clearly each image bears some class's mark.
            own, other = (-s.map(probe).topk(2).values.diff().numpy() for s in (held, unlabelled))
            unit = np.abs(own).mean() + 1e-9
            pairs.append((own / unit, other / unit))
        if pairs:
            found[cue.name] = best([guess_origin(*pair, seed) for pair in pairs])
    return found
