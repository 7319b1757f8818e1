"""Choosing the folds, and checking that each can be fitted, before any is."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from unconfound.console import UnconfoundWarning, verbosity
from unconfound.data.attributes import attribute_named, site_attribute
from unconfound.data.clusters import cluster_numbers
from unconfound.data.examples import Examples, join_examples
from unconfound.data.leaks import with_copies
from unconfound.errors import UnconfoundError
from unconfound.inspection.validation.folds import (
    OuterFold,
    attribute_folds,
    random_folds,
)
from unconfound.pipeline.config import Config
from unconfound.pipeline.inputs import FitData, read_data

_DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class FoldPlan:
    examples: Examples  # to which the folds' rows refer
    hold_out: str | None
    folds: list[OuterFold]
    random: list[OuterFold]  # with `hold_out`: the same rows, to compare with
    data: dict[OuterFold, FitData]
    why: str  # these folds, if the user did not say


def plan_folds(whole: FitData, config: Config, hold_out: str | None, count: int | None) -> FoldPlan:
    if hold_out is not None:
        return _plan(whole, config, attribute_named(hold_out, whole.examples, "--hold-out"))
    if count is not None:
        return _plan(whole, config, None, count)
    why = "No site is recorded."
    if site := site_attribute(whole.examples):
        try:
            return _plan(whole, config, site, why=f"The data records the site as '{site}'.")
        except UnconfoundError as error:
            why = f"Sites cannot be held out. {str(error).partition('. ')[0]}."
    return _plan(whole, config, None, why=why)


def _plan(
    whole: FitData, config: Config, hold_out: str | None, count: int = _DEFAULT_FOLDS, why: str = ""
) -> FoldPlan:
    rows = _testable_rows(whole)
    examples = replace(whole.examples.subset(rows), splits=None)
    strata, clusters = whole.strata.numpy()[rows], whole.clusters[rows]
    if hold_out is None:
        everything = np.arange(len(rows))
        folds, random = random_folds(everything, strata, clusters, count, config.seed), []
    else:
        folds = attribute_folds(examples, hold_out, clusters)
        # As many folds as sites, so that the gap is not one of training on more images.
        tested = np.sort(np.concatenate([fold.test for fold in folds]))
        count = min(len(folds), _DEFAULT_FOLDS)
        random = random_folds(tested, strata, clusters, count, config.seed)

    def read(fold: OuterFold) -> FitData:
        try:
            if not len(fold.train):
                raise UnconfoundError("No other subject is left to train on. Give --folds.")
            training = examples.subset(fold.train)
            return read_data(
                training, None, config, target=whole.target, target_labels=whole.target_labels
            )
        except UnconfoundError as error:
            name = f"{hold_out} '{fold.held_out}'" if fold in folds and hold_out else "one fold"
            raise UnconfoundError(f"With {name} held out: {error}") from error

    with verbosity(False), warnings.catch_warnings():  # All was said when the whole was read.
        warnings.simplefilter("ignore", UnconfoundWarning)
        data = {fold: read(fold) for fold in folds + random}
    return FoldPlan(examples, hold_out, folds, random, data, why)


def _testable_rows(whole: FitData) -> np.ndarray:
    """All but the copies and subjects of the labelled target images, which every fold learns."""
    count = len(whole.examples)
    if whole.target_labels is None:
        return np.arange(count)
    clusters = cluster_numbers(with_copies(join_examples([whole.examples, whole.target_labels])))
    return np.flatnonzero(~np.isin(clusters[:count], clusters[count:]))
