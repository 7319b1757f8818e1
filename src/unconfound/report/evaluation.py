"""The report of an evaluation, and its charts, which a model's own report shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from unconfound.data.images import Images
from unconfound.inspection.evaluation import MISTAKES_SHOWN, BaseEvaluation, Evaluation
from unconfound.inspection.evaluation.classes import weakest
from unconfound.inspection.evaluation.number import NumberEvaluation
from unconfound.inspection.metrics import Tally, leaned_on
from unconfound.inspection.terminal import name_of
from unconfound.report.charts import (
    PERCENT_AXIS,
    accuracy_histogram,
    confusion_matrix,
    rankings,
    scatter,
)
from unconfound.report.comparison import comparison_charts
from unconfound.report.page import render
from unconfound.report.pictures import Picture, optional, overlay, pictures, short_path, thumbnail

_MOST_ROWS_OPEN = 20
_MOST_CELLS_OPEN = 8
_MOST_ROWS = 1000  # in one table; this bounds the size of the file

# Each row of a table has one name, or a class's and a group's.
Rows = list[tuple[tuple[str, ...], Tally]]


@dataclass(frozen=True)
class Breakdown:
    shown: Rows
    folded: Rows  # behind a click, if `shown` is only the weakest
    total: int


@dataclass(frozen=True)
class Mistake:
    name: str
    label: str
    answer: str
    confidence: float | None
    picture: Picture | None
    heat: Picture | None


def evaluation_report(evaluation: BaseEvaluation, left_out: Sequence[str] = ()) -> str:
    """`left_out` names the parts that could not be computed."""
    missing = list(left_out)
    tried, own = (
        evaluation.reliance_images,
        evaluation if isinstance(evaluation, Evaluation) else None,
    )
    return render(
        "evaluation.html",
        charts=evaluation_charts(evaluation, missing),
        leans_on=leaned_on(evaluation.reliance, len(own.classes) if own else 2),
        against=own and own.against and comparison_charts(own.against, missing),
        flips={cue: Tally(round(rate * tried), tried) for cue, rate in evaluation.reliance.items()},
        validation=own and own.validation_accuracy,
        missing=missing,
    )


def evaluation_charts(
    evaluation: BaseEvaluation, missing: list[str], with_mistakes: bool = True
) -> dict[str, Any]:
    """Only the mistakes show or name any image."""
    charts = {
        "evaluation": evaluation,
        "unit": evaluation.unit,
        "rankings": rankings(evaluation.ranked_columns()),
        "percent_axis": PERCENT_AXIS,
        "mistakes": _mistakes(evaluation, missing) if with_mistakes else [],
    }
    if isinstance(evaluation, NumberEvaluation):
        return charts | {"scatter": scatter(evaluation.truth, evaluation.predicted)}
    return charts | (_class_charts(evaluation) if isinstance(evaluation, Evaluation) else {})


def _class_charts(evaluation: Evaluation) -> dict[str, Any]:
    classes: Rows = [((name,), tally) for name, tally in evaluation.per_class]
    groups: Rows = [((name,), tally) for name, tally in evaluation.per_group]
    cells: Rows = [((name, group), tally) for name, group, tally in evaluation.per_cell]
    return {
        "classes": _breakdown(classes, _MOST_ROWS_OPEN),
        "groups": _breakdown(groups, _MOST_ROWS_OPEN),
        "cells": _breakdown(cells, _MOST_CELLS_OPEN),
        "histogram": accuracy_histogram([tally for _, tally in classes]),
        "matrix": confusion_matrix(evaluation.classes, evaluation.confusions),
    }


def _breakdown(rows: Rows, most: int) -> Breakdown:
    folded = weakest(rows, _MOST_ROWS) if len(rows) > most else []
    return Breakdown(weakest(rows, most), folded, len(rows))


def _mistakes(evaluation: BaseEvaluation, missing: list[str]) -> list[Mistake]:
    rows, inputs = evaluation.mistakes()[:MISTAKES_SHOWN].tolist(), evaluation.examples.inputs
    originals: list[Picture] = []
    heat: list[Picture] = []
    if rows and isinstance(inputs, Images):
        with optional("pictures of mistakes", missing):
            originals = pictures(inputs, rows)
            if evaluation.heat is not None:
                maps = zip(rows, evaluation.heat, strict=True)
                heat = [Picture.of(overlay(thumbnail(inputs, row), one)) for row, one in maps]
    return [
        Mistake(
            short_path(name_of(inputs, row)),
            *evaluation.in_words(row),
            confidence=evaluation.confidence[row] if isinstance(evaluation, Evaluation) else None,
            picture=originals[place] if originals else None,
            heat=heat[place] if heat else None,
        )
        for place, row in enumerate(rows)
    ]
