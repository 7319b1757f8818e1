"""The report of a check."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unconfound.data.images import Images
from unconfound.inspection.check.result import Check
from unconfound.inspection.metrics import leaned_on
from unconfound.report.page import render
from unconfound.report.pictures import Picture, optional, pictures, short_path

_MOST_UNFAMILIAR = 16
_MOST_TO_LABEL = 48
_MOST_FOR_A_PHRASE = 8
_MOST_PHRASES = 8
_MOST_CLASSES = 20


@dataclass(frozen=True)
class Answered:
    picture: Picture
    name: str
    answer: str
    confidence: float


def check_report(check: Check) -> str:
    missing: list[str] = []

    def answered(rows: Sequence[int] | np.ndarray, part: str) -> list[Answered]:
        images, answers = check.inputs, check.answers
        if isinstance(images, Images):
            with optional(f"pictures of {part}", missing):
                return [
                    Answered(
                        picture,
                        short_path(images.name(row)),
                        answers.text(row),
                        float(answers.confidence[row]),
                    )
                    for row, picture in zip(rows, pictures(images, list(rows)), strict=True)
                ]
        return []

    unfamiliar = [] if check.unfamiliar_rows is None else check.unfamiliar_rows.tolist()
    return render(
        "check.html",
        check=check,
        unfamiliar=answered(unfamiliar[:_MOST_UNFAMILIAR], "unfamiliar images"),
        to_label=answered(check.to_label[:_MOST_TO_LABEL].tolist(), "images to label"),
        named=[
            (change, answered(change.rows[:_MOST_FOR_A_PHRASE], "changes"))
            for change in check.named_changes[:_MOST_PHRASES]
        ],
        shares=check.share_rows(_MOST_CLASSES),
        leans_on=dict(leaned_on(check.reliance, max(2, len(check.answers.task.names)))),
        missing=missing,
    )
