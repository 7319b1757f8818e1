"""Finding the image files under a folder, and accounting for all the others."""

import os
from collections import defaultdict, deque
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from unconfound.console import note, warn
from unconfound.data.decoding.dicom import is_dicom_document
from unconfound.data.formats import has_image_suffix, is_image, suffix_of
from unconfound.data.limits import DEEPEST_FOLDER
from unconfound.data.masks.detect import find_masks
from unconfound.data.names import shortened, some_of
from unconfound.errors import UnconfoundError

# For each folder that holds images: the names that lead down to it, and its images.
Tree = dict[tuple[str, ...], list[Path]]

_SYSTEM_NAMES = frozenset(
    {"__macosx", "__pycache__", "@eadir", "#recycle", "$recycle.bin", "lost+found"}
    | {"system volume information", "thumbs.db", "desktop.ini"}
)
# Annotations are not worth opening, and backups would count an image twice.
_NEVER_IMAGES = frozenset(
    {".txt", ".json", ".jsonl", ".xml", ".xmp", ".csv", ".tsv", ".xlsx", ".md", ".yaml", ".yml"}
    | {".html", ".py", ".ipynb", ".db", ".bak", ".tmp", ".part", ".crdownload"}
)
_KINDS_SHOWN = 12


@dataclass
class Survey:
    """Everything under a folder."""

    images: Tree = field(default_factory=dict)
    others: list[Path] = field(default_factory=list)
    documents: list[Path] = field(default_factory=list)
    masks: list[Path] = field(default_factory=list)
    hidden: list[Path] = field(default_factory=list)
    empty_folders: list[Path] = field(default_factory=list)
    broken_links: list[Path] = field(default_factory=list)
    repeated_folders: list[Path] = field(default_factory=list)

    def say_what_was_left_out(self, used: Collection[Path] = ()) -> None:
        """One line for each kind. It is a warning where the files may have been meant as images."""
        by_suffix = defaultdict(list)
        for path in self.others:
            if path not in used:
                by_suffix[suffix_of(path.name)].append(path)
        kinds = sorted(by_suffix.items(), key=lambda kind: -len(kind[1]))
        for suffix, paths in kinds[:_KINDS_SHOWN]:
            what = f"{suffix} file(s)" if suffix else "file(s) without an extension"
            if suffix in _NEVER_IMAGES:
                note(f"  {_leaving_out(paths, what)}")
            else:
                warn(_leaving_out(paths, f"{what} in no known image format"))
        if rest := [path for _, paths in kinds[_KINDS_SHOWN:] for path in paths]:
            suffixes = some_of([suffix for suffix, _ in kinds[_KINDS_SHOWN:]], 20)
            warn(_leaving_out(rest, f"file(s) of other kinds ({suffixes})"))
        if self.masks:
            offer = "To show where the objects are in training, give their folder to --masks."
            note(f"  {_leaving_out(self.masks, 'mask(s)')} {offer}")
        if self.broken_links:
            warn(_leaving_out(self.broken_links, "file(s) whose link is broken"))
        for paths, what in (
            (self.documents, "DICOM report(s), plan(s) or other file(s) that are no picture"),
            (self.hidden, "hidden or system file(s) or folder(s)"),
            (self.empty_folders, "empty folder(s)"),
            (self.repeated_folders, "link(s) to a folder that is read already"),
        ):
            if paths:
                note(f"  {_leaving_out(paths, what)}")

    @property
    def paths(self) -> list[Path]:
        return [path for paths in self.images.values() for path in paths]


def survey(root: Path, may_be_empty: bool = False) -> Survey:
    found = _walk(root, None)
    if not found.images and not may_be_empty:
        example = f" It holds files such as {found.others[0]}." if found.others else ""
        raise UnconfoundError(
            f"There are no images in {root}.{example} Give a folder of JPEG, PNG, TIFF or other "
            "image files; hidden files and archives are not read."
        )
    return found


def images_near(root: Path, levels: int) -> Tree:
    """A look a few levels down, which opens no file and passes over folders that it cannot read."""
    return _walk(root, levels).images


def find_images(root: Path) -> list[Path]:
    """Every image under `root`, in the order of the paths."""
    found = survey(root)
    found.say_what_was_left_out()
    return found.paths


def _walk(root: Path, levels: int | None) -> Survey:
    """Follow links, but read each folder once: by its own name if it has one under `root`."""
    found = Survey()
    seen = set(root.resolve().parents)
    waiting: deque[tuple[str, ...]] = deque([()])
    links: deque[tuple[str, ...]] = deque()
    while waiting or links:
        names = (waiting or links).popleft()
        folder = root.joinpath(*names)
        if len(names) > DEEPEST_FOLDER:
            raise UnconfoundError(
                f"{root} has folders more than {DEEPEST_FOLDER} levels deep, under "
                f"{shortened(names[0])}. Move the images nearer the top, or give a list of them."
            )
        if (real := folder.resolve()) in seen:
            found.repeated_folders.append(folder)
            continue
        seen.add(real)
        entries = _entries(folder, must_open=levels is None)
        if not entries:
            found.empty_folders.append(folder)
        for entry in entries:
            path = folder / entry.name
            if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_NAMES:
                found.hidden.append(path)
            elif _is_folder(entry):
                if levels is None or len(names) < levels:
                    (links if entry.is_symlink() else waiting).append((*names, entry.name))
            elif levels is None and is_dicom_document(path):
                found.documents.append(path)
            elif has_image_suffix(entry.name) or (levels is None and _is_image_inside(path)):
                found.images.setdefault(names, []).append(path)
            elif entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110 (never raises)
                found.broken_links.append(path)
            else:
                found.others.append(path)
    masks = find_masks(root, found.paths)
    kept = {names: [p for p in paths if p not in masks] for names, paths in found.images.items()}
    found.images = {names: kept[names] for names in sorted(kept) if kept[names]}
    found.masks = sorted(masks)
    return found


def _entries(folder: Path, must_open: bool) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError as error:
        if not must_open:
            return []
        raise UnconfoundError(
            f"Cannot read the folder {folder}: {error.strerror}. Make it readable, or move it away."
        ) from error


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _is_image_inside(path: Path) -> bool:
    suffix = suffix_of(path.name)
    return suffix not in _NEVER_IMAGES and not suffix.endswith("~") and is_image(path)


def _leaving_out(paths: list[Path], what: str) -> str:
    return f"Leaving out {len(paths)} {what}, such as {paths[0]}."
