"""A student's int8 graph, tried against its teacher on images that it did not learn from."""

from dataclasses import dataclass

import numpy as np

from unconfound.data.images import Images
from unconfound.errors import UnconfoundError
from unconfound.export.int8 import quantised
from unconfound.export.trial import agrees, seconds_for_one, usual_answer
from unconfound.model.model import Model


@dataclass(frozen=True)
class SmallTrial:
    images: int  # that were held back
    agreement: float
    agreement_when_changed: float
    changes: tuple[str, ...]
    ties: tuple[str, ...]  # what the model was adjusted for
    agreement_untied: float | None  # with that tie weighted away, where it can be read
    difference: float  # the largest between two probabilities
    seconds: float  # for an image


def export_small(
    teacher: Model,
    student: Model,
    learnt: Images,
    held_back: Images,
    changed: Images,
    changes: tuple[str, ...],
    weights: np.ndarray | None,
) -> tuple[bytes, SmallTrial]:
    """The file must agree on at least half of the images that one constant answer gets wrong.

    Under `weights`, the held-back images' answers no longer go with a shortcut.
    """
    content, small = quantised(student, learnt)
    theirs, own = teacher.probabilities(held_back), small.probabilities(held_back)
    same, constant = (agrees(teacher, theirs, x) for x in (own, usual_answer(teacher, theirs)))
    agreement = float(np.average(same, weights=weights))
    least = (1 + np.average(constant, weights=weights)) / 2
    if agreement < least:
        untied = "" if weights is None else " with the shortcut weighted away"
        raise UnconfoundError(
            f"The small network agrees with the model on {agreement:.0%} of {len(held_back)} "
            f"held-back images{untied}, where it needs {least:.0%}, so nothing was written. Give "
            "more --images, above all from where the model will run, train longer with "
            "--set steps=800, or let it see more with --set side=224."
        )
    when_changed = agrees(teacher, teacher.probabilities(changed), small.probabilities(changed))
    return content, SmallTrial(
        len(held_back),
        float(same.mean()),
        float(when_changed.mean()),
        changes,
        tuple(teacher.record.adjusted_for),
        None if weights is None else agreement,
        float(np.abs(theirs - own).max()),
        seconds_for_one(small, held_back),
    )
