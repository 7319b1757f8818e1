"""The steps of `auto`. Each changes the recipe only on clear evidence, and says why."""

from dataclasses import dataclass, field, replace
from typing import Any

from unconfound.audit import Audit, Finding, audit_examples
from unconfound.auto.necessity import merged_classes
from unconfound.auto.scores import (
    Answers,
    folds_for_rare_cases,
    gain,
    held_out_answers,
    independence_weights,
)
from unconfound.console import note
from unconfound.cues import cue_names
from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.fitting.options import PLAIN_ERM, Recipe
from unconfound.fitting.workbench import Workbench

CANDIDATE_METHODS = ("erm", "csg-ind", "frontdoor", "csg-da")

_FEWEST_TO_COMPARE = 10
_MOST_TRIALS = 3
_DECISIVE_STRENGTH = 0.7  # a cue this strong can stand in for the object
_STRENGTH_WORTH_ADJUSTING = 0.3
_SMALLEST_GAIN = 0.01


@dataclass
class Decision:
    recipe: Recipe
    audit: Audit | None = None
    reasons: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    candidates: list[dict[str, Any]] = field(default_factory=list)
    cost: float | None = None  # ordinary validation accuracy given up, beside plain ERM

    def to_json(self) -> dict[str, Any]:
        return {
            "reasons": self.reasons,
            "kept": self.kept,
            "candidates": self.candidates,
            "cost": self.cost,
        }


def choose(bench: Workbench) -> Decision:
    return _Search(bench).run()


class _Search:
    def __init__(self, bench: Workbench) -> None:
        self.bench, self.data = bench, bench.data
        adjust = bool(bench.settings.adjust)
        self.decision = Decision(Recipe("erm", bench.options.ignore, adjust))
        self.tried: list[Recipe] = []

    @property
    def recipe(self) -> Recipe:
        return self.decision.recipe

    def run(self) -> Decision:
        bench, decision = self.bench, self.decision
        bench.check(replace(self.recipe, adapt=bool(bench.settings.adapt)))
        if self.data.has_images:
            note("Auditing the data.")
            target = self.data.target if isinstance(self.data.target, Images) else None
            decision.audit = audit_examples(self.data.examples, target, bench.options.seed)
        if len(self.data.fold.val) < _FEWEST_TO_COMPARE:
            self._say(
                f"Candidates cannot be compared on fewer than {_FEWEST_TO_COMPARE} validation "
                "images. Add images, or name the cues to remove with --ignore."
            )
            decision.recipe = replace(self.recipe, adapt=bool(bench.settings.adapt))
            return decision
        self._answers(PLAIN_ERM)
        if decision.audit is not None:
            self._remove_shortcuts(decision.audit)
            self._adjust()
        self._try_causal_methods()
        self._tabulate()
        return decision

    def _remove_shortcuts(self, audit: Audit) -> None:
        settled = {*self.recipe.ignore, *self.bench.options.keep}
        for _ in range(_MOST_TRIALS):
            suspect = next((cue for cue in _decisive(audit) if cue.name not in settled), None)
            if suspect is None:
                break
            settled.add(suspect.name)
            if self._remove(suspect, audit.chance):
                # Whatever still predicts the label was not a side effect of what has gone.
                left = Examples(
                    self.bench.supply.images(self.recipe.ignore), self.data.examples.labels
                )
                audit = audit_examples(left, seed=self.bench.options.seed)

    def _remove(self, cue: Finding, chance: float) -> bool:
        without = replace(self.recipe, ignore=(*self.recipe.ignore, cue.name))
        before, after = self._answers(self.recipe), self._answers(without)
        found = f"{cue.name.capitalize()} alone predicts the label {cue.score:.0%} of the time (chance is {chance:.0%})"
        if merged := merged_classes(before, after):
            first, second = (self.data.classes[label] for label in merged[0])
            self.decision.kept.append(cue.name)
            self._say(
                f"{found}, but without it '{first}' and '{second}' cannot be told apart, so it "
                f"is kept. If it is a shortcut after all, use --ignore {cue.name}."
            )
            return False
        self.decision.recipe = without
        self._say(
            f"{found}. Without it the task can still be solved ({after.accuracy():.1%}), so it is "
            f"ignored. If it is real signal, use --keep {cue.name}."
        )
        return True

    def _adjust(self) -> None:
        pass

    def _try_causal_methods(self) -> None:
        pass

    def _answers(self, recipe: Recipe) -> Answers:
        if recipe not in self.tried:
            self.tried.append(recipe)
        return held_out_answers(self.bench, recipe, recipe.ignore)

    def _tabulate(self) -> None:
        bench, chosen = self.bench, self.recipe
        ordinary = {recipe: held_out_answers(bench, recipe, ()).accuracy() for recipe in self.tried}
        self.decision.cost = ordinary[PLAIN_ERM] - ordinary[chosen]
        for recipe in self.tried:
            self.decision.candidates.append(
                {
                    "name": str(recipe),
                    "chosen": recipe == chosen,
                    "ordinary": ordinary[recipe],
                    "unconfounded": held_out_answers(bench, recipe, chosen.ignore).accuracy(),
                    "target": None,
                }
            )

    def _say(self, reason: str) -> None:
        self.decision.reasons.append(reason)


def _decisive(audit: Audit) -> list[Finding]:
    removable = cue_names(removable=True)
    return [c for c in audit.shortcuts if c.name in removable and c.strength >= _DECISIVE_STRENGTH]
