"""One folder for each class, with or without splits, domains, subjects and shards."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from unconfound.data.hints import Hints
from unconfound.data.listing import Listing, ListingRow
from unconfound.data.names import (
    SPLITS,
    composed,
    folded,
    is_unlabelled,
    some_of,
    split_mentioned,
    split_named,
    splits_among,
    words,
)
from unconfound.data.subjects import are_like_subjects, subject_in
from unconfound.data.walk import Tree
from unconfound.errors import UnconfoundError

_ROLES = {"split": "split", "domain": "group", "group": "group", "subject": "subject"}
_ROLES |= {"class": "label", "label": "label", "skip": "skip"}
# These match a name's `words`. A shard only numbers a part, or says what kind of file is inside.
_SHARD = re.compile(
    r"(?:.* )?(?:shard|part|split|batch|chunk|fold|folder|subfolder|dir|set|subset|bucket|vol"
    r"|volume|disk|archive|upload|export|images|imgs|data|day|run|session|series)"
    r" (?:\d+|[a-z])(?: of \d+)?|(?:19|20)\d\d \d\d \d\d"
    r"|(?:all |raw )?(?:images?|imgs?|jpe?g|png|data|dataset|files|patches|tiles|thumbnails)"
)
_PLACE = r"site|hospital|clinic|cent(?:er|re)|lab|laboratory|domain|scanner|camera|device|env"
_SITE = re.compile(rf"(?:{_PLACE}) (?:\d+|[a-z])")
_DOMAIN = re.compile(
    rf"\b(?:{_PLACE}|source|target|photo|sketch|cartoon|art|painting|drawing|clipart|real|synthetic"
    r"|studio|field|web|webcam|phone|indoor|outdoor|day|night|north|south|east|west)(?:e?s)?\b"
)


@dataclass
class _Folder:
    """A folder of images, and those names above it that have been given no role yet."""

    images: list[Path]
    names: list[str]
    label: str = ""
    group: str = ""
    split: str = ""
    subject: str = ""
    left_out: str = ""  # the reason
    above_split: list[str] = field(default_factory=list)


def read_class_folders(root: Path, tree: Tree, hints: Hints) -> Listing:
    folders = [_Folder(images, list(map(composed, names))) for names, images in tree.items()]
    if hints.levels is None:
        _read_names(root, folders)
    else:
        _read_levels(root, folders, hints.levels, hints.are_binding)
    rows = []
    left_out: dict[str, list[Path]] = defaultdict(list)
    for own in sorted(folders, key=lambda folder: SPLITS.index(folder.split or "train")):
        if own.left_out or not own.label:
            left_out[own.left_out or "in no class folder"] += own.images
            continue
        attributes = {"domain": own.group} if own.group else {}
        cells = (own.label, own.group, own.split, own.subject, attributes)
        rows += [
            ListingRow(path, *cells, f"the folder {own.images[0].parent}") for path in own.images
        ]
    if not rows:
        raise UnconfoundError(
            f"The images in {root} have no labels. Put them in one folder for each class, or add a "
            "CSV file with the columns path and label. Folders of splits, folds, subjects or sites "
            "are no classes unless you say so, as in --levels class."
        )
    layout = "<domain>/<class> folders" if any(row.group for row in rows) else "class folders"
    return Listing(rows, layout, left_out=dict(left_out))


def find_folder_splits(root: Path, tree: Tree) -> dict[Path, str]:
    """The split of each folder that lies in one of several, for data that label files describe."""
    folders = [_Folder(images, list(names)) for names, images in tree.items()]
    _take_splits(folders)
    return {folder.images[0].parent: folder.split for folder in folders}


def _read_levels(root: Path, folders: list[_Folder], text: str, is_binding: bool) -> None:
    levels = [_ROLES.get(name.strip("<> "), "") for name in text.lower().strip("/").split("/")]
    named = [level for level in levels if level != "skip"]
    if "label" not in named or "" in named or len(named) > len(set(named)):
        raise UnconfoundError(
            f"--levels cannot be '{text}'. Name the levels from the top, as in domain/class: class "
            "once, split, domain and subject at most once, and skip for any other."
        )
    if "split" in levels and not any(map(split_mentioned, _at(folders, levels.index("split")))):
        if is_binding:
            raise UnconfoundError(
                f"No folder at level {levels.index('split') + 1} of {root} is called train, val or "
                "test. Check --levels."
            )
        levels.remove("split")
    for folder in folders:
        for level, name in zip(levels, folder.names + [""] * len(levels), strict=False):
            value = split_mentioned(name) if level == "split" else name
            if level != "skip":
                setattr(folder, level, value or "")
                folder.left_out = folder.left_out if value else "that --levels does not describe"


def _read_names(root: Path, folders: list[_Folder]) -> None:
    for folder in folders:
        if any(map(is_unlabelled, folder.names)):
            folder.left_out = "in a folder called unlabelled (to make it a class, give --levels)"
    folders = [folder for folder in folders if folder.names and not folder.left_out]
    _take_splits(folders, root)
    folders = [folder for folder in folders if not folder.left_out]
    training = [folder for folder in folders if folder.split in ("", "train")] or folders
    _refuse_folds(root, folders)
    named = [folder for folder in training if folder.names]
    for folder in folders:
        folder.above_split = _plain_names(folder, folder.above_split)
        folder.names = _plain_names(folder, folder.names)
    _unwrap(folders, training)
    unnamed = [folder.images[0].parent for folder in named if not folder.names]
    if unnamed and any(folder.names for folder in training):
        raise _which_level(root, f"{unnamed[0]} does not look like a class", training, 0)
    level = _class_level(root, training)
    classes = {folded(name) for name in _at(training, level)}
    for split in {folder.split for folder in folders}:
        own = [folder for folder in folders if folder.split == split]
        # Other splits may lack a level or add one, so their class is where the known names are.
        matches = {at: len(classes & set(map(folded, _at(own, at)))) for at in (level, 0, 1, 2)}
        _take_classes(own, max(matches, key=matches.__getitem__))
    _merge_spellings(folders)


def _at(folders: list[_Folder], level: int) -> set[str]:
    return {folder.names[level] for folder in folders if len(folder.names) > level}


def _take_splits(folders: list[_Folder], root: Path | None = None) -> None:
    """At the highest level that has any. With `root`, a single split is looked for as well."""
    for level in range(max((len(folder.names) for folder in folders), default=0)):
        splits, rest = splits_among(_at(folders, level)), ""
        if not splits and root is not None:
            splits, rest = _single_split(root, folders, level)
        # `trainval` beside `train` repeats it.
        unions = {name for name in splits if re.search("train ?val", words(name))}
        if "train" in (splits[name] for name in splits.keys() - unions):
            splits = {name: split for name, split in splits.items() if name not in unions}
        for folder in folders if splits else ():
            if len(folder.names) > level and folder.names[level] in splits:
                folder.split = splits[folder.names[level]]
                folder.above_split, folder.names = folder.names[:level], folder.names[level + 1 :]
            else:
                folder.split = rest
                folder.left_out = "" if rest else "outside the train, val and test folders"
        if splits:
            return


def _single_split(root: Path, folders: list[_Folder], level: int) -> tuple[dict[str, str], str]:
    """A lone `train` or `test` is a split by what it holds. Also gives the others' split."""
    inside: dict[str, set[str]] = defaultdict(set)
    for names in (folder.names[level:] for folder in folders if len(folder.names) > level):
        inside[names[0]] |= {folded(n) for n in names[1:2] if not _SHARD.fullmatch(words(n))}
    splits = {name: split for name in inside if (split := split_mentioned(name))}
    others = inside.keys() - splits.keys()
    plain = [name for name in splits if split_named(name.rstrip("0123456789"))]
    held = {name for split in splits for name in inside[split]}
    beside = {name for other in others for name in inside[other]}
    if not others:
        return splits if plain else {}, ""
    if "train" not in splits.values():
        if held & (beside | set(map(folded, others))):
            return splits, "train"
        for folder in folders:  # a flat `test/` beside the classes holds the images to predict
            name = "".join(folder.names[level : level + 1])
            if name in plain and splits[name] == "test" and len(others) + len(beside) > 1:
                folder.left_out = "in a test folder (to make it a class, give --levels)"
        if len(others) < 2 or all(splits[name] == "test" for name in plain):
            return {}, ""
    elif len(held) < 2 or (beside and not held & beside):
        return {}, ""  # a class, as `train` is beside `bus`
    elif plain and (beside or len(others) == 1):
        return splits, ""
    raise UnconfoundError(
        f"In {root}, {some_of(sorted(splits))} could be a split, or a class like "
        f"{some_of(sorted(others), 3)}. Give --levels class or --levels split/class."
    )


def _refuse_folds(root: Path, folders: list[_Folder]) -> None:
    """Each fold of a cross-validation trains on what another tests."""
    pairs = {(name, folder.split) for folder in folders for name in folder.above_split}
    uses = Counter(name for name, _ in pairs if re.search(r"\b(fold|split) \d", words(name)))
    if len(folds := sorted(name for name in uses if uses[name] > 1)) > 1:
        raise UnconfoundError(f"{root} holds the folds {some_of(folds)}. Give one fold's folder.")


def _plain_names(folder: _Folder, names: list[str]) -> list[str]:
    """Those that are no shard. A subject or a site goes to the folder."""
    rest = []
    for name in names:
        if subject := subject_in(name):
            folder.subject = folder.subject or subject
        elif _SITE.fullmatch(words(name)):
            folder.group = name
        elif not _SHARD.fullmatch(words(name)):
            rest.append(name)
    return rest


def _unwrap(folders: list[_Folder], training: list[_Folder]) -> None:
    """Step inside lone folders, as in `archive/cat` and in `train/train/cat`."""
    for split in {folder.split for folder in folders}:
        own = [folder for folder in folders if folder.split == split]
        if len(tops := _at(own, 0)) == 1 and split_mentioned(*tops) == split:
            for folder in own:
                del folder.names[:1]
    # What lies above a split is a domain, as in photo/train/cat, unless nothing lies below it.
    are_below = _are_mostly_deeper(training, 0)
    have_domains = len({tuple(folder.above_split) for folder in folders}) > 1
    for folder in folders:
        if not are_below:
            folder.names = folder.above_split + folder.names
        elif have_domains:
            folder.group = folder.group or "".join(folder.above_split[-1:])
    while len(_at(folders, 0)) == 1 and _are_mostly_deeper(folders, 1):
        for folder in folders:
            del folder.names[:1]


def _are_mostly_deeper(folders: list[_Folder], level: int) -> bool:
    deep = sum(len(folder.images) for folder in folders if len(folder.names) > level)
    return 2 * deep > sum(len(folder.images) for folder in folders)


def _class_level(root: Path, folders: list[_Folder]) -> int:
    """The top one, unless a lower level repeats its names. Then the names must tell which."""
    deepest = max((level for level in (1, 2, 3) if _repeats(folders, level)), default=0)
    levels = [level for level in range(deepest + 1) if len(_at(folders, level)) > 1]
    likely = [
        level
        for level in levels
        if 2 * sum(bool(_DOMAIN.search(words(name))) for name in _at(folders, level))
        < len(_at(folders, level))
    ]
    if likely == [0, 1] and all(len(name) == 1 and name.isalpha() for name in _at(folders, 0)):
        return 1  # Sites are often called a and b.
    if len(levels) < 2 or len(likely) == 1:
        return (likely or levels or [0])[0]
    choices = " or ".join(some_of(sorted(_at(folders, level)), 4) for level in levels)
    raise _which_level(root, f"the classes could be {choices}", folders, levels[-1])


def _repeats(folders: list[_Folder], level: int) -> bool:
    """Whether most folders above the level share a subfolder's name with another."""
    deep = [folder.names for folder in folders if len(folder.names) > level]
    pairs = {(tuple(names[:level]), folded(names[level])) for names in deep}
    uses = Counter(inner for _, inner in pairs)
    sharing = {outer for outer, inner in pairs if uses[inner] > 1}
    outers = {outer for outer, _ in pairs}
    is_shared = 2 * len(sharing) > len(outers) or len(_at(folders, level - 1)) == 1
    return is_shared and len(uses) > 1 and _are_mostly_deeper(folders, level)


def _which_level(root: Path, doubt: str, folders: list[_Folder], level: int) -> UnconfoundError:
    example = max(folders, key=lambda folder: len(folder.names))
    names = example.images[0].parent.relative_to(root).parts
    roles = ["split" if example.split and split_mentioned(name) else "skip" for name in names]
    readings: list[str] = []
    for name in dict.fromkeys([example.names[0], example.names[level]]):
        above = roles[: list(map(composed, names)).index(name)]
        if readings and "skip" in above:
            above[len(above) - 1 - above[::-1].index("skip")] = "domain"
        readings.append(f"--levels {'/'.join([*above, 'class'])} for classes such as {name}")
    return UnconfoundError(f"In {root}, {doubt}. Give {', or '.join(readings)}.")


def _take_classes(folders: list[_Folder], level: int) -> None:
    folders = [folder for folder in folders if len(folder.names) > level]
    for folder in folders:
        folder.label = folder.names[level]
        domains = [name for name in folder.names[level + 1 :] if _DOMAIN.search(words(name))]
        folder.group = folder.group or "/".join(folder.names[:level] or domains[:1])
    below = ["/".join(folder.names[: level + 2]) for folder in folders for _ in folder.images]
    if are_like_subjects(below, [folder.label for folder in folders for _ in folder.images]):
        for folder in folders:
            folder.subject = folder.subject or "".join(folder.names[level + 1 : level + 2])


def _merge_spellings(folders: list[_Folder]) -> None:
    """`photo/Cat` and `sketch/cat` are one class. Side by side, `A` and `a` stay two."""
    named = {(f.split, f.group, f.label) for f in folders}
    uses = Counter((split, group, folded(label)) for split, group, label in named)
    distinct = {key[2] for key, count in uses.items() if count > 1}
    first: dict[str, str] = {}
    for folder in sorted(folders, key=lambda folder: folder.split not in ("", "train")):
        if folded(folder.label) not in distinct:
            folder.label = first.setdefault(folded(folder.label), folder.label)
