"""Reading classes, domains and splits from the names of folders."""

from collections import Counter
from pathlib import Path

from unconfound.console import note, warn
from unconfound.data.names import NO_GROUP, Listing, composed, some_of, split_named
from unconfound.data.walk import Tree, walk
from unconfound.errors import UnconfoundError


def read_folder(root: Path) -> Listing:
    """Read `<class>/` or `<domain>/<class>/` folders, with or without splits above them."""
    parts = _by_split(_unwrapped(walk(root)))
    paths: list[Path] = []
    labels: list[str] = []
    groups: list[str] = []
    splits: list[str] = []
    unlabelled: list[Path] = []
    for split, tree in parts.items():
        class_level = _class_level(tree, known_classes=set(labels))
        for names, images in tree.items():
            if len(names) <= class_level:
                unlabelled += images
                continue
            paths += images
            labels += [composed(names[class_level])] * len(images)
            groups += [composed(names[0]) if class_level else NO_GROUP] * len(images)
            splits += [split] * len(images)
    if not paths or ("train" in parts and "train" not in splits):
        raise UnconfoundError(
            f"The images in {root} have no labels. Put them in one folder for each class, "
            "or give a CSV file with the columns path and label."
        )
    if unlabelled:
        warn(f"Leaving out {len(unlabelled)} image(s) in no class folder: {some_of(unlabelled, 3)}")
    domains = sorted(set(groups) - {NO_GROUP})
    if domains:
        note(f"Reading {root} as <domain>/<class>, with the domains {some_of(domains)}.")
    return Listing(paths, labels, groups if domains else None, None if "" in parts else splits)


def _unwrapped(tree: Tree) -> Tree:
    """Step inside a lone folder that only wraps splits or domains, as an unpacked archive does."""
    tops = _names_at(tree, 0)
    if len(tops) != 1 or split_named(*tops):
        return tree
    inner = {names[1:]: images for names, images in tree.items() if names}
    return inner if () not in tree and (_has_splits(inner) or _has_domains(inner)) else tree


def _by_split(tree: Tree) -> dict[str, Tree]:
    """The tree of each split, training first. Without splits, the only key is empty."""
    if not _has_splits(tree):
        # Splits can also lie one level down, as in <domain>/train/<class> or <class>/train.
        swapped = {(*names[1::-1], *names[2:]): images for names, images in tree.items()}
        if len({split_named(name) for name in _names_at(tree, 1)} - {None}) < 2:
            return {"": tree}
        if not all(split_named(name) for name in _names_at(swapped, 0)):
            return {"": tree}
        tree = swapped
    parts: dict[str, Tree] = {"train": {}, "val": {}, "test": {}}
    others: list[Path] = []
    for names, images in tree.items():
        if names and (split := split_named(names[0])):
            parts[split].setdefault(names[1:], []).extend(images)
        else:
            others += images
    if others:
        warn(
            f"Leaving out {len(others)} image(s) outside train, val and test: {some_of(others, 3)}"
        )
    return {split: part for split, part in parts.items() if part}


def _has_splits(tree: Tree) -> bool:
    """A class may be called `train`, but then its neighbours are not `val` and `test`."""
    kinds = {split_named(name) for name in _names_at(tree, 0)}
    holds_folders = any(len(names) > 1 and split_named(names[0]) for names in tree)
    return holds_folders and (None not in kinds or ("train" in kinds and len(kinds) > 2))


def _class_level(tree: Tree, known_classes: set[str]) -> int:
    """0 for `<class>/`, 1 for `<domain>/<class>/`. Later splits follow the training classes."""
    first, second = (len(_names_at(tree, level) & known_classes) for level in (0, 1))
    if first != second:
        return int(second > first)
    lone_domain = len(_names_at(tree, 0)) == 1 and _could_have_domains(tree)
    return int(lone_domain or _has_domains(tree))


def _could_have_domains(tree: Tree) -> bool:
    deep = sum(len(images) for names, images in tree.items() if len(names) > 1)
    shallow = sum(len(images) for names, images in tree.items() if len(names) == 1)
    return deep > shallow and len(_names_at(tree, 1)) > 1


def _has_domains(tree: Tree) -> bool:
    """Domains repeat the same class names. The subfolders of classes mostly have their own."""
    pairs = {(names[0], composed(names[1])) for names in tree if len(names) > 1}
    uses = Counter(inner for _, inner in pairs)
    sharing = {outer for outer, inner in pairs if uses[inner] > 1}
    return _could_have_domains(tree) and 2 * len(sharing) > len(_names_at(tree, 0))


def _names_at(tree: Tree, level: int) -> set[str]:
    return {composed(names[level]) for names in tree if len(names) > level}
