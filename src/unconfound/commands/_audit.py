"""`unconfound audit`"""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from unconfound.audit import Audit, audit_examples
from unconfound.audit.predictions import read_predictions
from unconfound.audit.running import judge_images
from unconfound.backbones.views.extractor import ViewExtractor, open_views
from unconfound.commands.models import PathLike
from unconfound.cues.concept import checked_concepts
from unconfound.data.checking import readable, without_bad
from unconfound.data.clusters import copy_numbers
from unconfound.data.hints import Hints
from unconfound.data.images import Images, Inputs, decoded_with
from unconfound.data.intensity_stats import learn_decoding
from unconfound.data.leaks import warn_of_leaks
from unconfound.data.reading import read_labelled, read_unlabelled
from unconfound.data.sources import join
from unconfound.errors import UnconfoundError
from unconfound.pipeline.backbone import are_photos
from unconfound.report.audit import audit_report
from unconfound.report.destination import Destination
from unconfound.report.notebook import shown_in_notebooks
from unconfound.settings import keywords_of
from unconfound.training.devices import choose_device

SUSPECT_LABELS = "suspect-labels.csv"


@keywords_of(Hints)
def audit(
    data: Any,
    *,
    target: Any = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    seed: int = 0,
    skip_bad: bool = False,
    backbone: str | None = "auto",
    words: str = "auto",
    concepts: str | Iterable[str] = (),
    predictions: Any = None,
    label_check: bool = True,
    device: str = "auto",
    **reading: Any,
) -> Audit:
    """Find the cues that predict the label in a folder, a list, a Dataset or a pair (X, y).

    `predictions` are a model's answers, in which to find weak slices: a list as `predict` writes
    it, the result of `predict`, or one label for each image.
    """
    if seed < 0:
        raise UnconfoundError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    suspects, where = checked_concepts(concepts), choose_device(device)
    listing = [SUSPECT_LABELS] if label_check else []
    destination = None if out is None else Destination.checked(out, "audit", overwrite, listing)
    hints = Hints(**reading)
    examples = read_labelled(*(data if isinstance(data, tuple) else [data]), hints=hints)
    warn_of_leaks(examples)
    unlabelled: Any = None if target is None else read_unlabelled(target)
    decoding = learn_decoding(examples.inputs)
    examples = replace(examples, inputs=decoded_with(examples.inputs, decoding))
    unlabelled = decoded_with(unlabelled, decoding)
    if skip_bad:
        examples = without_bad(examples, skip_bad)
        unlabelled = None if unlabelled is None else readable(unlabelled, skip_bad)
    elif parts := [part for part in (examples.inputs, unlabelled) if isinstance(part, Images)]:
        readable(join(parts), skip_bad)  # One check of both, so one error names every bad file.

    answers = None
    if isinstance(images := examples.inputs, Images):
        examples = replace(examples, copies=copy_numbers([images]))
        answers = None if predictions is None else read_predictions(predictions, examples, images)

    target_source = None if target is None else _source(target, "TARGET")
    extractor = _extractor(examples.inputs, str(backbone), words, bool(suspects), where)
    sources = _source(data, "DATA"), target_source
    result = audit_examples(examples, unlabelled, seed, *sources, extractor, suspects)
    result = judge_images(result, examples, extractor, suspects, answers, label_check, seed)
    result = replace(result, next_command=" ".join([result.next_command, *hints.flags()]))
    if destination is not None:
        # An empty list too, so that none of an earlier audit stays.
        lists = {SUSPECT_LABELS: result.label_check.to_csv()} if result.label_check else {}
        destination.write(audit_report(result, examples), result.to_json(), lists)
    return shown_in_notebooks(result, partial(audit_report, result, examples))


def _extractor(
    images: Inputs, backbone: str, words: str, needs_words: bool, device: torch.device
) -> ViewExtractor | None:
    is_off = backbone.lower() == "none"
    if needs_words and (is_off or words == "none"):
        raise UnconfoundError(
            "A concept is looked for with words. Leave out --backbone none and --words none."
        )
    is_default = backbone == words == "auto" and not needs_words
    if is_off or not isinstance(images, Images) or (is_default and not are_photos(images)):
        return None
    try:
        return open_views(backbone, words, needs_words, images, device)
    except UnconfoundError as error:
        raise UnconfoundError(f"{error} With --backbone none, only pixels are audited.") from error


def _source(given: Any, placeholder: str) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else placeholder
