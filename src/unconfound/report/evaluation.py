"""The report of an evaluation."""

from unconfound.inspection.evaluation import Evaluation
from unconfound.model import Model
from unconfound.report.page import render


def evaluation_report(model: Model, evaluation: Evaluation) -> str:
    return render("base.html", title="Evaluation", sentences=evaluation.text().splitlines())
