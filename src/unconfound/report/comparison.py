"""The part of an evaluation's report that compares two models."""

from typing import Any

import numpy as np

from unconfound.data.images import Images
from unconfound.inspection.evaluation.comparison import Comparison, largest
from unconfound.report.pictures import optional, pictures, short_path
from unconfound.stats.folds import balanced_rows

_MOST_ROWS = 20
_MOST_PICTURES = 8  # of each kind of disagreement


def comparison_charts(comparison: Comparison, missing: list[str]) -> dict[str, Any]:
    tables: dict[str, list[Any]] = {
        "Class": [((name,), difference) for name, difference in comparison.per_class],
        "Group": [((name,), difference) for name, difference in comparison.per_group],
        "Class and group": comparison.per_cell,
    }
    disagreements = []
    with optional("pictures of disagreements", missing):
        disagreements = _disagreements(comparison)
    return {
        "comparison": comparison,
        "tables": [(kind, largest(rows, _MOST_ROWS), len(rows)) for kind, rows in tables.items()],
        "disagreements": disagreements,
    }


def _disagreements(comparison: Comparison) -> list[tuple[str, int, list[dict[str, Any]]]]:
    images, labels = comparison.examples.inputs, comparison.labels
    if not isinstance(images, Images):
        return []

    def cases(rows: np.ndarray) -> list[dict[str, Any]]:
        shown = rows[balanced_rows(labels[rows], _MOST_PICTURES, np.random.default_rng(0))].tolist()
        return [
            {
                "picture": picture,
                "name": short_path(images.name(row)),
                "label": str(labels[row]),
                "answer": str(comparison.answers[row]),
                "other_answer": str(comparison.other_answers[row]),
            }
            for row, picture in zip(shown, pictures(images, shown), strict=True)
        ]

    rows = comparison.disagreements
    right = comparison.answers[rows] == labels[rows]
    other_right = comparison.other_answers[rows] == labels[rows]
    kinds = {
        "Only this model is right": rows[right],
        "Only the other is right": rows[other_right],
        "Both are wrong, with different answers": rows[~right & ~other_right],
    }
    return [(kind, len(some), cases(some)) for kind, some in kinds.items() if len(some)]
