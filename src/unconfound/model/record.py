"""How a model was made. model.json, `record_`, the printed summary and the report come from it."""

import dataclasses
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any

from pydantic import PlainValidator, TypeAdapter, ValidationError

from unconfound.model.recipe import Recipe
from unconfound.targets import Target, task_from_json

_LEFT_OUT_IF_NONE = ("job", "gallery", "label_values", "adaptation", "target_labels", "task")


@dataclass(frozen=True)
class Request:
    """All that the user asked for and that decides the result. The device does not."""

    method: str
    backbone: str
    finetune: bool
    ignore: list[str]
    keep: list[str]
    settings: dict[str, Any]
    seed: int
    concepts: list[str] = field(default_factory=list)
    describe: dict[str, str] = field(default_factory=dict)
    positive: str | None = None
    sensitivity: float | None = None
    specificity: float | None = None
    abstain: float | None = None
    confidence: float = 0.9


@dataclass(frozen=True)
class Counts:
    training: int
    validation: int
    target: int
    class_counts: list[int]  # of the training images
    refitted: bool = False  # whether the saved model learnt from the validation images too


@dataclass(frozen=True)
class Selection:
    rule: str
    epoch: float
    validation: str  # given, held out or none


@dataclass(frozen=True)
class Accuracies:
    """On the validation images: as they are, and with the ignored cues randomised.

    Here and in `Candidate`, an accuracy is the mean of the task's `credit`.
    """

    accuracy: float
    erm_accuracy: float | None
    intervened_accuracy: float | None
    erm_intervened_accuracy: float | None
    not_validated: list[str] = field(default_factory=list)  # classes or labels with no such image
    never_right: list[str] = field(default_factory=list)  # classes


@dataclass(frozen=True)
class BalancedScore:
    """The held-out accuracy under weights with which `ties` no longer predict the label."""

    ties: list[str]  # cues and attributes
    counter_examples: int
    needed: int
    accuracy: float | None = None  # None where the counter-examples are too few
    standard_error: float | None = None
    count: int = 0  # of held-out images
    untested: list[str] = field(default_factory=list)  # classes with no counter-example


@dataclass(frozen=True)
class Candidate:
    name: str
    chosen: bool
    ordinary: float
    unconfounded: float
    score: float | None = None  # in its last contest, on all the held-out images


@dataclass(frozen=True)
class Choice:
    """What `auto` tried, and why it chose as it did."""

    reasons: list[str]
    kept: list[str]  # cues that the task cannot do without
    candidates: list[Candidate]
    cost: float | None  # in ordinary accuracy, against plain ERM


@dataclass(frozen=True)
class ClassChange:
    """Counts of the target's images that are answered with one class."""

    name: str
    before: int
    after: int
    lost: int
    gained: int


@dataclass(frozen=True)
class Adaptation:
    """What the target did to the answers on its own images."""

    against: str  # what gave the earlier answers: erm, or the model itself
    images: int
    changed: int
    classes: list[ClassChange]
    shift: float | None = None  # the site's offset, in standard deviations of a feature
    notes: list[str] = field(default_factory=list)  # on what only labels can set or confirm


@dataclass(frozen=True)
class TargetLabels:
    count: int
    accuracy: float | None  # cross-validated; None where there are too few
    accuracy_without: float | None  # of the same model, had it learnt from none of them


@dataclass(frozen=True)
class Record:
    request: Request
    recipe: Annotated[Recipe, PlainValidator(Recipe.from_json)]
    settings: dict[str, Any]
    data: Counts
    selection: Selection
    history: list[dict[str, Any]]
    diagnostics: dict[str, float]
    validation: Accuracies | None
    auto: Choice | None
    adjusted_for: list[str] = field(default_factory=list)  # cues and attributes
    balanced: BalancedScore | None = None  # where something predicts the label
    attributes: list[str] = field(default_factory=list)  # sentences on those that follow the label
    warnings: list[str] = field(default_factory=list)  # of cues that were left in
    not_seen: list[str] = field(default_factory=list)  # what the audit could not look at
    thresholds: list[str] = field(default_factory=list)  # sentences on how it answers
    label_values: list[bool | int | float | str] | None = None  # the classes, as they were given
    job: dict[str, Any] | None = None  # what `--resume` compares
    gallery: list[str] | None = None  # the names of the saved thumbnails
    adaptation: Adaptation | None = None
    target_labels: TargetLabels | None = None
    task: dict[str, Any] | None = None  # unless it is classes

    @property
    def metric(self) -> Target:
        """What names and shows the accuracies."""
        return task_from_json(self.task or {"classes": []})

    def to_json(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self) | {"recipe": self.recipe.to_json()}
        return {k: v for k, v in fields.items() if v is not None or k not in _LEFT_OUT_IF_NONE}

    @classmethod
    def from_json(cls, saved: Any) -> "Record":
        """Raises `ValueError` if `saved` is not a record."""
        try:
            return _adapter().validate_python(saved)
        except (AttributeError, KeyError, TypeError, ValidationError) as error:
            raise ValueError("its record is not valid") from error


@cache
def _adapter() -> TypeAdapter[Record]:
    return TypeAdapter(Record)
