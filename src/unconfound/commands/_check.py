"""`unconfound check`"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from unconfound.backbones import hub
from unconfound.backbones.extraction import Precision
from unconfound.backbones.pretrained import load_backbone, wrap_module
from unconfound.backbones.views.lens import OBJECT_BACKBONE, WORD_BACKBONE, open_lens
from unconfound.backbones.views.text import TOKENIZER
from unconfound.commands.models import (
    AnyModel,
    Classes,
    PathLike,
    open_predictor,
    refuse_unknown_labels,
    refuse_unused,
)
from unconfound.console import note
from unconfound.data.checking import readable, without_bad
from unconfound.data.examples import Examples
from unconfound.data.hints import Hints
from unconfound.data.images import Images, decoded_with
from unconfound.data.reading import read_labelled, read_unlabelled
from unconfound.data.splits import encode, evaluation_part, split_part
from unconfound.errors import UnconfoundError
from unconfound.inspection.check.phrases import PhraseCounts, named_changes, own_lens
from unconfound.inspection.check.readings import Embedder, backbone_embedder, own_embedder
from unconfound.inspection.check.reference import Reference
from unconfound.inspection.check.result import Check
from unconfound.inspection.check.running import check_inputs
from unconfound.inspection.gallery import read_gallery
from unconfound.inspection.reliance import Donors, gallery_donors
from unconfound.model import Model
from unconfound.model.predictor import Predictor
from unconfound.pipeline.backbone import DEFAULT_BACKBONE, are_photos
from unconfound.report.check import check_report
from unconfound.report.destination import Destination
from unconfound.report.notebook import shown_in_notebooks
from unconfound.settings import keywords_of
from unconfound.training.devices import choose_device

MOST_TO_LABEL = 1000
_OWN_MODULE_SIZE = (224, 224)
_NO_WORDS = (
    "Changes of place and style, in words. That takes a model that auto fitted with words, or "
    "photos as --reference once audit has downloaded SigLIP."
)


@keywords_of(Hints)
def check(
    model: AnyModel,
    paths: Any,
    *,
    reference: Any = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    to_label: int = 24,
    reliance: bool = True,
    classes: Classes | None = None,
    preprocess: Mapping[str, Any] | None = None,
    skip_bad: bool = False,
    device: str = "auto",
    backbone: str | nn.Module | None = None,
    **reading: Any,
) -> Check:
    """Judge a model on new images without their labels.

    `reference` is labelled data, in place of the summary that a model carries. With someone
    else's model, `backbone` gives the features by which images are compared, or is "none".
    """
    if not isinstance(to_label, int | np.integer) or not 1 <= to_label <= MOST_TO_LABEL:
        raise UnconfoundError(f"--to-label must be from 1 to {MOST_TO_LABEL:,}, not {to_label!r}.")
    hints = Hints(**reading)
    if reference is None and hints.arguments():
        raise UnconfoundError(f"{hints.flags()[0]} says how to read --reference. Give that too.")
    destination = None if out is None else Destination.checked(out, "check", overwrite)
    refuse_unused([model], classes, preprocess)
    loaded = open_predictor(model, device, backbone, classes, preprocess)
    labelled = None if reference is None else _read_reference(reference, hints, loaded, skip_bad)
    inputs = readable(decoded_with(read_unlabelled(paths), loaded.decoding), skip_bad)

    embed, lacking = own_embedder(loaded), list[str]()
    if labelled is None:
        known = _carried_reference(loaded)
    else:
        embed = embed or _stand_in_embedder(backbone, device, lacking)
        known = _summarise(loaded, embed, labelled)
    result = check_inputs(
        loaded, inputs, known, embed, to_label, reliance, _donors(loaded, labelled)
    )
    result = replace(result, not_given=[*lacking, *result.not_given])
    if known is not None:
        result = _with_named_changes(result, loaded, known, labelled, backbone, device)
    if labelled is not None:
        result = replace(result, known_as="reference")
    elif known is None:
        result = replace(result, known_counts=_recorded_counts(loaded))

    if destination is not None:
        listing = destination.folder.free_name("to-label.csv")  # People type labels into it.
        destination.write(check_report(result), result.to_json(), {listing: result.to_csv()})
        note(f"Fill in the labels in {listing}, and give it to fit with --target-labels.")
    return shown_in_notebooks(result, partial(check_report, result))


def _with_named_changes(
    found: Check,
    model: Predictor,
    known: Reference,
    labelled: Examples | None,
    backbone: str | nn.Module | None,
    device: str,
) -> Check:
    images, counts, lens = found.inputs, known.phrases, own_lens(model)
    if not isinstance(images, Images):
        return found
    precision: Precision = "float32"  # in which a model's own lens has just seen the images
    # Words are not worth a download of 815 MB here.
    if (
        lens is None
        and labelled is not None
        and backbone != "none"
        and isinstance(theirs := _training_part(labelled).inputs, Images)
        and are_photos(theirs)
        and hub.is_cached(OBJECT_BACKBONE)
        and hub.is_cached(WORD_BACKBONE, [TOKENIZER])
        and (lens := open_lens("auto", "auto", True, theirs, choose_device(device)))
    ):
        precision = lens.extractor.choose_precision(theirs)
        counts = PhraseCounts.of(lens, theirs, precision)
    if lens is None or counts is None:
        return replace(found, not_given=[*found.not_given, _NO_WORDS])
    return replace(found, named_changes=named_changes(counts, lens, images, precision))


def _training_part(labelled: Examples) -> Examples:
    return (labelled.splits is not None and split_part(labelled, "train")) or labelled


def _read_reference(data: Any, hints: Hints, model: Predictor, skip_bad: bool) -> Examples:
    examples = read_labelled(*(data if isinstance(data, tuple) else [data]), hints=hints)
    refuse_unknown_labels(examples, model)
    examples = replace(examples, inputs=decoded_with(examples.inputs, model.decoding))
    return without_bad(examples, skip_bad)


def _carried_reference(model: Predictor) -> Reference | None:
    if isinstance(model, Model) and model.reference:
        return Reference.from_arrays(model.reference, len(model.classes))
    return None


def _donors(model: Predictor, labelled: Examples | None) -> Donors | None:
    if labelled is not None and isinstance(labelled.inputs, Images):
        return labelled.inputs, encode(labelled.labels, model.classes)
    return gallery_donors(read_gallery(model, like={})) if isinstance(model, Model) else None


def _recorded_counts(model: Predictor) -> np.ndarray | None:
    counts = model.record.data.class_counts if isinstance(model, Model) else None
    return np.array(counts) if counts and len(counts) == len(model.classes) else None


def _summarise(model: Predictor, embed: Embedder | None, labelled: Examples) -> Reference:
    held_out = evaluation_part(labelled)
    training = labelled if held_out is labelled else split_part(labelled, "train") or held_out
    if training is held_out:
        note("Taking it that the model was not trained on the reference images.")
    return Reference.of(model, embed, training, held_out)


def _stand_in_embedder(
    backbone: str | nn.Module | None, device: str, lacking: list[str]
) -> Embedder | None:
    if backbone == "none":
        lacking.append("The unfamiliar images. Finding them takes a --backbone.")
        return None
    try:
        if isinstance(backbone, nn.Module):
            network = wrap_module(backbone, _OWN_MODULE_SIZE)
        else:
            network = load_backbone(backbone or DEFAULT_BACKBONE)
    except UnconfoundError as error:
        if backbone is not None:
            raise
        lacking.append(f"The unfamiliar images. {error}")  # Offline, the rest is still of use.
        return None
    return backbone_embedder(network, choose_device(device))
