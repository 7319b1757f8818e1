"""The labels that are probably wrong.

A plain head doubts every counter-example to a shortcut. One that is adjusted for the shortcut
does not, but learns from fewer images and is noisier. So a label is suspect only if both doubt it.
"""

import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit

from unconfound.audit.edges import edge_histograms
from unconfound.audit.measuring import measure_cues
from unconfound.audit.propensity import log_propensities
from unconfound.audit.scoring import Guesses
from unconfound.cues.available import read_cues
from unconfound.cues.photo_features import PhotoFeatures
from unconfound.data.cells import spreadsheet_safe
from unconfound.data.images import Images
from unconfound.stats.folds import fold_numbers
from unconfound.stats.probe import fit_probe, out_of_fold, principal_components, unit_spread

_FOLDS = 5
_FEWEST_PER_CLASS = 2 * _FOLDS
_LEAST_STRENGTH = 0.5  # halfway from chance to perfect
_LEAST_PIXEL_SPREAD = 0.02
_RIDGE = 2e-3
_LABEL_NOISE = 0.1
_OBJECT_BLOCKS = (("object", "object patches"), ("object words",))


@dataclass(frozen=True)
class Suspect:
    path: str
    label: str
    likely_label: str
    score: float  # from 0.5 to 1: the likely label's share of the probability of the two
    index: int


@dataclass(frozen=True)
class LabelCheck:
    suspects: list[Suspect] = field(default_factory=list)  # the most suspect first
    checked: int = 0  # images
    agreement: float | None = None  # of the heads with the labels, under equal class shares
    seen_in: str | None = None  # "objects" or "edges"
    small_classes: list[str] = field(default_factory=list)  # too small to check
    not_checked: str | None = None  # why, if no label was

    def to_csv(self) -> str:
        """Full paths keep the list right wherever it is saved."""
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(["path", "label", "likely_label", "score"])
        for one in self.suspects:
            path = str(Path(one.path).absolute()) if Path(one.path).is_file() else one.path
            names = map(spreadsheet_safe, (path, one.label, one.likely_label))
            writer.writerow([*names, f"{one.score:.3f}"])
        return text.getvalue()


@dataclass(frozen=True)
class LabelFeatures:
    """What shows each image's subject, and what may only go along with it."""

    name: str
    subject: np.ndarray
    cues: Callable[[], list[np.ndarray]]  # measured only if the subject is of any use
    adjustment: float = 1.0  # from 0 to 1

    @classmethod
    def of_objects(cls, photos: PhotoFeatures) -> "LabelFeatures":
        def cues() -> list[np.ndarray]:
            return [reading.scaled for reading in read_cues(photos).values()]

        blocks = [
            photos.views.joined(names) for names in _OBJECT_BLOCKS if names[0] in photos.views
        ]
        # Where no object stands out, the background is the subject.
        return cls("objects", principal_components(blocks), cues, photos.clarity)

    @classmethod
    def of_edges(cls, images: Images, shortcuts: Sequence[str]) -> "LabelFeatures":
        def cues() -> list[np.ndarray]:
            measured = measure_cues(images) if shortcuts else {}
            found = (measured[name] for name in shortcuts if name in measured)
            return [unit_spread(values, _LEAST_PIXEL_SPREAD) for values in found]

        return cls("edges", principal_components([edge_histograms(images)]), cues)


def check_labels(
    images: Images,
    features: LabelFeatures,
    labels: np.ndarray,
    clusters: np.ndarray,
    classes: Sequence[str],
    seed: int,
) -> LabelCheck:
    sizes = np.bincount(np.unique([labels, clusters], axis=1)[0], minlength=len(classes))
    is_large = sizes >= _FEWEST_PER_CLASS
    if is_large.sum() < 2:
        return LabelCheck(
            not_checked=f"That takes two classes of {_FEWEST_PER_CLASS} unrelated images."
        )
    rows = np.flatnonzero(is_large[labels])
    numbers, y = np.unique(labels[rows], return_inverse=True)
    x, folds = features.subject[rows], fold_numbers(y, clusters[rows], _FOLDS, seed)

    plain = adjusted = _logits(x, y, folds, np.zeros((len(y), 1)))
    if _guesses(plain, y).strength >= _LEAST_STRENGTH and (cues := features.cues()):
        values, everyone = [cue[rows] for cue in cues], torch.arange(len(y))
        offsets = log_propensities(values, torch.tensor(y), clusters[rows], everyone)
        adjusted = _logits(x, y, folds, offsets.numpy() * features.adjustment)
    weaker = min(_guesses(plain, y), _guesses(adjusted, y), key=lambda guesses: guesses.score)
    if weaker.strength < _LEAST_STRENGTH:
        besides = "" if adjusted is plain else ", with the shortcuts set aside,"
        advice = " On photos, the default backbone sees more." * (features.name == "edges")
        why = (
            f"A model of the images' {features.name}{besides} agrees with only {weaker.score:.0%} "
            f"of them (chance is {1 / len(numbers):.0%}), too few to judge by.{advice}"
        )
        return LabelCheck(agreement=weaker.score, seen_in=features.name, not_checked=why)

    both, each = (plain + adjusted) / 2, np.arange(len(y))
    likely = both.argmax(1)
    leads = np.stack([logits[each, likely] - logits[each, y] for logits in (plain, adjusted)])
    # The heads weigh classes equally, so a move to a rarer class takes more evidence.
    log_sizes = np.log(np.bincount(y))
    needed = np.maximum(0, log_sizes[y] - log_sizes[likely]) / 2
    doubted, lead = np.flatnonzero(leads.min(0) > needed), leads.mean(0)
    names = [classes[number] for number in numbers]
    suspects = [
        Suspect(images.name(row), names[y[at]], names[likely[at]], float(expit(lead[at])), row)
        for at in doubted[np.argsort(-lead[doubted], kind="stable")]
        for row in [int(rows[at])]
    ]
    small = [name for name, is_checked in zip(classes, is_large, strict=True) if not is_checked]
    return LabelCheck(suspects, len(rows), _guesses(both, y).score, features.name, small)


def _logits(x: np.ndarray, y: np.ndarray, folds: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Out of fold, from probes that expect some wrong labels. `offsets` count in training alone."""
    probe = partial(
        fit_probe, ridge=_RIDGE, outputs=y.max() + 1, label_noise=_LABEL_NOISE, steps=40
    )
    return out_of_fold(x, y, folds, lambda rows: probe(x[rows], y[rows], offsets=offsets[rows]))


def _guesses(logits: np.ndarray, labels: np.ndarray) -> Guesses:
    return Guesses(labels, logits.argmax(1), logits.max(1))
