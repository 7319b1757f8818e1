"""From a cue's held-out guesses to what the audit says of it."""

import numpy as np

from unconfound.audit.results import Finding
from unconfound.audit.scoring import Guesses
from unconfound.cues import get_cue
from unconfound.stats.folds import rank_in_class

_STRENGTH_THAT_MATTERS = 0.25
_EXAMPLES_SHOWN = 8


def matters(guesses: Guesses) -> bool:
    return guesses.significant and guesses.strength >= _STRENGTH_THAT_MATTERS


def finding_of(
    name: str, description: str, guesses: Guesses, rows: np.ndarray, classes: list[str]
) -> Finding:
    """Not yet flagged."""

    def by_class(values: np.ndarray) -> dict[str, float]:
        return {classes[k]: float(v) for k, v in zip(guesses.classes, values, strict=True)}

    def clearest(chosen: np.ndarray) -> list[int]:
        """The most confident guesses among `chosen`, from the best-predicted classes in turn."""
        places = np.flatnonzero(chosen)
        places = places[np.argsort(-guesses.confidence[places], kind="stable")]
        labels = guesses.labels[places]
        recall = guesses.recall[np.searchsorted(guesses.classes, labels)]
        order = np.lexsort((-recall, rank_in_class(labels)))
        return rows[places[order[:_EXAMPLES_SHOWN]]].tolist()

    return Finding(
        name=name,
        description=description,
        score=guesses.score,
        strength=guesses.strength,
        flagged=False,
        explained_by=None,
        recall=by_class(guesses.recall),
        precision=by_class(guesses.precision),
        gives_away=[classes[label] for label in guesses.giveaways],
        scored=len(guesses.labels),
        counter_examples=int((~guesses.correct).sum()),
        typical_indices=clearest(guesses.correct),
        counter_indices=clearest(~guesses.correct),
    )


def unscored(name: str, chance: float) -> Finding:
    return Finding(
        name=name,
        description=get_cue(name).description,
        score=chance,
        strength=0.0,
        flagged=False,
        explained_by=None,
        recall={},
        gives_away=[],
        scored=0,
        counter_examples=0,
        typical_indices=[],
        counter_indices=[],
    )
