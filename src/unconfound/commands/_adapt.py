"""`unconfound adapt`"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from unconfound.commands._clean import forget_single_images
from unconfound.commands._fit import save
from unconfound.commands.models import PathLike, is_onnx, open_model, read_for
from unconfound.data.checking import readable, without_bad
from unconfound.data.examples import Examples
from unconfound.data.hints import Hints
from unconfound.data.images import Inputs, decoded_with
from unconfound.data.reading import read_unlabelled
from unconfound.data.splits import split_part
from unconfound.errors import UnconfoundError
from unconfound.model import Model
from unconfound.model.folder import check_destination
from unconfound.pipeline.adaptation import FEWEST_IMAGES, adapted, check_labels
from unconfound.pipeline.inputs import read_target_labels
from unconfound.settings import keywords_of


@keywords_of(Hints)
def adapt(
    model: PathLike,
    paths: Any,
    out: PathLike,
    *,
    labels: Any = None,
    reference: Any = None,
    overwrite: bool = False,
    skip_bad: bool = False,
    device: str = "auto",
    backbone: str | nn.Module | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Adapt a model to the site of these images, save it to `out`, and return its record.

    `labels` are a few labelled images of that site. `reference` is labelled data of the training
    site, for a model of an earlier release, which keeps no statistics of its classes.
    """
    folder = Path(out).expanduser()
    if is_onnx(Path(model)):
        raise UnconfoundError("An exported file cannot be adapted. Adapt its folder, then export.")
    check_destination(folder, overwrite)
    loaded = open_model(model, device, backbone)
    if loaded.statistics is None and reference is None:
        raise UnconfoundError(
            f"The model in {model} keeps no statistics of its classes, which adapt needs. Give "
            "labelled images of its training site with --reference, or fit it again."
        )
    hints = replace(Hints(**reading), task=loaded.task.name)
    labelled = None
    if labels is not None:
        labelled = _ready(read_target_labels(labels, hints), loaded, skip_bad)
        check_labels(loaded, labelled)
    images: Inputs = readable(decoded_with(read_unlabelled(paths), loaded.decoding), skip_bad)
    if labelled is None and len(images) < FEWEST_IMAGES:
        raise UnconfoundError(
            f"Adapting needs at least {FEWEST_IMAGES} images of the new site, and there are "
            f"{len(images)}. Add more, or label some and give them with --labels."
        )
    if reference is not None:
        known = read_for(loaded, reference, hints, skip_bad)
        loaded.fit_statistics(split_part(known, "train") or known)
    forget_single_images(loaded)  # The adapted model is for another site.
    result = adapted(loaded, images, labelled)
    save(result, None, folder, overwrite)
    return result.record.to_json()


def _ready(examples: Examples, model: Model, skip_bad: bool) -> Examples:
    examples = replace(examples, inputs=decoded_with(examples.inputs, model.decoding))
    return without_bad(model.task.aligned(examples), skip_bad)
