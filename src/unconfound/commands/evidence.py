"""What is measured while a fit's data is at hand: for `check`, `explain` and the report."""

from dataclasses import replace

import numpy as np

from unconfound.backbones.features import Precision
from unconfound.inspection.check.readings import own_embedder
from unconfound.inspection.check.reference import Reference
from unconfound.inspection.evaluation import evaluation_of
from unconfound.inspection.gallery import add_gallery
from unconfound.inspection.saliency import with_heat_maps
from unconfound.model.decision import Decision
from unconfound.pipeline.fit import Fitted
from unconfound.report.fit import Evidence
from unconfound.report.pictures import optional


def add_reference(fitted: Fitted) -> None:
    model, training = fitted.model, fitted.examples
    if training.splits is not None:
        training = training.subset(np.flatnonzero(training.splits == "train"))
    precision: Precision = model.record.settings["precision"] or "float32"  # as the fit cached
    unadapted = replace(model, site=None)  # These images are of the training site.
    model.reference = Reference.of(
        unadapted,
        own_embedder(unadapted, precision),
        training,
        fitted.validation,
        fitted.validation_probabilities,
        precision,
    ).to_arrays()


def gather_evidence(fitted: Fitted) -> Evidence:
    model, validation = fitted.model, None
    left_out: list[str] = []
    add_gallery(model, fitted.examples)
    add_reference(fitted)
    if fitted.validation is not None and fitted.validation_probabilities is not None:
        answers = [fitted.validation_probabilities]
        validation = evaluation_of(model.task, fitted.validation, answers, Decision())
        with optional("heat maps", left_out):
            validation = with_heat_maps(validation, replace(model, site=None))
    return Evidence(fitted.examples, fitted.audit, validation, left_out)
