"""Which cues differ between the labelled images and the target."""

import numpy as np
import torch

from unconfound.audit.measuring import measure_cues
from unconfound.audit.scoring import Guesses, best, guess_from_measurements
from unconfound.cues import cue_names, get_cue
from unconfound.cues.cue import Probe
from unconfound.cues.sample import Sample
from unconfound.data.images import Images, Size
from unconfound.stats.folds import fold_numbers

_MOST_IMAGES = 1000
_FEWEST_IMAGES = 4


def tell_apart(
    measurements: dict[str, np.ndarray],
    sample: Sample,
    clusters: np.ndarray,
    target: Images,
    size: Size,
    seed: int,
) -> dict[str, Guesses]:
    """For each cue, held-out guesses at whether an image comes from the target."""
    if len(target) < _FEWEST_IMAGES:
        return {}
    rows = np.random.default_rng(seed).permutation(len(target))[:_MOST_IMAGES]
    theirs = measure_cues(target.subset(rows), size)
    odd = torch.from_numpy(fold_numbers(sample.labels.numpy(), clusters[: len(sample)], 2, 0) == 1)
    held = sample[odd]
    unlabelled = Sample.read(target, np.zeros(len(target)), rows[: len(held)], sample.size)

    found = {}
    for cue in map(get_cue, cue_names()):
        pairs = []
        if cue.name in theirs:
            pairs.append((measurements[cue.name][:_MOST_IMAGES], theirs[cue.name]))
        if cue.learn_probe and (probe := cue.learn_probe(sample[~odd])):
            ours, others = _margins(probe, held), _margins(probe, unlabelled)
            unit = np.abs(ours).mean() + 1e-9
            pairs.append((ours / unit, others / unit))
        if pairs:
            found[cue.name] = best([guess_origin(*pair, seed) for pair in pairs])
    return found


def _margins(probe: Probe, sample: Sample) -> np.ndarray:
    """How clearly each image bears some class's mark."""
    return -sample.map(probe).topk(2).values.diff().numpy()


def guess_origin(ours: np.ndarray, theirs: np.ndarray, seed: int) -> Guesses:
    origin = np.repeat([0, 1], [len(ours), len(theirs)])
    order = np.random.default_rng(seed).permutation(len(origin))
    return guess_from_measurements(np.concatenate([ours, theirs])[order], origin[order], seed)
