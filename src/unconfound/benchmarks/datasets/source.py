"""Where a data set lies: at `--data`, inside it, or in the cache after a download."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from unconfound.errors import UnconfoundError


@dataclass(frozen=True)
class Source:
    title: str
    places: tuple[str, ...]  # its usual paths below a parent folder
    is_at: Callable[[Path], bool]
    advice: str  # where to get it, and how to lay it out
    download: Callable[[], Path] | None = None  # gives the data set or its parent

    def locate(self, data: Path | None) -> Path:
        if data is None:
            data = self._downloaded()
        for place in (data, *(data / name for name in self.places)):
            if os.access(place, os.R_OK) and self.is_at(place):
                return place
        raise UnconfoundError(f"There is no {self.title} at {data}. {self.advice}")

    def _downloaded(self) -> Path:
        if self.download is None:
            raise UnconfoundError(f"Say where {self.title} lies with --data. {self.advice}")
        try:
            return self.download()
        except UnconfoundError as error:
            raise UnconfoundError(f"{error} {self.advice} Then give it with --data.") from error


def holds(*names: str) -> Callable[[Path], bool]:
    return lambda folder: all((folder / name).exists() for name in names)
