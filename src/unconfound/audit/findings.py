"""What the audit says of one cue."""

from dataclasses import dataclass, field

import numpy as np

from unconfound.audit.labelling import Labelling
from unconfound.audit.naming import Named
from unconfound.audit.scoring import Guesses
from unconfound.cues import Cue
from unconfound.stats.folds import rank_in_class

_BROAD = 0.55  # a strength that one class alone cannot account for
_EXAMPLES_SHOWN = 8


@dataclass(frozen=True)
class Finding:
    """Indices are rows of the audited examples."""

    name: str
    description: str
    score: float  # cross-validated balanced accuracy from this cue alone
    strength: float = 0.0  # 0 at chance, 1 when perfect
    flagged: bool = False
    explained_by: str | None = None
    recall: dict[str, float] = field(default_factory=dict)
    gives_away: list[str] = field(default_factory=list)
    scored: int = 0
    counter_examples: int = 0  # how many of the scored images the cue gets wrong
    typical_indices: list[int] = field(default_factory=list)
    counter_indices: list[int] = field(default_factory=list)
    moved: bool | None = None
    moved_score: float | None = None  # balanced accuracy at telling the target from the data
    precision: dict[str, float] = field(default_factory=dict)  # under equal class shares
    named: list[Named] = field(default_factory=list)
    label: str | None = None  # of several labels, the one that it predicts best
    guesses: list[int] = field(default_factory=list, repr=False)  # at the first scored rows

    @classmethod
    def of(cls, cue: Cue, guesses: Guesses, rows: Labelling, origin: Guesses | None) -> "Finding":
        """`origin` holds the cue's guesses at whether an image comes from the target."""
        classes = [rows.classes[label] for label in guesses.classes]
        return cls(
            cue.name,
            cue.description,
            guesses.score,
            guesses.strength,
            flagged=guesses.is_shortcut,
            recall=dict(zip(classes, guesses.recall.tolist(), strict=True)),
            precision=dict(zip(classes, guesses.precision.tolist(), strict=True)),
            gives_away=[rows.classes[label] for label in guesses.giveaways],
            scored=len(guesses.labels),
            counter_examples=int((~guesses.correct).sum()),
            typical_indices=rows.indices[_clearest(guesses, guesses.correct)].tolist(),
            counter_indices=rows.indices[_clearest(guesses, ~guesses.correct)].tolist(),
            moved=origin.matters if origin else None,
            moved_score=origin.score if origin else None,
            label=rows.name,
            guesses=guesses.guesses.tolist(),
        )

    @property
    def is_cause(self) -> bool:
        """Flagged, and no side effect of another."""
        return self.flagged and self.explained_by is None

    def sentence(self, chance: float) -> str:
        subject = f"The {self.name}" + ("" if ":" in self.name else " cue")
        label = "the label" if self.label is None else f"the label '{self.label}'"
        if self.gives_away and self.strength < _BROAD:
            return f"{subject} alone gives away the class '{self.gives_away[0]}'."
        return (
            f"{subject} alone predicts {label} {self.score:.0%} of the time "
            f"(chance is {chance:.0%})."
        )


def _clearest(guesses: Guesses, chosen: np.ndarray) -> np.ndarray:
    """The most confident guesses among `chosen`, from the best-predicted classes in turn."""
    places = np.flatnonzero(chosen)
    places = places[np.argsort(-guesses.confidence[places], kind="stable")]
    labels = guesses.labels[places]
    recall = guesses.recall[np.searchsorted(guesses.classes, labels)]
    return places[np.lexsort((-recall, rank_in_class(labels)))[:_EXAMPLES_SHOWN]]
