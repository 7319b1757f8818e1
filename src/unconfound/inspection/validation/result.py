"""What cross-validation found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from unconfound.inspection.evaluation.base import BaseEvaluation, parts_table
from unconfound.inspection.metrics import KINDS, shown, shown_interval
from unconfound.inspection.terminal import counted, paragraphs, short
from unconfound.stats.intervals import Estimate


@dataclass(frozen=True)
class FoldFit:
    """What one fold's fit did, from its record."""

    training: int  # images
    recipe: str
    reasons: list[str]
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class FoldResult:
    held_out: str | int
    fit: FoldFit
    evaluation: BaseEvaluation

    def to_json(self) -> dict[str, Any]:
        return {"held_out": self.held_out} | self.evaluation.to_json() | vars(self.fit)


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation:
    hold_out: str | None  # the attribute, or None for random folds
    folds: list[FoldResult]
    overall: BaseEvaluation  # all the held-out answers together
    random: BaseEvaluation | None  # with `hold_out`: the same images, in random folds
    design: list[str]  # how the folds were made
    shortcuts: list[str]  # what the audit of all the data found
    not_checked: list[str]
    command: str
    versions: Mapping[str, str]

    @property
    def key(self) -> str:
        """The score that ranks the folds."""
        return self.overall.keys[0]

    @property
    def worst(self) -> FoldResult:
        return min(self.folds, key=lambda fold: fold.evaluation.merit)

    @property
    def parts(self) -> dict[str, BaseEvaluation]:
        return {str(fold.held_out): fold.evaluation for fold in self.folds}

    @cached_property
    def gaps(self) -> dict[str, Estimate]:
        """Each score minus that of random folds."""
        return {} if self.random is None else self.overall.minus(self.random)

    def name_of(self, fold: FoldResult) -> str:
        if self.hold_out is None:
            return f"fold {fold.held_out}"
        return f"{short(self.hold_out)} '{short(str(fold.held_out))}'"

    def fold_remarks(self) -> list[str]:
        return [
            f"Held out, {self.name_of(fold)} {note}"
            for fold in self.folds
            for note in fold.evaluation.notes
        ]

    def findings(self) -> list[str]:
        """The worst fold, and the gap to random folds."""
        key, worst, lines = self.key, self.worst, []
        title = KINDS[key].in_sentence
        if own := worst.evaluation.estimates.get(key):
            lines.append(f"The worst is {self.name_of(worst)}: {title} {_stated(key, own)}.")
        if self.random is not None and key in self.gaps:
            lines.append(
                f"Random folds of the same {self.overall.unit}s give "
                f"{_stated(key, self.random.estimates[key])}. Holding out each "
                f"{short(str(self.hold_out))} changes that by {_stated(key, self.gaps[key], '+')}."
            )
        return lines

    def to_json(self) -> dict[str, Any]:
        gaps = {
            k: {"difference": g.value, "interval": list(g.interval)} for k, g in self.gaps.items()
        }
        return self.overall.to_json() | {
            "hold_out": self.hold_out,
            "folds": [fold.to_json() for fold in self.folds],
            "worst_fold": self.worst.held_out,
            "random_folds": self.random and self.random.summary_json() | {"gaps": gaps},
            "design": self.design,
            "shortcuts": self.shortcuts,
            "not_checked": self.not_checked,
            "command": self.command,
            "versions": dict(self.versions),
        }

    def text(self) -> str:
        heading = f"held-out {self.hold_out or 'fold'}"
        return paragraphs(
            self.design,
            parts_table(heading, self.parts),
            [*self.findings(), *self.fold_remarks()],
            [f"All {counted(len(self.folds), 'fold')} together:", self.overall.text()],
            _listed("Shortcuts in the data:", self.shortcuts),
            _listed("Not checked:", self.not_checked),
        )


def _stated(key: str, score: Estimate, sign: str = "") -> str:
    return f"{shown(key, score.value, sign)} ({shown_interval(key, score.interval, sign)})"


def _listed(heading: str, sentences: Sequence[str]) -> list[str]:
    return [heading, *(f"  {sentence}" for sentence in sentences)] if sentences else []
