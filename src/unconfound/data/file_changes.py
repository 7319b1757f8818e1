"""Stopping a fit when an image file that it still needs has changed or vanished."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from unconfound.data.decoding import Traits
from unconfound.data.images import Images, Inputs, Size
from unconfound.data.sources import FileImages, JoinedImages, file_hash
from unconfound.errors import UnconfoundError


class Watch:
    """Remembers files as they are now, so that a fit never mixes two states of its data."""

    def __init__(self) -> None:
        self._known: dict[Path, tuple[tuple[int, ...], str]] = {}

    def over(self, inputs: Inputs) -> Inputs:
        """The same inputs. From now on, reading a file that is no longer the same is an error."""
        return self._over(inputs) if isinstance(inputs, Images) else inputs

    def _over(self, images: Images) -> Images:
        if isinstance(images, JoinedImages):
            joined = images.subset(range(len(images)))
            joined.parts = [self._over(part) for part in images.parts]
            return joined
        if not isinstance(images, FileImages):
            return images
        self._known |= {path: (_stamp(path), file_hash(path)) for path in images.paths}
        return WatchedFiles(images, self)

    @contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        """Look at the file after the block, so that a change during the reading shows too."""
        try:
            yield
        finally:
            stamp, content = self._known[path]
            if (now := _stamp(path)) != stamp:
                if not now or file_hash(path) != content:
                    raise UnconfoundError(
                        f"The image {path} {'changed' if now else 'vanished'} during the fit. Put "
                        "it back and go on with --resume, or fit again on the data as it is now."
                    )
                self._known[path] = now, content


class WatchedFiles(FileImages):
    def __init__(self, files: FileImages, watch: Watch) -> None:
        super().__init__(files.paths, files.decoding)
        self._watch = watch

    def digest(self, index: int) -> str:
        with self._watch.reading(self.paths[index]):
            return super().digest(index)

    def traits(self, index: int) -> Traits:
        with self._watch.reading(self.paths[index]):
            return super().traits(index)

    def _decode(self, path: Path, size: Size) -> np.ndarray:
        with self._watch.reading(path):
            return super()._decode(path, size)


def _stamp(path: Path) -> tuple[int, ...]:
    """Empty for a missing file. The last time moves even when an editor puts the date back."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
