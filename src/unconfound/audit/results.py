"""What an audit found."""

from dataclasses import asdict, dataclass, field
from typing import Any

from unconfound.audit.duplicates import Duplicates
from unconfound.audit.label_issues import LabelCheck, Suspect
from unconfound.audit.naming import Named
from unconfound.audit.slices import SliceSearch, WeakSlice
from unconfound.audit.wording import describe

_BROAD = 0.55  # a strength that one class alone cannot account for


@dataclass(frozen=True)
class Finding:
    """One cue. Indices are rows of the audited examples."""

    name: str
    description: str
    score: float  # cross-validated balanced accuracy from this cue alone
    strength: float  # 0 at chance, 1 when perfect
    flagged: bool
    explained_by: str | None
    recall: dict[str, float]
    gives_away: list[str]
    scored: int
    counter_examples: int  # how many of the scored images the cue gets wrong
    typical_indices: list[int]
    counter_indices: list[int]
    moved: bool | None = None
    moved_score: float | None = None  # balanced accuracy at telling the target from the data
    precision: dict[str, float] = field(default_factory=dict)  # under equal class shares
    named: list[Named] = field(default_factory=list)

    def sentence(self, chance: float) -> str:
        subject = f"The {self.name}" + ("" if ":" in self.name else " cue")
        if self.gives_away and self.strength < _BROAD:
            return f"{subject} alone gives away the class '{self.gives_away[0]}'."
        return (
            f"{subject} alone predicts the label {self.score:.0%} of the time "
            f"(chance is {chance:.0%})."
        )


@dataclass(frozen=True)
class Audit:
    classes: list[str]
    unscored_classes: list[str]  # too small to cross-validate
    chance: float
    images: int
    cues: list[Finding]  # causes first, then their side effects, then cues that are not flagged
    duplicates: list[Duplicates]
    next_command: str
    not_seen: list[str] = field(default_factory=list)  # sentences on what it could not look at
    standing_out: float | None = None  # with views, from 0 to 1: how clearly objects do
    label_check: LabelCheck | None = None  # the audit within a fit has none
    slice_search: SliceSearch | None = None  # given a model's answers

    @property
    def suspect_labels(self) -> list[Suspect]:
        return self.label_check.suspects if self.label_check else []

    @property
    def weak_slices(self) -> list[WeakSlice]:
        return self.slice_search.slices if self.slice_search else []

    @property
    def shortcuts(self) -> list[Finding]:
        """The flagged cues that no other cue explains."""
        return [cue for cue in self.cues if cue.flagged and cue.explained_by is None]

    def to_json(self) -> dict[str, Any]:
        found = asdict(self)
        for cue in found["cues"]:
            cue["named"] = [{"class": named.pop("label"), **named} for named in cue["named"]]
        if check := found.pop("label_check"):
            found |= {"suspect_labels": check.pop("suspects"), "label_check": check}
        if search := found.pop("slice_search"):
            slices = [{"class": one.pop("label"), **one} for one in search.pop("slices")]
            found |= {"weak_slices": slices, "slice_search": search}
        return found

    def text(self) -> str:
        return describe(self)
