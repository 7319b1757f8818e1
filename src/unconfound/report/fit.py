"""The report that is saved with a model."""

from unconfound.fit import Fitted
from unconfound.fitting.summary import summarise
from unconfound.model import Model
from unconfound.report.page import render


def fit_report(model: Model, fitted: Fitted | None) -> str:
    return render("base.html", title="Model", sentences=summarise(model.record))
