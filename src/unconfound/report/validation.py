"""The page that `validate` writes for a reviewer."""

from unconfound.inspection.validation.result import CrossValidation
from unconfound.report.evaluation import evaluation_charts
from unconfound.report.page import render


def validation_report(result: CrossValidation, pictures: bool = False) -> str:
    """Only with `pictures` does it show or name any image."""
    missing: list[str] = []
    charts = evaluation_charts(result.overall, missing, pictures)
    return render(
        "validation.html", result=result, charts=charts, pictures=pictures, missing=missing
    )
