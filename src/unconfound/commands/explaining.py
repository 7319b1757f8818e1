"""`unconfound explain`"""

from typing import Any

from unconfound.commands.opening import PathLike, open_model
from unconfound.data.reading import read_unlabelled
from unconfound.inspection.explanation import Explanation, explain_images


def explain(
    model: PathLike, paths: Any, out: PathLike, *, device: str = "auto", backbone: str | None = None
) -> Explanation:
    return explain_images(open_model(model, device, backbone), read_unlabelled(paths))
