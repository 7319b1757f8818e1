"""`unconfound check`"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from unconfound.backbones import hub
from unconfound.backbones.extraction import Extractor
from unconfound.backbones.pretrained import load_backbone, wrap_module
from unconfound.backbones.towers import WholeImage
from unconfound.backbones.views.extractor import OBJECT_BACKBONE, WORD_BACKBONE, open_views
from unconfound.backbones.views.text import TOKENIZER
from unconfound.commands.models import (
    AnyModel,
    Classes,
    PathLike,
    open_predictor,
    read_for,
    refuse_unused,
)
from unconfound.console import note
from unconfound.data.checking import readable
from unconfound.data.examples import Examples
from unconfound.data.hints import Hints
from unconfound.data.images import Images, Inputs, decoded_with
from unconfound.data.reading import read_unlabelled
from unconfound.data.splits import evaluation_part, split_part
from unconfound.errors import UnconfoundError
from unconfound.inspection.check.changes import PhraseCounts, own_views
from unconfound.inspection.check.reference import Embedder, Reference, own_embedder
from unconfound.inspection.check.result import Check
from unconfound.inspection.check.run import check_inputs, with_labels
from unconfound.inspection.gallery import Gallery
from unconfound.inspection.reliance import LabelledImages
from unconfound.model import Model
from unconfound.model.predictor import Predictor
from unconfound.pipeline.backbone import DEFAULT_BACKBONE, are_photos
from unconfound.report.check import check_report
from unconfound.report.destination import Destination
from unconfound.report.notebook import shown_in_notebooks
from unconfound.settings import keywords_of
from unconfound.training.devices import choose_device

MOST_TO_LABEL = 1000
_IMAGES_AT_ONCE = 8192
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
    labels: Any = None,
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
    """Judge a model on new images without their labels, or with `labels` for a random sample.

    `reference` is labelled data, in place of the summary that a model carries. With someone
    else's model, `backbone` gives the features by which images are compared, or is "none".
    """
    if not isinstance(to_label, int | np.integer) or not 1 <= to_label <= MOST_TO_LABEL:
        raise UnconfoundError(f"--to-label must be from 1 to {MOST_TO_LABEL:,}, not {to_label!r}.")
    hints = Hints(**reading)
    if reference is None and labels is None and hints.arguments():
        raise UnconfoundError(
            f"{hints.flags()[0]} says how to read --reference or --labels. Give one of those too."
        )
    destination = None if out is None else Destination.checked(out, "check", overwrite)
    refuse_unused([model], classes, preprocess)
    loaded = open_predictor(model, device, backbone, classes, preprocess)
    given = None if reference is None else read_for(loaded, reference, hints, skip_bad)
    sample = None if labels is None else read_for(loaded, labels, hints, skip_bad, partly=True)
    inputs = readable(decoded_with(read_unlabelled(paths), loaded.decoding), skip_bad)

    embed, lacking, training = own_embedder(loaded), list[str](), None
    if given is None:
        known = Reference.kept_in(loaded)
    else:
        embed = embed or _stand_in_embedder(backbone, device, lacking)
        training, held_out = _parts(loaded, given)
        plain = loaded.unadapted if isinstance(loaded, Model) else loaded
        known = Reference.of(plain, own_embedder(plain) or embed, training, held_out)
    result = check_inputs(loaded, inputs, known, embed, to_label, reliance, _donors(loaded, given))
    known_as = "reference" if given else "training"
    result = replace(result, known_as=known_as, not_given=[*lacking, *result.not_given])
    if known is not None:
        photos = training.inputs if training and backbone != "none" else None
        result = _with_named_changes(result, loaded, known.phrases, photos, device)
    if sample is not None:
        result = with_labels(result, loaded, sample)

    if destination is not None:
        # People type labels into these, so an edited one stays, and the new one takes another name.
        chosen, drawn = map(destination.folder.free_name, ("to-label.csv", "random-sample.csv"))
        lists = {chosen: result.to_csv(), drawn: result.to_csv(result.random_sample)}
        destination.write(check_report(result), result.to_json(), lists)
        note(f"To test the model, label {drawn} and give it to check --labels.")
        note(f"To improve it, label {chosen} and give it to adapt --labels.")
    return shown_in_notebooks(result, partial(check_report, result))


def _parts(model: Predictor, given: Examples) -> tuple[Examples, Examples]:
    """The images that say what is familiar, and the unseen ones that give the accuracy."""
    held_out = evaluation_part(given)
    training = given if held_out is given else split_part(given, "train") or held_out
    if (is_seen := model.seen.contains(held_out.inputs)).any():
        note(f"The model learnt from {is_seen.sum():,} reference images, so they do not test it.")
        held_out = held_out.subset(np.flatnonzero(~is_seen))
    elif training is held_out and not model.seen:
        note("Taking it that the model was not trained on the reference images.")
    return training, held_out


def _donors(model: Predictor, given: Examples | None) -> LabelledImages | None:
    task = model.task
    if given is not None and isinstance(given.inputs, Images):
        return given.inputs, task.strata(task.encode(given.labels))
    gallery = Gallery.kept_in(model, like={}) if isinstance(model, Model) else None
    return gallery.donors(task) if gallery else None


def _with_named_changes(
    found: Check, model: Predictor, counts: PhraseCounts | None, known: Inputs | None, device: str
) -> Check:
    if not isinstance(found.inputs, Images):
        return found
    views = own_views(model)
    # Words are not worth a download of 815 MB here.
    if (
        views is None
        and isinstance(known, Images)
        and are_photos(known)
        and hub.is_cached(OBJECT_BACKBONE)
        and hub.is_cached(WORD_BACKBONE, [TOKENIZER])
    ):
        views = open_views("auto", "auto", True, known, choose_device(device))
        counts = PhraseCounts.of(views, known)
    if views is None or counts is None:
        return replace(found, not_given=[*found.not_given, _NO_WORDS])
    return replace(found, named_changes=counts.changes(views, found.inputs))


def _stand_in_embedder(
    backbone: str | nn.Module | None, device: str, lacking: list[str]
) -> Embedder | None:
    """For a model that shows only its answers, a frozen backbone's features stand in."""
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
    extract = Extractor([WholeImage(network)], choose_device(device))

    def embed(images: Inputs) -> Iterator[np.ndarray]:
        assert isinstance(images, Images)
        for start in range(0, len(images), _IMAGES_AT_ONCE):
            rows = range(start, min(start + _IMAGES_AT_ONCE, len(images)))
            features = torch.from_numpy(extract(images.subset(rows)).features)
            yield nn.functional.normalize(features).numpy()

    return embed
