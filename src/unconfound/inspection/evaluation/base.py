"""What the evaluations of all tasks share: intervals, attributes, subjects, text and JSON."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from unconfound.data.attributes import rows_by_value
from unconfound.data.clusters import cluster_numbers
from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.inspection.metrics import KINDS, Score, difference, shown, shown_interval
from unconfound.inspection.terminal import MOST_ROWS, counted, paragraphs, short, table
from unconfound.stats.intervals import Estimate

MISTAKES_SHOWN = 8

Row = tuple[str, int, Mapping[str, Estimate]]  # a name, a count and scores


@dataclass(frozen=True, repr=False, eq=False)
class BaseEvaluation(ABC):
    task: ClassVar[str]
    keys: ClassVar[tuple[str, ...]]  # of its scores. The first is the one to rank by.
    headline: ClassVar[tuple[str, ...]]  # those that open a page
    per_image: ClassVar[tuple[str, ...]]  # its fields with one entry for each image

    examples: Examples
    by: Sequence[str] = field(default=(), kw_only=True)  # attributes
    positive: str | None = field(default=None, kw_only=True)  # a class or a label
    seen: int = field(default=0, kw_only=True)  # training images that were left out
    notes: Sequence[str] = field(default=(), kw_only=True)
    differences: Mapping[str, Estimate] = field(default_factory=dict, kw_only=True)  # --against
    reliance: dict[str, float] = field(default_factory=dict, kw_only=True)  # flips, by cue
    reliance_images: int = field(default=0, kw_only=True)
    heat: np.ndarray | None = field(default=None, kw_only=True)  # of the first `mistakes`

    @abstractmethod
    def measure(self) -> dict[str, Score | None]:
        """None for a score that these labels do not define."""

    @abstractmethod
    def _pooled(self, subjects: list[np.ndarray]) -> Self:
        """One answer for each set of rows."""

    @abstractmethod
    def composition(self) -> dict[str, str]:
        """A few figures that describe the labels, by their headings."""

    @abstractmethod
    def mistakes(self) -> np.ndarray:
        """The rows with a wrong answer, the worst first."""

    @abstractmethod
    def in_words(self, row: int) -> tuple[str, str]:
        """The row's label, and its answer."""

    @property
    def absent(self) -> list[str]:
        """The classes or labels that no image has."""
        return []

    def ranked_columns(self) -> list[tuple[str, np.ndarray, np.ndarray, float]]:
        """For curves: each class's or label's name, which images have it, their scores, its AUC."""
        return []

    @cached_property
    def measured(self) -> dict[str, Score]:
        scores = self.measure()
        return {key: score for key in self.keys if (score := scores.get(key))}

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return {key: score.estimate(self.clusters) for key, score in self.measured.items()}

    @property
    def merit(self) -> float:
        """The first score, signed so that more is better."""
        key = self.keys[0]
        if key not in self.measured:
            return np.inf
        return self.measured[key].value * (-1 if KINDS[key].is_error else 1)

    @property
    def count(self) -> int:
        return len(self.examples)

    @property
    def unit(self) -> str:
        return "image" if isinstance(self.examples.inputs, Images) else "example"

    @cached_property
    def clusters(self) -> np.ndarray | None:
        """A number that a subject's images and copies share. None if all are independent."""
        if self.examples.subjects is None and self.examples.copies is None:
            return None
        numbers = cluster_numbers(self.examples)
        return numbers if len(np.unique(numbers)) < self.count else None

    @cached_property
    def subjects(self) -> int | None:
        """An image of no known subject counts as one."""
        names = self.examples.subjects
        return None if names is None else len(set(names) - {""}) + int((names == "").sum())

    def subset(self, rows: np.ndarray) -> Self:
        columns = {name: getattr(self, name) for name in self.per_image}
        taken: dict[str, Any] = {k: None if v is None else v[rows] for k, v in columns.items()}
        return replace(self, examples=self.examples.subset(rows), by=(), notes=(), seen=0, **taken)

    @classmethod
    def joined(cls, parts: Sequence[Self], examples: Examples) -> Self:
        """The parts' answers end to end, as `examples` has their images."""
        columns = {name: [getattr(part, name) for part in parts] for name in cls.per_image}
        whole: dict[str, Any] = {
            name: None if any(piece is None for piece in pieces) else np.concatenate(pieces)
            for name, pieces in columns.items()
        }
        return replace(parts[0], examples=examples, notes=(), **whole)

    def minus(self, other: Self) -> dict[str, Estimate]:
        """Each score's paired difference from another model's on the same images."""
        return {
            key: difference(score, other.measured[key], self.count, self.clusters)
            for key, score in self.measured.items()
            if key in other.measured
        }

    @cached_property
    def by_attribute(self) -> dict[str, dict[str, Self]]:
        parts = {name: rows_by_value(self.examples.attributes[name]) for name in self.by}
        return {
            name: {value: self.subset(rows) for value, rows in values.items()}
            for name, values in parts.items()
        }

    @cached_property
    def by_subject(self) -> Self | None:
        """One answer for each subject whose images share a label. None if that adds nothing."""
        names, labels = self.examples.subjects, self.examples.labels
        if names is None or self.subjects == self.count:
            return None
        numbers = cluster_numbers(replace(self.examples, copies=None))
        order = numbers.argsort(kind="stable")
        each = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
        alike = [rows for rows in each if len({labels[[row]].tobytes() for row in rows}) == 1]
        return self._pooled(alike) if alike else None

    @property
    def ranked_reliance(self) -> list[tuple[str, float]]:
        return sorted(self.reliance.items(), key=lambda row: -row[1])

    def summary_json(self) -> dict[str, Any]:
        """The scores alone, as each row of a table has them."""
        counts = {"count": self.count, "subjects": self.subjects}
        return estimates_json(self.estimates, self.keys) | counts

    def to_json(self) -> dict[str, Any]:
        by = {
            name: [{"value": value} | part.summary_json() for value, part in parts.items()]
            for name, parts in self.by_attribute.items()
        }
        differences = {
            key: {"difference": gap.value, "interval": list(gap.interval)}
            for key, gap in self.differences.items()
        }
        return self.summary_json() | {
            "task": self.task,
            "positive": self.positive,
            "seen": self.seen,
            "by": by,
            "by_subject": self.by_subject and self.by_subject.summary_json(),
            "notes": list(self.notes),
            "reliance": self.reliance or None,
            "reliance_images": self.reliance_images,
            "against": {"scores": differences} if differences else None,
        }

    def text(self) -> str:
        return paragraphs(
            self.score_lines(),
            self.remarks(),
            *self.tables(),
            *(parts_table(name, parts) for name, parts in self.by_attribute.items()),
            self._subject_lines(),
            self.comparison_lines(),
            self.reliance_lines(),
        )

    def score_lines(self) -> list[str]:
        rows = [
            [KINDS[key].title, shown(key, score.value), shown_interval(key, score.interval)]
            for key, score in self.estimates.items()
        ]
        return table([counted(self.count, self.unit), "score", "95% interval"], rows)

    def remarks(self) -> list[str]:
        if self.clusters is None:
            return list(self.notes)
        count = len(np.unique(self.clusters))
        kind = "subject" if count == self.subjects else "unrelated set"
        return [f"The intervals rest on {counted(count, kind)}, not on single images.", *self.notes]

    def tables(self) -> list[list[str]]:
        return []

    @property
    def subject_remark(self) -> str:
        assert self.by_subject is not None and self.subjects is not None
        sentence = "Each subject gets one answer, from all of its images."
        if mixed := self.subjects - self.by_subject.count:
            sentence += f" That leaves out {counted(mixed, 'subject')} whose labels differ."
        return sentence

    def _subject_lines(self) -> list[str]:
        if self.by_subject is None:
            return []
        return [*parts_table("", {"by subject": self.by_subject}), self.subject_remark]

    def comparison_lines(self) -> list[str]:
        rows = [
            [KINDS[key].title, shown(key, gap.value, "+"), shown_interval(key, gap.interval, "+")]
            for key, gap in self.differences.items()
        ]
        return table(["the model minus the other", "difference", "paired 95% interval"], rows)

    def reliance_lines(self) -> list[str]:
        if not self.reliance:
            return []
        width = max(map(len, self.reliance))
        return [
            f"Answers that flip when one cue alone is changed ({self.reliance_images:,} images):",
            *(f"  {cue:<{width}}  {rate:6.1%}" for cue, rate in self.ranked_reliance),
        ]


def estimates_json(estimates: Mapping[str, Estimate], keys: Sequence[str]) -> dict[str, Any]:
    values = {key: estimates[key].value if key in estimates else None for key in keys}
    return values | {"intervals": {key: list(one.interval) for key, one in estimates.items()}}


def column_keys(rows: Sequence[Mapping[str, Estimate]]) -> list[str]:
    """The scores that are worth a column in a table of these rows."""
    return [key for key, kind in KINDS.items() if kind.short and any(key in row for row in rows)]


def weakest_rows(parts: Mapping[str, BaseEvaluation], most: int) -> list[Row]:
    """All the parts as they are or, if they are too many, the weakest."""
    kept = list(parts.items())
    if len(kept) > most:
        kept = sorted(kept, key=lambda row: (row[1].merit, -row[1].count))[:most]
    return [(name, part.count, part.estimates) for name, part in kept]


def parts_table(heading: str, parts: Mapping[str, BaseEvaluation]) -> list[str]:
    return estimates_table(heading, weakest_rows(parts, MOST_ROWS), len(parts))


def estimates_table(heading: str, rows: Sequence[Row], total: int) -> list[str]:
    """Only the first score shows its interval."""
    keys = column_keys([estimates for _, _, estimates in rows])

    def cells(estimates: Mapping[str, Estimate]) -> list[str]:
        values = [shown(key, estimates[key].value) if key in estimates else "-" for key in keys]
        first = estimates.get(keys[0]) if keys else None
        return [*values[:1], shown_interval(keys[0], first.interval) if first else "-", *values[1:]]

    titles = [KINDS[key].short for key in keys]
    lines = table(
        [short(heading), "count", *titles[:1], "95% interval", *titles[1:]],
        [[name, f"{count:,}", *cells(estimates)] for name, count, estimates in rows],
    )
    rest = [f"These are the weakest of {total:,}. --json lists them all."]
    return lines + rest if len(rows) < total else lines
