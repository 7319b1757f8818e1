"""One way to train: a method, and the steps around it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_WORDS = {
    "adjust": "adjusted for cues",
    "adapt": "adapted to the target",
    "anchor": "anchored to the class names",
    "target_labels": "with the target's labels",
    "tune": "tuned",
    "weigh": "with weighed heads",
}


@dataclass(frozen=True)
class Recipe:
    """`steps` pairs a step's name with its value: true, a number or a tuple of names."""

    method: str
    steps: frozenset[tuple[str, Any]] = frozenset()

    def value(self, step: str) -> Any:
        """None for a step that is not taken."""
        return dict(self.steps).get(step)

    def taking(self, **values: Any) -> "Recipe":
        """The same with these steps' values. An empty or false one drops its step."""
        steps = dict(self.steps) | values
        return Recipe(self.method, frozenset(item for item in steps.items() if item[1]))

    @property
    def ignore(self) -> tuple[str, ...]:
        return self.value("ignore") or ()

    def __str__(self) -> str:
        words = [f"ignoring {' and '.join(self.ignore)}"] if self.ignore else []
        for step, value in sorted(self.steps):
            if value == "faintly":
                words.append("hardly adjusted")
            elif step != "ignore":
                words.append(_WORDS.get(step) or (step if value is True else f"{step} {value}"))
        return ", ".join([self.method, *words])

    def to_json(self) -> dict[str, Any]:
        return {"method": self.method, "ignore": ()} | dict(sorted(self.steps))

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Recipe":
        values = {k: tuple(v) if isinstance(v, list) else v for k, v in saved.items()}
        return cls(str(values.pop("method"))).taking(**values)


PLAIN_ERM = Recipe("erm")
