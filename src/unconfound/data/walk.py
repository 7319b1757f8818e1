"""Finding the image files under a folder."""

import os
from collections import deque
from pathlib import Path

from unconfound.console import note, warn
from unconfound.data.formats import IMAGE_SUFFIXES, starts_like_an_image, suffix_of
from unconfound.errors import UnconfoundError

# For each folder that holds images: the names that lead down to it, and its images.
Tree = dict[tuple[str, ...], list[Path]]

_SYSTEM_NAMES = frozenset(
    {"__macosx", "__pycache__", "@eadir", "#recycle", "$recycle.bin", "lost+found"}
    | {"system volume information"}
)
# Annotations are not worth opening, and backups would count an image twice.
_NEVER_IMAGES = frozenset(
    {".txt", ".json", ".xml", ".xmp", ".csv", ".db", ".bak", ".tmp", ".part", ".crdownload"}
)


def walk(root: Path) -> Tree:
    """Follow links, but read each folder once: by its own name if it has one under `root`."""
    tree: Tree = {}
    seen = set(root.resolve().parents)
    waiting: deque[tuple[str, ...]] = deque([()])
    links: deque[tuple[str, ...]] = deque()
    while waiting or links:
        names = (waiting or links).popleft()
        folder = root.joinpath(*names)
        if (real := folder.resolve()) in seen:
            note(f"Skipping {folder}: it links to a folder that is read already.")
            continue
        seen.add(real)
        images = []
        for entry in _visible_entries(folder):
            if _is_folder(entry):
                (links if entry.is_symlink() else waiting).append((*names, entry.name))
            elif _is_image(entry):
                images.append(folder / entry.name)
            elif entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110 (never raises)
                warn(f"Skipping {folder / entry.name}: the link is broken.")
        if images:
            tree[names] = images
    if not tree:
        raise UnconfoundError(
            f"There are no images in {root}. Give a folder of JPEG, PNG, WebP, BMP, TIFF or GIF "
            "files; hidden files and archives are not read."
        )
    return dict(sorted(tree.items()))


def find_images(root: Path) -> list[Path]:
    """Every image under `root`, in the order of the paths."""
    return [path for paths in walk(root).values() for path in paths]


def _visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            visible = [
                entry
                for entry in entries
                if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_NAMES
            ]
    except OSError as error:
        raise UnconfoundError(
            f"Cannot read the folder {folder}: {error.strerror}. Make it readable, or move it away."
        ) from error
    return sorted(visible, key=lambda entry: entry.name)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _is_image(entry: os.DirEntry[str]) -> bool:
    suffix = suffix_of(entry.name)
    if suffix in IMAGE_SUFFIXES:
        return True
    if suffix in _NEVER_IMAGES or suffix.endswith("~"):
        return False
    return starts_like_an_image(Path(entry.path))
