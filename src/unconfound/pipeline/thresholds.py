"""Meeting --sensitivity, --specificity and --abstain on a fit's held-out images.

The stated confidence holds only for the very model that gave the held-out answers. So such a model
is never trained again on them, and enough images are held out in the first place.
"""

from dataclasses import replace

import numpy as np

from unconfound.data.clusters import cluster_numbers
from unconfound.data.examples import Examples
from unconfound.data.images import decoded_with
from unconfound.errors import UnconfoundError
from unconfound.model.decision import Aims, Decision, check_positive
from unconfound.model.model import Model
from unconfound.pipeline.config import Config
from unconfound.settings import names_in
from unconfound.targets import Classes, Labels, Target

_MOST_HELD_OUT = 0.5
_REST = ""  # as a class: the images without the positive label


def aims_of(config: Config) -> Aims:
    return Aims(**{name: getattr(config, name) for name in names_in(Aims)})


def check_aims(aims: Aims, task: Target, y: np.ndarray, clusters: np.ndarray) -> None:
    """Refuse aims that these held-out labels could not show to be met."""
    if aims.positive is not None:
        check_positive(aims.positive, task)
    if aims.needs_labels:
        classes, rows, labels = _as_classes(aims, task, y)
        aims.check(classes, labels, clusters[rows])


def share_to_hold_out(aims: Aims, task: Target, y: np.ndarray, clusters: np.ndarray) -> float:
    """Of all these labels. It is 0 if no aim needs any."""
    if not aims.needs_labels:
        return 0.0
    classes, rows, labels = _as_classes(aims, task, y)
    return min(aims.share_wanted(classes, labels, clusters[rows]), _MOST_HELD_OUT)


def set_thresholds(model: Model, aims: Aims, held_out: Examples) -> None:
    """From the model's own answers on images that it has not learnt. They then count as seen."""
    task, inputs = model.task, decoded_with(held_out.inputs, model.decoding)
    answers, clusters = model.probabilities(inputs), cluster_numbers(held_out)
    classes, rows, labels = _as_classes(aims, task, task.encode(held_out.labels))
    model.seen = model.seen.adding(inputs)
    if isinstance(task, Labels):
        own = answers[rows, task.names.index(classes[0])]
        answers = np.stack([own, 1 - own], axis=1)
    model.decision = Decision(aims).refitted(answers, labels, classes, clusters[rows])
    model.record = replace(model.record, thresholds=model.decision.sentences())
    if isinstance(task, Labels):
        cuts = dict(zip(task.names, task.thresholds or [0.5] * len(task.names), strict=True))
        model.task = replace(task, thresholds=tuple({**cuts, **model.decision.thresholds}.values()))


def _as_classes(
    aims: Aims, task: Target, y: np.ndarray
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Class names, the rows that count, and their class numbers. One label makes two classes."""
    if isinstance(task, Classes):
        return list(task.names), np.arange(len(y)), y
    if not isinstance(task, Labels) or aims.abstain:
        flags = "--abstain" if aims.abstain else "--sensitivity and --specificity"
        raise UnconfoundError(f"The task '{task.name}' has no use for {flags}. Leave that out.")
    if aims.positive is None:
        raise UnconfoundError("A threshold needs its label. Name that with --positive.")
    check_positive(aims.positive, task)
    column = y[:, task.names.index(aims.positive)]
    rows = np.flatnonzero(~np.isnan(column))
    return [aims.positive, _REST], rows, (column[rows] == 0).astype(np.int64)
