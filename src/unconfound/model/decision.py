"""From probabilities to answers: a threshold for a positive class, and abstention.

Applying a decision needs only NumPy. Setting one needs SciPy.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from unconfound.data.names import some_of
from unconfound.errors import UnconfoundError
from unconfound.targets import Number, Target

_SPARE = 1.25  # times the fewest held-out images, since subjects do not divide evenly
_SPARE_TO_ABSTAIN = 5  # With the fewest, one mistake would leave every image to a person.


@dataclass(frozen=True)
class Aims:
    """What the user asked of the answers. Each aim is met with probability `confidence`."""

    positive: str | None = None
    sensitivity: float | None = None
    specificity: float | None = None
    abstain: float | None = None  # the highest error rate among the answered
    confidence: float = 0.9

    def __post_init__(self) -> None:
        for name in ("sensitivity", "specificity", "abstain", "confidence"):
            if (share := getattr(self, name)) is not None and not 0 < share < 1:
                raise UnconfoundError(
                    f"{name} is {share}, but must lie between 0 and 1. For 90%, give 0.9."
                )
        if self.sensitivity and self.specificity:
            raise UnconfoundError(
                "One threshold cannot be set for both --sensitivity and --specificity. Give one."
            )

    @property
    def rate(self) -> float | None:
        """The sensitivity or specificity that a threshold must reach."""
        return self.sensitivity or self.specificity

    @property
    def needs_labels(self) -> bool:
        return bool(self.rate or self.abstain)

    def check(
        self, classes: Sequence[str], labels: np.ndarray, subjects: np.ndarray | None = None
    ) -> None:
        """Refuse aims that no answers on these held-out class numbers could be shown to meet."""
        positive = None if self.positive is None else class_number(self.positive, classes)
        if self.rate:
            if positive is None:
                raise UnconfoundError(
                    "A threshold needs the class that counts as positive. Name it with --positive."
                )
            flag = "sensitivity" if self.sensitivity else "specificity"
            kind = f"{'of' if self.sensitivity else 'other than'} '{classes[positive]}'"
            rows = self._deciding(labels == positive, subjects)
            self._check_count(len(rows), self.rate, f"--{flag} {self.rate:g}", kind)
        if self.abstain:
            rows = _one_per_subject(np.arange(len(labels)), subjects)
            self._check_count(len(rows), 1 - self.abstain, f"--abstain {self.abstain:g}", "in all")

    def share_wanted(
        self, classes: Sequence[str], labels: np.ndarray, subjects: np.ndarray | None
    ) -> float:
        """How much of these labels to hold out. It may be over 1."""
        shares = [0.0]
        if self.rate and self.positive is not None:
            rows = self._deciding(labels == class_number(self.positive, classes), subjects)
            shares.append(_SPARE * self._needed(self.rate) / max(1, len(rows)))
        if self.abstain:
            count = len(_one_per_subject(np.arange(len(labels)), subjects))
            shares.append(_SPARE_TO_ABSTAIN * self._needed(1 - self.abstain) / count)
        return max(shares)

    def _needed(self, rate: float) -> int:
        """The fewest independent images that show this rate, if all are answered rightly."""
        return math.ceil(math.log(1 - self.confidence) / math.log(rate))

    def _deciding(self, is_positive: np.ndarray, subjects: np.ndarray | None) -> np.ndarray:
        """The rows that set a threshold: positives for sensitivity, negatives for specificity."""
        return _one_per_subject(np.flatnonzero(is_positive == bool(self.sensitivity)), subjects)

    def _check_count(self, count: int, rate: float, flag: str, kind: str) -> None:
        if count < (needed := self._needed(rate)):
            raise UnconfoundError(
                f"{flag} at {self.confidence:.0%} confidence needs {needed} held-out images "
                f"{kind}, each of another subject, and there are {count}. "
                "Label more images, or ask for less."
            )


@dataclass(frozen=True)
class Decision:
    """With no thresholds and no `unsure_up_to`, the answer is the likeliest class."""

    aims: Aims = field(default_factory=Aims)
    thresholds: Mapping[str, float] = field(default_factory=dict)  # a class's, and from there up
    unsure_up_to: float | None = None  # an answer no likelier than this is left to a person

    def choose(self, probabilities: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """Each row's class number, whether or not it is then left to a person."""
        scores = probabilities.astype(np.float64) if self.thresholds else probabilities
        for name, threshold in self.thresholds.items():
            column = classes.index(name)
            scores[:, column] = np.where(scores[:, column] >= threshold, np.inf, -np.inf)
        return scores.argmax(1)

    def decide(
        self, probabilities: np.ndarray, classes: Sequence[str]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's class number, that class's probability, and whether it is answered."""
        chosen = self.choose(probabilities, classes)
        confidence = probabilities[np.arange(len(chosen)), chosen].astype(np.float64)
        cut = -np.inf if self.unsure_up_to is None else self.unsure_up_to
        return chosen, confidence, confidence > cut

    def labels(self, probabilities: np.ndarray, classes: Sequence[str]) -> list[str | None]:
        """Each row's class name, or None where it is left to a person."""
        chosen, _, is_answered = self.decide(probabilities, classes)
        return [classes[k] if sure else None for k, sure in zip(chosen, is_answered, strict=True)]

    def refitted(
        self,
        probabilities: np.ndarray,
        labels: np.ndarray,
        classes: Sequence[str],
        subjects: np.ndarray | None = None,
    ) -> "Decision":
        """The decision that meets the same aims, given held-out answers and true class numbers."""
        aims, decision = self.aims, Decision(self.aims)
        aims.check(classes, labels, subjects)
        if aims.rate and aims.positive is not None:
            positive = class_number(aims.positive, classes)
            scores = probabilities[aims._deciding(labels == positive, subjects), positive]
            decision = Decision(aims, {classes[positive]: _threshold(scores, aims)})
        if aims.abstain:
            rows = _one_per_subject(np.arange(len(labels)), subjects)
            chosen, confidence, _ = decision.decide(probabilities[rows], classes)
            cut = _unsure_up_to(confidence, chosen != labels[rows], aims.abstain, aims.confidence)
            decision = replace(decision, unsure_up_to=cut)
        return decision

    def sentences(self) -> list[str]:
        aims = self.aims
        aim = f"{'sensitivity' if aims.sensitivity else 'specificity'} of {aims.rate or 0:.1%}"
        where = f"with {aims.confidence:.0%} confidence on images like the held-out ones"
        lines = [
            f"It answers '{name}' from a probability of {threshold:.3g}, for a {aim} {where}."
            for name, threshold in self.thresholds.items()
        ]
        if self.unsure_up_to == 1:
            lines.append(
                f"Even its surest answers were not shown to err under {aims.abstain:.1%} of the "
                "time, so it leaves every image to a person. Label more images, or allow more risk."
            )
        elif self.unsure_up_to is not None:
            lines.append(
                f"It leaves answers up to a probability of {self.unsure_up_to:.3g} to a person, "
                f"for an error under {aims.abstain:.1%} among the rest, {where}."
            )
        return lines

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: Any, classes: Sequence[str]) -> "Decision":
        """None gives the likeliest class. Raises `ValueError` if `saved` is not a decision."""
        if saved is None:
            return cls()
        try:
            thresholds = {name: float(value) for name, value in saved["thresholds"].items()}
            cut = None if saved["unsure_up_to"] is None else float(saved["unsure_up_to"])
            decision = cls(Aims(**saved["aims"]), thresholds, cut)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError("its thresholds are not valid") from error
        numbers = [*thresholds.values(), cut or 0]
        if thresholds.keys() - set(classes) or not all(map(math.isfinite, numbers)):
            raise ValueError("its thresholds are not valid")
        return decision


def check_positive(positive: str, task: Target) -> None:
    if isinstance(task, Number):
        raise UnconfoundError("A number has no positive class. Leave out --positive.")
    class_number(positive, task.names)


def class_number(positive: str, classes: Sequence[str]) -> int:
    if positive not in classes:
        names = some_of([repr(name) for name in classes], 20)
        raise UnconfoundError(f"--positive {positive!r} is not a class. Choose from {names}.")
    return classes.index(positive)


def _one_per_subject(rows: np.ndarray, subjects: np.ndarray | None) -> np.ndarray:
    """One of each subject's rows, at random, because the bounds need independent images."""
    if subjects is None:
        return rows
    rows = np.random.default_rng(0).permutation(rows)
    first = np.unique(subjects[rows], return_index=True)[1]
    return np.union1d(rows[first], rows[subjects[rows].astype(str) == ""])


def _threshold(scores: np.ndarray, aims: Aims) -> float:
    """An order statistic of the positives' or the negatives' scores: a tolerance limit.

    Cutting at the k-th worst of n misses the aim with probability P(Binomial(n, 1 - rate) < k).
    """
    from scipy.special import bdtr

    assert aims.rate is not None
    ordered, n = np.sort(scores), len(scores)
    k = max(1, int((bdtr(np.arange(n), n, 1 - aims.rate) <= 1 - aims.confidence).sum()))
    return float(ordered[k - 1] if aims.sensitivity else np.nextafter(ordered[-k], np.inf))


def _unsure_up_to(confidence: np.ndarray, is_wrong: np.ndarray, risk: float, level: float) -> float:
    """The lowest cut above which a binomial test shows the error rate to be under `risk`.

    Fixed-sequence tests run from surer to less sure cuts, and stop at the first that fails. They
    start at all the answers, the surer half, the surest quarter and so on, and share 1 - `level`.
    """
    from scipy.special import bdtr

    order = np.argsort(-confidence, kind="stable")
    n, ordered = len(order), confidence[order]
    cuts = np.append(ordered[1:], 0.0)
    answered = np.searchsorted(-ordered, -cuts)  # Ties are answered together, or not at all.
    errors = np.append(0, is_wrong[order].cumsum())[answered]
    starts = 1
    while (1 - risk) ** (n >> starts) <= (1 - level) / (starts + 1):
        starts += 1
    passes = bdtr(errors, answered, risk) <= (1 - level) / starts
    for start in ((n >> halvings) - 1 for halvings in range(starts)):
        if run := int(np.logical_and.accumulate(passes[start:]).sum()):
            return float(cuts[start + run - 1])
    return 1.0
