"""`unconfound explain`"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from unconfound.commands.models import PathLike, open_model
from unconfound.console import printable
from unconfound.data.checking import BadFile, find_bad
from unconfound.data.images import Images
from unconfound.data.reading import read_unlabelled
from unconfound.errors import UnconfoundError
from unconfound.inspection.explanation import Explanation, explain_images
from unconfound.report.explanation import explanation_figures, reliance_sentence
from unconfound.report.explanation_folder import PAGE, check_folder, write_explanation

MAX_IMAGES = 100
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
        lines = [
            f"{image['path']}: {image['label']} ({image['confidence']:.0%})"
            for image in explanation_figures(self.explanation)["images"]
        ]
        lines += [reliance_sentence(self.explanation), f"Open {self.folder / PAGE} to see why."]
        return "\n".join(map(printable, lines))


def explain(
    model: PathLike,
    paths: Any,
    out: PathLike,
    *,
    copies: int | None = None,
    device: str = "auto",
    backbone: str | nn.Module | None = None,
) -> Explained:
    """Write a page, pictures and figures in `out`. Unreadable files are set aside, not fatal.

    `copies` is how many changed copies of the images are tried for each cue, in all.
    """
    if copies is not None and not (isinstance(copies, int) and 1 <= copies <= _MOST_COPIES):
        raise UnconfoundError(f"--copies must be from 1 to {_MOST_COPIES:,}, not {copies!r}.")
    folder = Path(out).expanduser()
    check_folder(folder)
    images = read_unlabelled(paths)
    if not isinstance(images, Images):
        raise UnconfoundError("explain reads images, not embeddings. Give it files or pixels.")
    if len(images) > MAX_IMAGES:
        raise UnconfoundError(
            f"explain takes at most {MAX_IMAGES} images, and these are {len(images):,}. "
            "Name fewer, or use evaluate to judge the model on a whole data set."
        )
    loaded = open_model(model, device, backbone)
    loaded.frontend.is_brief = True
    images = images.decoded_with(loaded.decoding)
    unreadable = find_bad(images)
    images = images.subset(np.setdiff1d(range(len(images)), [bad.index for bad in unreadable]))
    if not len(images):
        return Explained(folder, unreadable)
    explanation = explain_images(loaded, images, copies)
    return Explained(folder, unreadable, explanation, write_explanation(explanation, folder))
