"""PACS with drawing style as a shortcut: nearly all of a class is in one style."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from unconfound.benchmarks.benchmark import register_benchmark
from unconfound.benchmarks.datasets.folders import pooled
from unconfound.benchmarks.datasets.sampling import fixed_rng
from unconfound.benchmarks.tasks.domains import PACS, STYLES, Domains
from unconfound.benchmarks.tasks.photos import BY_GROUP
from unconfound.data.examples import Examples
from unconfound.data.lists import read_list
from unconfound.errors import UnconfoundError

Cells = dict[tuple[str, str], list[Path]]  # by style and class

_IN_OWN_STYLE = 100
_IN_OTHER_STYLES = 1
_TESTED = 60
_LISTS = ("pacs-confounded-train-groups.csv", "pacs-confounded-test.csv")


@register_benchmark
class PacsConfounded(Domains):
    name = "pacs-confounded"
    summary = "Each class has 100 training images in one style, and one in each other style."
    metrics = BY_GROUP
    has_groups = True
    source, domains = PACS, STYLES

    def training(self, trial: str) -> Examples:
        return self._renamed(_examples(self._parts[0]))

    def test(self, split: str) -> Examples:
        return self._renamed(_examples(self._parts[1]))

    def names(self, classes: np.ndarray) -> np.ndarray:
        """What each class is called."""
        return classes

    def _renamed(self, examples: Examples) -> Examples:
        classes, labels = np.unique(examples.labels, return_inverse=True)
        return replace(examples, labels=self.names(classes)[labels])

    def choose(self, cells: Cells) -> tuple[Cells, Cells]:
        """The training and the test images. The classes take the styles in turn."""
        lists = [self.root.resolve().parent / name for name in _LISTS]
        if all(path.is_file() for path in lists):
            return _listed(lists[0]), _listed(lists[1])
        classes = sorted({label for _, label in cells})
        styles = {label: STYLES[turn % len(STYLES)] for turn, label in enumerate(classes)}
        return _drawn(cells, styles)

    @cached_property
    def _parts(self) -> tuple[Cells, Cells]:
        cells: Cells = defaultdict(list)
        for style, files in self.files.items():
            for path, label in files:
                cells[style, label].append(path)
        return self.choose(cells)


@register_benchmark
class PacsConfoundedNumbered(PacsConfounded):
    name = "pacs-confounded-numbered"
    summary = "pacs-confounded with numbers for class names, so that words cannot help."

    def names(self, classes: np.ndarray) -> np.ndarray:
        return np.arange(len(classes)).astype(str)


@register_benchmark
class PacsConfoundedSwapped(PacsConfounded):
    name = "pacs-confounded-swapped"
    summary = "pacs-confounded with each class under another's name, so that words could do harm."

    def names(self, classes: np.ndarray) -> np.ndarray:
        return np.roll(classes, 1)


@register_benchmark
class PacsConfoundedDev(PacsConfounded):
    name = "pacs-confounded-dev"
    summary = "For tuning: pacs-confounded with other styles for the classes, and other images."

    def choose(self, cells: Cells) -> tuple[Cells, Cells]:
        """Each class takes the next style after its usual one that has enough images left."""
        training, test = super().choose(cells)
        left = {}
        for cell, paths in cells.items():
            used = {path.name for part in (training, test) for path in part.get(cell, [])}
            left[cell] = [path for path in paths if path.name not in used]
        styles = {}
        for label in {label for _, label in cells}:
            usual = max(STYLES, key=lambda style: len(training.get((style, label), [])))
            others = (STYLES * 2)[STYLES.index(usual) + 1 :][: len(STYLES) - 1]
            room = {style: len(left.get((style, label), [])) for style in others}
            styles[label] = max(others, key=lambda style: min(room[style], _IN_OWN_STYLE + 20))
        return _drawn(left, styles)


def _drawn(cells: Cells, styles: dict[str, str]) -> tuple[Cells, Cells]:
    """A cell with too few images keeps at least a sixth of them for the test."""
    training, test = {}, {}
    for (style, label), paths in cells.items():
        shuffled = [paths[row] for row in fixed_rng(style, label).permutation(len(paths))]
        wanted = _IN_OWN_STYLE if styles[label] == style else _IN_OTHER_STYLES
        count = min(wanted, len(paths) * 5 // 6)
        training[style, label] = shuffled[:count]
        test[style, label] = shuffled[count:][:_TESTED]
    return training, test


def _listed(path: Path) -> Cells:
    listing, cells = read_list(path), defaultdict(list)
    if listing.groups is None:
        raise UnconfoundError(f"{path} has no group column. Add the styles, or move the file away.")
    for file, label, style in zip(listing.paths, listing.labels, listing.groups, strict=True):
        cells[style, label].append(file)
    return cells


def _examples(cells: Cells) -> Examples:
    if not any(cells.values()):
        raise UnconfoundError(f"There are too few PACS images for this task. {PACS.advice}")
    return pooled((style, [(p, label) for p in paths]) for (style, label), paths in cells.items())
