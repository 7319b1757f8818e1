"""What an audit found."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from unconfound.audit import wording
from unconfound.audit.attributes import AttributeFinding
from unconfound.audit.duplicates import Duplicates
from unconfound.audit.findings import Finding
from unconfound.audit.label_issues import LabelCheck, Suspect
from unconfound.audit.labelling import Labelling, LabelPair
from unconfound.audit.slices import SliceSearch, WeakSlice
from unconfound.cues.cue import removable_cues


@dataclass(frozen=True)
class Audit:
    classes: list[str]  # or a number's bands, or the labels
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
    attributes: list[AttributeFinding] = field(default_factory=list)  # the tied ones first
    task: str = "classes"
    label_pairs: list[LabelPair] = field(default_factory=list)
    # By the name of the label, or None: all the rows, and those that the cues were scored on.
    labellings: dict[str | None, Labelling] = field(default_factory=dict, compare=False, repr=False)
    scored: dict[str | None, Labelling] = field(default_factory=dict, compare=False, repr=False)

    @property
    def tied_attributes(self) -> list[AttributeFinding]:
        """Those that are flagged, or cannot be told from the label."""
        return [attribute for attribute in self.attributes if attribute.is_tied]

    @property
    def subject(self) -> str:
        """Such as '300 images in 4 classes'."""
        count = f"{len(self.classes):,}"
        labels = {"number": f"with a number, in {count} bands", "labels": f"with {count} labels"}
        return f"{self.images:,} images {labels.get(self.task, f'in {count} classes')}"

    @property
    def suspect_labels(self) -> list[Suspect]:
        return self.label_check.suspects if self.label_check else []

    @property
    def weak_slices(self) -> list[WeakSlice]:
        return self.slice_search.slices if self.slice_search else []

    @property
    def shortcuts(self) -> list[Finding]:
        """The flagged cues that no other cue explains."""
        return [cue for cue in self.cues if cue.is_cause]

    @property
    def removable(self) -> list[str]:
        """The names of the shortcuts that `--ignore` takes."""
        cues = [cue.name for cue in self.shortcuts if cue.name in removable_cues()]
        return [attribute.name for attribute in self.attributes if attribute.flagged] + cues

    def to_json(self) -> dict[str, Any]:
        found = asdict(replace(self, attributes=[], labellings={}, scored={}))
        del found["labellings"], found["scored"]
        found["attributes"] = [attribute.to_json() for attribute in self.attributes]
        for cue in found["cues"]:
            del cue["guesses"]
            cue["named"] = [{"class": named.pop("label"), **named} for named in cue["named"]]
        if check := found.pop("label_check"):
            found |= {"suspect_labels": check.pop("suspects"), "label_check": check}
        if search := found.pop("slice_search"):
            slices = [{"class": one.pop("label"), **one} for one in search.pop("slices")]
            found |= {"weak_slices": slices, "slice_search": search}
        return found

    def text(self) -> str:
        return wording.joined(
            wording.summary(self.subject, self.unscored_classes, self.cues, self.tied_attributes),
            wording.slices(self.slice_search) if self.slice_search else [],
            wording.table(self.cues, self.chance),
            wording.attribute_table(self.attributes, self.chance),
            *(wording.attribute(one, self.chance) for one in self.attributes),
            wording.label_pairs(self.label_pairs),
            *(wording.shortcut(cue, self.chance) for cue in self.shortcuts),
            wording.concepts(self.cues),
            ["What this audit could not see:", *wording.indented(self.not_seen)],
            wording.suspects(self.label_check) if self.label_check else [],
            wording.duplicates(self.duplicates),
            wording.advice(self.removable),
            ["Next:", f"  {self.next_command}"],
        )
