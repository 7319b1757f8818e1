"""The graphs that `predict` runs, in the cache: a head for each model, and the towers they share.

They are never looked for in the model's folder. That may be read-only, or come from a stranger,
and a graph could give other answers than the model's tensors do, or read other files.
"""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from unconfound.backbones.cache import has_room, recall, remember
from unconfound.backbones.sessions import NotConvertible, open_session
from unconfound.console import note, warn
from unconfound.export.runtime import GraphRunner
from unconfound.files import cache_folder
from unconfound.model.folder import checksum, read_folder

if TYPE_CHECKING:
    from unconfound.model import Model

_VERSION = 2  # Raise it whenever a model's graphs would give other outputs.


class KeptGraphs:
    """Found by the content of the model's files, so a copy finds them and a changed model does not.

    Opening them imports no torch.
    """

    def __init__(self, folder: Path, backbone: str | None = None) -> None:
        self._folder, self._backbone = folder, backbone
        description, self._weights = read_folder(folder)
        self._key = repr((_VERSION, checksum(description), checksum(self._weights), backbone))
        # What the towers are, whether a GPU is faster, and why there can be no graph, if so.
        self.plan: dict[str, Any] = json.loads(recall(f"plan {self._key}") or "{}")

    def open(self) -> GraphRunner | None:
        """None unless all of them are there."""
        if "towers" not in self.plan or (head := recall(f"head {self._key}")) is None:
            return None
        sessions = []
        fixed: dict[str, np.ndarray] = {}
        for tower in self.plan["towers"]:
            # From its file, since each copy of a backbone's bytes slows the start.
            load = partial(open_session, weights=self._stored(tower["stored_as"]))
            if (session := recall(tower["key"], load)) is None:
                return None
            sessions.append(session)
            fixed |= {name: np.array(row, np.float32) for name, row in tower["defaults"].items()}
        return GraphRunner(open_session(head), str(self._folder), sessions, fixed)

    def keep_head(self, model: "Model") -> None:
        """This takes a moment while the model is in memory, and saves loading PyTorch later."""
        if _may_be_kept(model) and has_room(len(self._weights)):
            with suppress(NotConvertible):  # `make` will say why.
                self._keep_head(model)

    def make(self, model: "Model") -> None:
        """`model` was loaded from the folder, on the CPU. If this fails, it costs only time."""
        from unconfound.export.head import towers_of

        # A fit may have replaced it meanwhile, so that `model` is the new one.
        if not _may_be_kept(model) or KeptGraphs(self._folder, self._backbone)._key != self._key:
            return
        precision = model.frontend.preprocessing.precision
        missing = [t for t in towers_of(model) if not recall(t.graph_key(precision), bool)]
        size = sum(weights.nbytes for tower in missing for weights in tower.load().parameters())
        if not has_room(len(self._weights) + size):
            warn(
                f"Cannot write the cache in {cache_folder()}, so every prediction has to load "
                "PyTorch. Set UNCONFOUND_CACHE to a folder with room."
            )
            return
        try:
            if not (self.plan and recall(f"head {self._key}")):
                self._keep_head(model)
            for tower in missing:
                tower.graph(precision)
        except NotConvertible as error:
            note(f"Predicting with PyTorch, as {error}.")
            self._keep_plan({"failure": str(error)})

    def _keep_head(self, model: "Model") -> None:
        from unconfound.backbones.graphs import to_bytes
        from unconfound.export.head import head_graph, towers_of
        from unconfound.training.devices import choose_device

        precision = model.frontend.preprocessing.precision
        towers = [
            {
                "key": tower.graph_key(precision),
                "stored_as": tower.stored_as,
                "defaults": {name: row.tolist() for name, row in tower.defaults.items()},
            }
            for tower in towers_of(model)
        ]
        remember(f"head {self._key}", to_bytes(head_graph(model, model.familiarity is not None)))
        gains = precision == "float32" and choose_device().type != "cpu"
        self._keep_plan({"towers": towers, "gains_by_a_gpu": gains})

    def _keep_plan(self, plan: dict[str, Any]) -> None:
        self.plan = plan
        remember(f"plan {self._key}", json.dumps(plan).encode())

    def _stored(self, prefix: str | None) -> dict[str, np.ndarray]:
        """A tower's weights that lie in the model's own file."""
        if prefix is None:
            return {}
        tensors = safetensors.numpy.load(self._weights).items()
        return {f"backbone.{n.removeprefix(prefix)}": t for n, t in tensors if n.startswith(prefix)}


def _may_be_kept(model: "Model") -> bool:
    """The code of a plug-in or of a user's own backbone can change while the files do not."""
    spec = model.frontend.preprocessing
    is_built_in = type(model.method).__module__.startswith("unconfound.")
    return is_built_in and spec.kind != "embeddings" and not spec.has_custom_backbone
