"""The report that is saved with a model."""

from dataclasses import dataclass
from typing import Any

from unconfound.audit import Audit
from unconfound.data.examples import Examples
from unconfound.inspection.evaluation import BaseEvaluation
from unconfound.model import Model
from unconfound.model.local_paths import without_folders
from unconfound.model.record import Choice
from unconfound.model.summary import balanced_sentences, summarise
from unconfound.report.audit import galleries
from unconfound.report.charts import training_curves
from unconfound.report.evaluation import evaluation_charts
from unconfound.report.page import render


@dataclass(frozen=True)
class Evidence:
    """What was found out about a fit while its data was at hand."""

    examples: Examples
    audit: Audit | None
    validation: BaseEvaluation | None
    left_out: list[str]  # the parts that could not be computed


def fit_report(model: Model, evidence: Evidence | None) -> str:
    """Without `evidence`, the report shows only what the model's own record holds.

    It shows and names training images only if the model itself carries some.
    """
    record, spec = model.record, model.frontend.preprocessing
    missing = [*evidence.left_out] if evidence else []
    audit, validation = (evidence.audit, evidence.validation) if evidence else (None, None)
    shown = evidence.examples if evidence and model.gallery else None
    settings = record.settings | vars(model.method.settings)
    score = "gain over a blind guess" if model.task.name == "number" else model.task.score_name
    return render(
        "fit.html",
        model=model,
        record=record,
        recipe=record.recipe,
        sentences=summarise(record),
        balanced=balanced_sentences(record),
        scored=_scores_of_candidates(record.auto),
        unit="example" if spec.kind == "embeddings" else "image",
        audit=audit,
        galleries=galleries(audit, shown, missing) if audit else [],
        charts=validation and evaluation_charts(validation, missing, shown is not None),
        curves=training_curves(record.history, score),
        backbone=spec.backbone and _shareable(spec.backbone),
        settings={name: _shareable(value) for name, value in sorted(settings.items())},
        missing=missing,
    )


def _scores_of_candidates(auto: Choice | None) -> list[str]:
    """The kinds of score that are worth a column."""
    candidates = auto.candidates if auto and len(auto.candidates) > 1 else []
    kinds = ("ordinary", "unconfounded")
    return [kind for kind in kinds if any(getattr(row, kind) is not None for row in candidates)]


def _shareable(value: Any) -> str:
    """A setting as text. A model gets passed around, so a local path keeps only its last part."""
    if value is None or value in ((), []):
        return "auto"
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    if isinstance(value, str):
        return without_folders(value)
    return f"{value:g}" if isinstance(value, float) else str(value).lower()
