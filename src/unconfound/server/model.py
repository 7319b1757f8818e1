"""The served model: from an uploaded file to its row of predictions."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from unconfound.commands._predict import Cell, answer
from unconfound.commands.engine import open_engine
from unconfound.commands.models import PathLike
from unconfound.data.decoding import (
    Decoding,
    FileInMemory,
    Traits,
    UnreadableImage,
    decode,
    read_traits,
)
from unconfound.data.images import Images, Indices, Size
from unconfound.data.sources import PilImages


class ServedModel:
    """Several threads may share one."""

    def __init__(self, model: PathLike, device: str, backbone: str | None) -> None:
        self.predictor = open_engine(model, 1, device, backbone)
        # A model that cannot read images fails now, and the first request waits no longer.
        blank = PilImages([Image.new("RGB", (32, 32))])
        self.columns = answer(self.predictor, blank, False, True).columns()

    def row(self, file: FileInMemory, probabilities: bool, megapixels: float) -> dict[str, Cell]:
        """`predict`'s columns, or else the path and an error."""
        images = _Uploaded([file], self.predictor.decoding)
        try:
            traits = images.traits(0)
            if traits.height * traits.width > megapixels * 1e6:
                raise UnreadableImage(
                    file.filename,
                    f"{traits.width} x {traits.height} is more than this server's limit of "
                    f"{megapixels:g} megapixels; scale it down",
                )
            columns = answer(self.predictor, images, probabilities, True).columns()
        except UnreadableImage as error:
            return {"path": file.filename, "error": f"Cannot read this file: {error.reason}."}
        return {heading: value for heading, (value,) in columns.items()}


@dataclass(frozen=True)
class _Uploaded(Images):
    may_be_cached = False

    files: list[FileInMemory]
    decoding: Decoding

    def __len__(self) -> int:
        return len(self.files)

    def name(self, index: int) -> str:
        return self.files[index].filename

    def array(self, indices: Indices, size: Size) -> np.ndarray:
        pictures = [decode(self.files[index], size, self.decoding) for index in indices]
        return np.ascontiguousarray(np.stack(pictures).transpose(0, 3, 1, 2))

    def digest(self, index: int) -> str:
        return hashlib.sha256(self.files[index].content + repr(self.decoding).encode()).hexdigest()

    def traits(self, index: int) -> Traits:
        return read_traits(self.files[index], self.decoding)

    def subset(self, indices: Indices) -> "_Uploaded":
        return replace(self, files=[self.files[index] for index in indices])

    def decoded_with(self, decoding: Decoding) -> "_Uploaded":
        return replace(self, decoding=decoding)
