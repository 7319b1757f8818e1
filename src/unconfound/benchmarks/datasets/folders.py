"""Finding a public data set at `--data` or in the cache, and reading its folders."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unconfound.data.examples import Examples
from unconfound.data.sources import FileImages
from unconfound.data.walk import survey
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


Labelled = list[tuple[Path, str]]


def class_folders(folder: Path) -> Labelled:
    """Each image under `<class>/`, with the class folder's name."""
    tree = survey(folder).images if folder.is_dir() else {}
    files = [(path, names[0]) for names, paths in tree.items() if names for path in paths]
    if not files:
        raise UnconfoundError(f"There are no class folders of images in {folder}. Check the path.")
    return files


def as_examples(files: Labelled, groups: Sequence[str] | None = None) -> Examples:
    return Examples(
        FileImages([path for path, _ in files]),
        np.array([label for _, label in files]),
        None if groups is None else np.array(groups),
    )


def pooled(domains: Iterable[tuple[str, Labelled]]) -> Examples:
    """Several domains' images, with the domain as their group."""
    rows = [(file, domain) for domain, files in domains for file in files]
    return as_examples([file for file, _ in rows], [domain for _, domain in rows])


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text("utf-8-sig", errors="surrogateescape").splitlines()
    except OSError as error:
        raise UnconfoundError(f"Cannot read {path}: {error.strerror}. Check the file.") from error
