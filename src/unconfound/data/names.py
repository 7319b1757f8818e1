"""The names of classes, groups and splits, and what a folder's name says about it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

# The group of an image that has none, in data where others have one.
NO_GROUP = "(none)"
SPLITS = ("train", "val", "test")

_SPLIT = re.compile(
    r"\b(?:(?P<train>train ?val(?:id)?|training|train|trn)"
    r"|(?P<val>validation|validate|valid|val|dev)"
    r"|(?P<test>testing|test|evaluation|eval|h[eo]ld ?out))"
    r"(?: ?(?:dataset|set|data|images|imgs|split|labels))?\b"
)
_UNLABELLED = re.compile(
    r"\b(?:(?:un|not |non )(?:labell?ed|annotated)|no labels?|unsup(?:ervised)?"
    r"|to (?:label|predict|classify|sort)|pred|predict|predictions?|inference)\b"
)


def composed(name: str) -> str:
    """One spelling for accented letters, which macOS and Windows store differently."""
    return unicodedata.normalize("NFC", name)


def folded(name: str) -> str:
    """What is left of a name without its case and Unicode form."""
    return composed(name).casefold()


def words(name: str) -> str:
    """`segTrain_v2` becomes `seg train v 2`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return " ".join(re.findall(r"[^\W\d_]+|\d+", spaced)).lower()


def split_named(name: str) -> str | None:
    """Which of train, val and test the whole name means, if any."""
    match = _SPLIT.fullmatch(words(name))
    return match.lastgroup if match else None


def split_mentioned(name: str) -> str | None:
    """The split in a name with a prefix or suffix, such as `seg_train`, if it has just one."""
    kinds = {match.lastgroup for match in _SPLIT.finditer(words(name))}
    return kinds.pop() if len(kinds) == 1 else None


def splits_among(names: Iterable[str]) -> dict[str, str]:
    """The split of each name, if the names hold at least two different splits.

    `seg_train` beside `seg_test` is a split. `train_station` beside `test_tube` and `cup` is not.
    """
    mentions = {name: split_mentioned(name) for name in names if not is_unlabelled(name)}
    splits = {name: split for name, split in mentions.items() if split}
    if len(splits) < len(mentions):
        affixes = {name: re.sub(r"[\d ]", "", _SPLIT.sub("", words(name))) for name in splits}
        uses = Counter(affix for affix, _ in {(affixes[name], splits[name]) for name in splits})
        splits = {name: split for name, split in splits.items() if uses[affixes[name]] > 1}
    return splits if len(set(splits.values())) > 1 else {}


def is_unlabelled(name: str) -> bool:
    """Whether the name says that the images have no labels."""
    return _UNLABELLED.search(words(name)) is not None


def whole_number(name: str) -> str:
    """`1.0` as `1`, which is how it was before a table library met an empty cell."""
    if re.fullmatch(r"-?\d\.\d+[eE]\+?0?\d|\d[eE]\+?0+", name) and float(name).is_integer():
        return str(int(float(name)))
    match = re.fullmatch(r"(-?\d+)(?:\.0+|,00?)", name)
    return match[1] if match else name


def natural_key(name: str) -> tuple[list[str | tuple[int, str]], str]:
    """Sorts runs of digits by their value, so that 2 comes before 10."""
    pieces = re.split(r"([0-9]+)", name)
    return [
        (len(piece.lstrip("0")), piece.lstrip("0")) if position % 2 else piece
        for position, piece in enumerate(pieces)
    ], name


def some_of(items: Sequence[object], most: int = 8) -> str:
    """The first few items, for a message."""
    shown = ", ".join(shortened(str(item), 300) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def shortened(text: str, most: int = 60) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."
