"""From the paths or ids in a list to the files that they mean."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from unconfound.data.formats import has_image_suffix
from unconfound.data.names import composed, folded, shortened, split_mentioned, split_named, words
from unconfound.data.walk import Tree, images_near
from unconfound.errors import UnconfoundError

_PATHS_TRIED_FOR_BASE = 20
_LEVELS_SEARCHED = 3
_FOLDERS_OF_LISTS = frozenset({"annotations", "labels", "lists", "meta", "metadata", "splits"})
_NOT_PHOTOS = frozenset({"mask", "masks", "segmentation", "segmentations", "thumbnails", "labels"})

Spellings = Callable[[Path], dict[str, list[str]]]


def locate(
    file: Path,
    cells: Sequence[str],
    splits: Sequence[str],
    labels: Sequence[str],
    image_folder: str | None,
    tree: Tree | None,
) -> list[Path]:
    """Each cell's file, which may be missing.

    Paths start from the list's folder. If none does, `tree` or the folders beside the list are
    searched, and a row's split and label decide between files of one name.
    """
    spellings = cache(_spellings)
    # `predict` writes paths as they were typed, which is relative to the working folder.
    bases = [file.parent, Path()] if image_folder is None else [_given_folder(file, image_folder)]
    for base in bases:
        tried = (_spelled_on_disk(base, cell, spellings) for cell in cells[:_PATHS_TRIED_FOR_BASE])
        if any(os.path.lexists(path) and not os.path.isdir(path) for path in tried):  # noqa: PTH112
            return [_spelled_on_disk(base, cell, spellings) for cell in cells]
    base = bases[0]
    if tree is None or image_folder is not None:
        is_aside = image_folder is None and base.resolve().name.lower() in _FOLDERS_OF_LISTS
        tree = images_near(base / ".." if is_aside else base, _LEVELS_SEARCHED)
    index = defaultdict(list)
    for names, images in tree.items():
        for image in images:
            for folder in {"", folded(image.parent.name)}:
                index[folder, _key(image.name)].append((names, image))
    own_split = split_mentioned(file.stem) or split_named(file.parent.name) or "train"
    paths = []
    for cell, split, label in zip(cells, splits, labels, strict=True):
        folder, name = ["", *_parts(cell)][-2:]
        candidates = index.get((folded(folder), _key(name)), [])
        found = _best_matches(cell, candidates, split or own_split, label)
        if len(found) > 1:
            raise UnconfoundError(
                f"In {file}, '{shortened(cell)}' could be {found[0]} or {found[1]}. "
                "Give the folder of the images with --image-folder, or write out the paths."
            )
        paths.append(found[0] if found else _spelled_on_disk(base, cell, spellings))
    return paths


def _given_folder(file: Path, name: str) -> Path:
    for folder in (Path(name).expanduser(), file.parent / name):
        if os.path.isdir(folder):  # noqa: PTH112 (never raises)
            return folder
    raise UnconfoundError(f"There is no folder {name}. Give --image-folder the images' folder.")


def _best_matches(
    cell: str, candidates: list[tuple[tuple[str, ...], Path]], split: str, label: str
) -> list[Path]:
    *folders, name = map(folded, _parts(cell))

    def fits(image: Path) -> bool:
        above = [folded(part) for part in image.parts[-len(folders) - 1 : -1]]
        return above == folders and (not has_image_suffix(name) or folded(image.name) == name)

    def merit(names: tuple[str, ...], image: Path) -> tuple[bool, ...]:
        mentioned = set(map(split_mentioned, names)) - {None}
        return (
            name in (folded(image.name), folded(image.stem)),
            split in mentioned,
            not mentioned,
            split == "val" and "train" in mentioned,
            label in names,
            _NOT_PHOTOS.isdisjoint(words(" ".join(names)).split()),
        )

    fitting = [(names, image) for names, image in candidates if fits(image)]
    if len(fitting) < 2:
        return [image for _, image in fitting]
    merits = [merit(*candidate) for candidate in fitting]
    best = max(merits)
    return [image for (_, image), own in zip(fitting, merits, strict=True) if own == best]


def _parts(cell: str) -> list[str]:
    return [part for part in cell.replace("\\", "/").split("/") if part not in ("", ".")] or [""]


def _key(name: str) -> str:
    """A file's name without its extension, nor the leading zeros that a spreadsheet drops."""
    stem = folded(name.rpartition(".")[0] if has_image_suffix(name) else name)
    return stem.lstrip("0") if stem.isdigit() else stem


def _spelled_on_disk(base: Path, cell: str, spellings: Spellings) -> Path:
    """The file that a cell means, though it was written on another system or has no extension."""
    if os.path.lexists(exact := base / cell):
        return exact
    written = Path(cell.replace("\\", "/"))
    found = base
    for part in written.parts:
        if not os.path.lexists(found / part):
            matches = spellings(found).get(folded(part), [])
            matches = [name for name in matches if composed(name) == composed(part)] or matches
            if len(matches) != 1:
                return base / written
            part = matches[0]
        found /= part
    return found


def _spellings(folder: Path) -> dict[str, list[str]]:
    """The names in a folder, without case and Unicode form. Images also go by their stems."""
    names, stems = defaultdict(list), defaultdict(list)
    try:
        for path in folder.iterdir():
            names[folded(path.name)].append(path.name)
            if has_image_suffix(path.name):
                stems[folded(path.stem)].append(path.name)
    except (OSError, ValueError):
        return {}
    return stems | names
