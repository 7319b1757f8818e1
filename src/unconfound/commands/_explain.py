"""`unconfound explain`"""

import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import nn

from unconfound.commands.models import PathLike, open_model, read_for
from unconfound.console import printable
from unconfound.data.checking import BadFile, find_bad
from unconfound.data.hints import Hints
from unconfound.data.images import Images
from unconfound.data.reading import read_unlabelled
from unconfound.data.splits import split_part
from unconfound.errors import UnconfoundError
from unconfound.inspection.explanation import Explanation, explain_images
from unconfound.outputs import OutputFolder
from unconfound.report.explanation import (
    COUNTERFACTUALS,
    explanation_figures,
    explanation_page,
    explanation_pictures,
    picture_names,
    reliance_sentence,
)
from unconfound.settings import keywords_of

MAX_IMAGES = 100
PAGE = "index.html"
FIGURES = "explanation.json"
_MOST_COPIES = 1000


@dataclass(frozen=True)
class Explained:
    folder: Path
    unreadable: list[BadFile]
    explanation: Explanation | None = None  # None if no image could be read
    pictures: list[Path] = field(default_factory=list)

    def text(self) -> str:
        if self.explanation is None:
            return "No image could be read, so nothing was written."
        sure = "" if self.explanation.task.name == "number" else " ({confidence:.0%})"
        lines = [
            ("{path}: {label}" + sure).format(**image)
            for image in explanation_figures(self.explanation)["images"]
        ]
        lines += [reliance_sentence(self.explanation), f"Open {self.folder / PAGE} to see why."]
        return "\n".join(map(printable, lines))


@keywords_of(Hints)
def explain(
    model: PathLike,
    paths: Any,
    out: PathLike,
    *,
    overwrite: bool = False,
    reference: Any = None,
    copies: int | None = None,
    device: str = "auto",
    backbone: str | nn.Module | None = None,
    **reading: Any,
) -> Explained:
    """Write a page, pictures and figures in `out`. Unreadable files are set aside, not fatal.

    `reference` is the training data, in which the nearest images are looked for.
    `copies` is how many changed copies of the images are tried for each cue, in all.
    """
    if copies is not None and not (isinstance(copies, int) and 1 <= copies <= _MOST_COPIES):
        raise UnconfoundError(f"--copies must be from 1 to {_MOST_COPIES:,}, not {copies!r}.")
    images = read_unlabelled(paths)
    if not isinstance(images, Images):
        raise UnconfoundError("explain reads images, not embeddings. Give it files or pixels.")
    if len(images) > MAX_IMAGES:
        raise UnconfoundError(
            f"explain takes at most {MAX_IMAGES} images, and these are {len(images):,}. "
            "Name fewer, or use evaluate to judge the model on a whole data set."
        )
    loaded = open_model(model, device, backbone)
    images = images.decoded_with(loaded.decoding)
    unreadable = find_bad(images)
    images = images.subset(np.setdiff1d(range(len(images)), [bad.index for bad in unreadable]))
    named = (picture_names(row, images.name(row)) for row in range(len(images)))
    pictures = [name for names in named for name in names.values()]
    folder = OutputFolder.checked(out, [PAGE, FIGURES, COUNTERFACTUALS, *pictures], overwrite)
    if not len(images):
        return Explained(folder.path, unreadable)
    training = None
    if reference is not None:
        given = read_for(loaded, reference, Hints(**reading), skip_bad=True)
        if not isinstance(given.inputs, Images):
            raise UnconfoundError("--reference must be images, not embeddings.")
        training = split_part(given, "train") or given
    explanation = explain_images(loaded, images, copies, training)
    return Explained(folder.path, unreadable, explanation, _write(explanation, folder))


def _write(found: Explanation, folder: OutputFolder) -> list[Path]:
    """Replace any earlier explanation in the folder, and return the new pictures."""
    pictures = {name: _png(picture) for name, picture in explanation_pictures(found)}
    figures = json.dumps(explanation_figures(found), indent=1) + "\n"
    folder.write({**pictures, FIGURES: figures, PAGE: explanation_page(found)})
    for pattern in ("*-heat.png", "*-neighbours.png", COUNTERFACTUALS):
        folder.delete_unedited(pattern, keep=pictures)
    return [folder.path / name for name in pictures]


def _png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "png", compress_level=1)  # Photos gain little from more.
    return file.getvalue()
