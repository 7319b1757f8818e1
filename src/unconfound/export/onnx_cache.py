"""The graph that `predict` runs: made once for each model, and kept in the cache.

It is never looked for in the model's folder. That may be read-only, or come from a stranger, and a
graph could give other answers than the model's tensors do, or read other files.
"""

import dataclasses
import json
import mmap
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import onnxruntime

from unconfound._version import __version__
from unconfound.console import note, warn
from unconfound.errors import UnconfoundError
from unconfound.export.runtime import GraphRunner, open_file
from unconfound.files import cache_file, cache_folder, check_writable, write_atomically
from unconfound.model.folder import checksum, read_folder
from unconfound.model.ood import Familiarity

if TYPE_CHECKING:
    from unconfound.model import Model

_VERSION = 1  # Raise it whenever a model's graph would give other outputs.
_RECEIPT = "graph.json"


@dataclass(frozen=True)
class Receipt:
    """Written after the graph, to say whose it is and what its bytes must be."""

    key: str
    folder: str
    backbone: str | None
    crc: int | None  # None if the model could not be converted
    has_gpu: bool  # Only PyTorch can tell, so it is asked while it is loaded.

    @classmethod
    def read(cls, path: Path) -> "Receipt | None":
        try:
            return cls(**json.loads(path.read_bytes()))
        except (OSError, TypeError, ValueError):
            return None


class KeptGraph:
    """Found by the content of the model's files, so a changed model never meets an old graph.

    A graph holds the backbone's weights, which were checked against the model when it was made.
    """

    def __init__(self, folder: Path, backbone: str | None) -> None:
        self._folder, self._backbone = folder, backbone
        description, self._weights = read_folder(folder)
        versions = _VERSION, __version__, onnxruntime.__version__
        self._key = repr((checksum(description), checksum(self._weights), backbone, versions))
        self._path = cache_file(self._key, "graph.onnx")
        receipt = Receipt.read(cache_file(self._key, _RECEIPT))
        self.receipt = receipt if receipt and receipt.key == self._key else None

    @property
    def has_failed(self) -> bool:
        return self.receipt is not None and self.receipt.crc is None

    def open(self) -> GraphRunner | None:
        """None unless a sound graph is there."""
        if self.receipt is not None:
            with suppress(OSError, ValueError):
                if _crc(self._path) == self.receipt.crc:
                    return GraphRunner(open_file(self._path), str(self._folder))
        return None

    def familiarity(self) -> Familiarity | None:
        import safetensors.numpy

        tensors = safetensors.numpy.load(self._weights)
        prefix = "reference/"
        return Familiarity.from_arrays(
            {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}
        )

    def make(self, model: "Model") -> None:
        """`model` was loaded from the folder, on the CPU. If this fails, it costs only time."""
        from unconfound.export.graph import NotExportable, export_graph
        from unconfound.training.devices import choose_device

        if _key_of(self._folder, self._backbone) != self._key:
            return  # A fit replaced it meanwhile, so `model` may be the new one.
        try:
            check_writable(self._path.parent)
        except UnconfoundError:
            _warn_of_cache()
            return
        note("Converting the model to ONNX. This is done once, so later predictions start quickly.")
        try:
            content = export_graph(model, with_familiarity=True).content
        except NotExportable as error:
            note(f"Predicting with PyTorch instead, as {error.cause}.")
            content = None
        try:
            self._keep(content, has_gpu=choose_device().type != "cpu")
        except UnconfoundError:
            _warn_of_cache()

    def _keep(self, content: bytes | None, has_gpu: bool) -> None:
        _forget_graphs_of_lost_models()
        if content is not None:
            write_atomically(self._path, content)
        crc = None if content is None else zlib.crc32(content)
        self.receipt = Receipt(
            self._key, str(self._folder.absolute()), self._backbone, crc, has_gpu
        )
        text = json.dumps(dataclasses.asdict(self.receipt))
        write_atomically(cache_file(self._key, _RECEIPT), text)


def _warn_of_cache() -> None:
    warn(
        f"Cannot write the cache in {cache_folder()}, so every prediction has to load PyTorch. "
        "Set UNCONFOUND_CACHE to a folder with room."
    )


def _key_of(folder: Path, backbone: str | None) -> str | None:
    try:
        return KeptGraph(folder, backbone)._key
    except (UnconfoundError, OSError):
        return None


def _forget_graphs_of_lost_models() -> None:
    """A graph is as large as its backbones, so one goes when its model is deleted or replaced."""
    for path in cache_file("", _RECEIPT).parent.glob(f"unconfound-*.{_RECEIPT}"):
        receipt = Receipt.read(path)
        if not receipt or _key_of(Path(str(receipt.folder)), receipt.backbone) != receipt.key:
            with suppress(OSError):
                path.with_suffix(".onnx").unlink(missing_ok=True)
                path.unlink()


def _crc(path: Path) -> int:
    """It finds damage, several times as fast as SHA-256 would."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return zlib.crc32(content)
