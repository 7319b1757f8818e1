"""The report of a check."""

from collections.abc import Sequence

from unconfound.data.images import Images
from unconfound.inspection.check.result import Check
from unconfound.inspection.metrics import leaned_on
from unconfound.report.page import render
from unconfound.report.pictures import Picture, optional, pictures

_MOST_UNFAMILIAR = 16
_MOST_TO_LABEL = 48
_MOST_FOR_A_PHRASE = 8
_MOST_PHRASES = 8
_MOST_CLASSES = 20


def check_report(check: Check) -> str:
    missing: list[str] = []

    def shown(rows: Sequence[int], part: str) -> list[tuple[int, Picture]]:
        if isinstance(check.inputs, Images):
            with optional(f"pictures of {part}", missing):
                return list(zip(rows, pictures(check.inputs, rows), strict=True))
        return []

    unfamiliar = [] if check.unfamiliar_rows is None else check.unfamiliar_rows.tolist()
    return render(
        "check.html",
        check=check,
        unfamiliar=shown(unfamiliar[:_MOST_UNFAMILIAR], "unfamiliar images"),
        to_label=shown(check.to_label[:_MOST_TO_LABEL].tolist(), "images to label"),
        named=[
            (change, shown(change.rows[:_MOST_FOR_A_PHRASE], "changes"))
            for change in check.named_changes[:_MOST_PHRASES]
        ],
        shares=check.share_rows(_MOST_CLASSES),
        leans_on=dict(leaned_on(check.reliance, max(2, len(check.answers.task.names)))),
        missing=missing,
    )
