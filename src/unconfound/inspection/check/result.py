"""What `check` found."""

import csv
import io
import textwrap
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from unconfound.data.cells import spreadsheet_safe
from unconfound.data.images import Images, Inputs
from unconfound.inspection.answers import Answers
from unconfound.inspection.check.accuracy import with_sampling_error
from unconfound.inspection.check.changes import CueChange, NamedChange
from unconfound.inspection.metrics import Tally
from unconfound.inspection.terminal import MOST_ROWS, counted, name_of, paragraphs, table
from unconfound.stats.intervals import Interval

MOST_UNFAMILIAR = 0.25
_RANDOM_SAMPLE = 50
_DROP_THAT_MATTERS = 0.1
_LINE = 100


@dataclass(frozen=True, repr=False, eq=False)
class Check:
    inputs: Inputs
    answers: Answers
    to_label: np.ndarray  # rows, the least sure first
    known_accuracy: Tally | None = None
    known_shares: dict[str, float] | None = None
    known_as: str = "training"  # what the new images are compared with: training or reference
    expected: Interval | None = None  # the accuracy without labels, before sampling error
    labelled: Tally | None = None  # the answers to a random sample, if one was given
    interval: Interval | None = None  # the accuracy by that sample
    doubts: list[str] = field(default_factory=list)  # why the range cannot be trusted
    unfamiliar_rows: np.ndarray | None = None  # the least familiar first
    shift: float | None = None
    threshold_in_doubt: bool = False
    cues: list[CueChange] = field(default_factory=list)
    named_changes: list[NamedChange] = field(default_factory=list)
    reliance: dict[str, float] = field(default_factory=dict)
    not_given: list[str] = field(default_factory=list)  # what could not be found out, and why

    @property
    def count(self) -> int:
        return len(self.inputs)

    @property
    def unit(self) -> str:
        return "image" if isinstance(self.inputs, Images) else "example"

    @property
    def estimated_accuracy(self) -> Interval | None:
        if self.interval or not self.expected:
            return self.interval
        known = self.known_accuracy
        return with_sampling_error(self.expected, known.count, self.count) if known else (0, 1)

    @property
    def is_trusted(self) -> bool:
        return self.estimated_accuracy is not None and not self.doubts

    @property
    def unfamiliar(self) -> float | None:
        return None if self.unfamiliar_rows is None else len(self.unfamiliar_rows) / self.count

    @property
    def changed_cues(self) -> list[CueChange]:
        return [cue for cue in self.cues if cue.changed]

    @property
    def random_sample(self) -> np.ndarray:
        """Rows in a random order, so that the first few are a random sample too."""
        return np.random.default_rng(0).permutation(self.count)[:_RANDOM_SAMPLE]

    @property
    def class_shares(self) -> dict[str, float]:
        """Of the model's answers. A number has none."""
        return dict(zip(self.answers.task.names, self.answers.shares.tolist(), strict=False))

    def share_rows(self, most: int) -> list[tuple[str, float, float | None]]:
        """Each class with both its shares or, if they are too many, those that moved most."""
        known = self.known_shares or {}
        rows = [(name, share, known.get(name)) for name, share in self.class_shares.items()]
        if len(rows) > most:
            rows.sort(key=lambda row: -abs(row[1] - (row[2] or 0)))
        return rows[:most]

    @property
    def drop(self) -> str | None:
        """Whether the accuracy "is probably" or "may be" lower. Sampling error alone is no sign."""
        known, estimate = self.known_accuracy, self.estimated_accuracy
        if known is None or estimate is None:
            return None
        if estimate[1] < known.interval[0]:
            return "is probably"
        lowest = self.labelled.accuracy if self.labelled else (self.expected or estimate)[0]
        is_low = lowest < min(known.accuracy - _DROP_THAT_MATTERS, known.interval[0])
        return "may be" if is_low else None

    @property
    def raises_alarm(self) -> bool:
        """Whether anything says that these images are unlike the known ones."""
        is_unfamiliar = (self.unfamiliar or 0) > MOST_UNFAMILIAR
        return bool(self.drop or self.changed_cues or self.named_changes or is_unfamiliar)

    @property
    def verdict(self) -> str:
        if self.estimated_accuracy is None:
            return "Without labelled images to compare with, the accuracy cannot be estimated."
        if self.doubts:
            return f"Label some of these {self.unit}s before you rely on the model here."
        if self.known_accuracy is None:
            return "The labels give the accuracy here, but there is no earlier one to compare with."
        if self.drop:
            return f"The model {self.drop} less accurate here than it was."
        return "No sign was found that the model is much less accurate here."

    @property
    def threshold_doubt(self) -> str | None:
        """A threshold meets its aim only on images like those on which it was set."""
        if not self.threshold_in_doubt:
            return None
        return (
            f"The model's threshold is in doubt, as these {self.unit}s are unlike those on which "
            "it was set. Set it anew with 'unconfound adapt --labels'."
        )

    @property
    def basis(self) -> str:
        """What the range rests on."""
        if sample := self.labelled:
            return f"95% interval; {sample.correct:,} of {counted(sample.count, 'label')} right"
        kind = "validation" if self.known_as == "training" else self.known_as
        if known := self.known_accuracy:
            return f"{known.accuracy:.0%} on {counted(known.count, f'{kind} {self.unit}')}"
        return f"no {kind} {self.unit}s"

    @property
    def limit(self) -> str:
        if self.labelled:
            return "The interval holds only if the labelled images were drawn at random."
        return (
            "No labels were read, so confident mistakes on images that look familiar stay unseen. "
            "To be sure, label the random sample that --out lists, and give it with --labels."
        )

    def to_json(self) -> dict[str, Any]:
        def paths(rows: np.ndarray | None) -> list[str] | None:
            return None if rows is None else [name_of(self.inputs, row) for row in rows.tolist()]

        return {
            "verdict": self.verdict,
            "count": self.count,
            "measure": self.answers.measure,
            "estimated_accuracy": self.estimated_accuracy and list(self.estimated_accuracy),
            "trusted": self.is_trusted,
            "doubts": self.doubts,
            "threshold_in_doubt": self.threshold_in_doubt,
            "labelled_accuracy": self.labelled and self.labelled.to_json(),
            "reference_accuracy": self.known_accuracy and self.known_accuracy.to_json(),
            "shift": self.shift,
            "unfamiliar": self.unfamiliar,
            "unfamiliar_paths": paths(self.unfamiliar_rows),
            "class_shares": self.class_shares,
            "reference_class_shares": self.known_shares,
            "cues": [asdict(cue) for cue in self.cues],
            "named_changes": [
                {"phrase": one.phrase, "share": one.share, "reference_share": one.known_share}
                for one in self.named_changes
            ],
            "reliance": self.reliance or None,
            "to_label": paths(self.to_label),
            "random_sample": paths(self.random_sample),
            "not_given": self.not_given,
        }

    def to_csv(self, rows: np.ndarray | None = None) -> str:
        """A list to fill in, by default of `to_label`. Full paths stay right wherever it lies."""
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(["path", "label"])
        for row in (self.to_label if rows is None else rows).tolist():
            name = name_of(self.inputs, row)
            path = str(Path(name).absolute()) if Path(name).is_file() else name
            writer.writerow([spreadsheet_safe(path), ""])
        return text.getvalue()

    def text(self) -> str:
        return paragraphs(
            [self.verdict],
            self._figures(),
            _bullets("The range cannot be trusted:", self.doubts),
            textwrap.wrap(self.threshold_doubt or "", _LINE),
            self._share_lines(),
            _bullets("Not given:", self.not_given),
            textwrap.wrap(self.limit, _LINE),
        )

    def _figures(self) -> list[str]:
        rows = []
        if estimate := self.estimated_accuracy:
            figure = f"{estimate[0]:.0%} to {estimate[1]:.0%}  ({self.basis})"
            rows.append((f"Estimated {self.answers.measure}", figure))
        if self.unfamiliar_rows is not None:
            count = len(self.unfamiliar_rows)
            rows.append(("Unfamiliar", f"{self.unfamiliar:.0%}  ({count:,} of {self.count:,})"))
        if self.cues:
            changed = ", ".join(cue.name for cue in self.changed_cues)
            rows.append(("Changed cues", changed or f"none found among {len(self.cues)}"))
        for one in self.named_changes:
            rows.append(
                ("Changed", f"{one.phrase}: {one.share:.0%}, against {one.known_share:.0%}")
            )
        return [f"{name:{max(len(name) for name, _ in rows)}}  {figure}" for name, figure in rows]

    def _share_lines(self) -> list[str]:
        rows = [
            (name, *(f"{share:.1%}" for share in shares if share is not None))
            for name, *shares in self.share_rows(MOST_ROWS)
        ]
        kind = "label" if self.answers.task.name == "labels" else "class"
        lines = table((kind, "answers", *[self.known_as] * bool(self.known_shares)), rows)
        if len(rows) < (total := len(self.class_shares)):
            lines.append(f"These are {len(rows)} of {total:,}. --json lists them all.")
        return lines


def _bullets(heading: str, sentences: list[str]) -> list[str]:
    wrap = textwrap.TextWrapper(
        _LINE, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False
    ).wrap
    return [heading, *(line for one in sentences for line in wrap(one))] if sentences else []
