"""The interface of a benchmark, and the registry of all of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, TypeVar

import numpy as np
from torch import Tensor

from unconfound.data.examples import Examples
from unconfound.errors import UnconfoundError, unknown_name
from unconfound.methods import method_class, method_names
from unconfound.pipeline.config import Config
from unconfound.pipeline.fit import Fitted

Settings = Mapping[str, Any]
Scores = dict[str, Any]  # `accuracy` and any further metrics, as plain JSON
Trials = Mapping[str, Sequence[str]]  # each training set's name, and the splits that test it


@dataclass(frozen=True)
class Row:
    """A line of a table: a method, or a variant of one."""

    name: str
    method: str | None  # None trains nothing, and is scored by `Benchmark.score_untrained`
    settings: Settings = field(default_factory=dict)
    target: bool = False  # give it the target's images, though the method could do without
    product_defaults: bool = False  # leave out the profile's settings
    backbone: str | None = None  # in place of the profile's

    @property
    def takes_target(self) -> bool:
        return self.target or self._needs("target")

    @property
    def takes_groups(self) -> bool:
        return self._needs("groups")

    def _needs(self, what: str) -> bool:
        if self.method is None or self.method == "auto":
            return False
        return bool(getattr(method_class(self.method).needs, what))


AUTO = Row("auto", "auto", product_defaults=True)
ERM_DEFAULT = Row("erm-default", "erm", product_defaults=True)
ERM_CLEAN = Row("erm-clean", "erm")  # a benchmark that offers it gives it trials of its own
FRONTDOOR_Z_ONLY = Row("frontdoor-z-only", "frontdoor", {"branch": "none"})


@dataclass(frozen=True)
class Profile:
    """A protocol. Each method takes the settings that it has; later ones override earlier ones."""

    summary: str  # shown with every table; says so if this is less than the paper's protocol
    backbone: str = "auto"
    finetune: bool = False
    settings: Settings = field(default_factory=dict)
    with_target: Settings = field(default_factory=dict)  # for the rows that take a target
    by_method: Mapping[str, Settings] = field(default_factory=dict)
    training_images: int | None = None  # limits that the benchmark applies; None for all
    test_images: int | None = None


@dataclass(frozen=True)
class Metric:
    """A key of the scores that gets a table."""

    title: str
    is_fraction: bool = True  # shown as a percentage
    # By row, then column, in the units shown.
    published: Mapping[str, Mapping[str, float]] = field(default_factory=dict)


class Benchmark:
    """Data, a protocol and published figures. The runner does everything else.

    Each process makes one instance. Its data must be the same in all.
    """

    name: ClassVar[str]
    summary: ClassVar[str] = ""
    reference: ClassVar[str] = ""  # where the published figures come from
    notes: ClassVar[tuple[str, ...]] = ()
    profiles: ClassVar[Mapping[str, Profile]] = {  # the first is the default
        "default": Profile("the default settings and backbone")
    }
    metrics: ClassVar[Mapping[str, Metric]] = {"accuracy": Metric("Accuracy")}
    variants: ClassVar[tuple[Row, ...]] = ()  # rows beside the methods, or in their place
    rows: ClassVar[tuple[str, ...]] = ()  # run unless others are asked for; empty for all
    splits: ClassVar[tuple[str, ...]] = ("test",)  # unless `trials` says otherwise
    has_groups: ClassVar[bool] = False  # in the training data
    allows_oracle: ClassVar[bool] = True

    def __init__(self, data: Path | None, profile: Profile) -> None:
        self.data, self.profile = data, profile

    def trials(self, row: Row) -> Trials:
        """What this row trains on, and where it is tested. Reads no data."""
        return {"train": self.splits}

    def draw(self, trial: str, seed: int) -> str:
        """The name under which `training` gives this seed's training set, if seeds differ in it."""
        return trial

    def training(self, trial: str) -> Examples:
        """Images or embeddings. Rows whose split is `val` validate; else some are held out."""
        raise NotImplementedError

    def test(self, split: str) -> Examples:
        """Without their labels, these are also the target of the rows that take one."""
        raise NotImplementedError

    def score(self, fitted: Fitted, split: str, test: Examples) -> Scores:
        return {"accuracy": float(right_answers(fitted, test).mean())}

    def score_untrained(self, config: Config, split: str, test: Examples) -> Scores:
        """For a row without a method."""
        raise NotImplementedError

    def columns(self, by_split: Mapping[str, float]) -> Mapping[str, float]:
        """A table's columns, from one seed's values of one metric. Some splits may be missing."""
        return by_split


def right_answers(
    fitted: Fitted, test: Examples, predict: Callable[[Tensor], Tensor] | None = None
) -> np.ndarray:
    """For each image, whether the model's answer is right, or `predict`'s in its place."""
    model = fitted.model
    guesses = [logits.argmax(1) for logits in model.apply(predict or model.logits, test.inputs)]
    return np.array(model.classes)[np.concatenate(guesses)] == test.labels


def with_mean(by_split: Mapping[str, float], count: int) -> Mapping[str, float]:
    """The columns and their mean, if all `count` of them were run."""
    return {**by_split, "mean": fmean(by_split.values())} if len(by_split) == count else by_split


_BENCHMARKS: dict[str, type[Benchmark]] = {}
B = TypeVar("B", bound=type[Benchmark])


def register_benchmark(benchmark: B) -> B:
    """Make a benchmark available by its `name` to `bench`."""
    if benchmark.name in _BENCHMARKS:
        raise UnconfoundError(
            f"A benchmark named '{benchmark.name}' exists. Give yours another name."
        )
    _BENCHMARKS[benchmark.name] = benchmark
    return benchmark


def benchmark_names() -> list[str]:
    method_names()  # Loads the installed plugins, which may hold benchmarks too.
    return sorted(_BENCHMARKS)


def benchmark_class(name: str) -> type[Benchmark]:
    if name not in benchmark_names():
        raise unknown_name("benchmark", name, _BENCHMARKS)
    return _BENCHMARKS[name]


def describe_benchmarks() -> list[dict[str, Any]]:
    return [
        {
            "name": benchmark.name,
            "summary": benchmark.summary,
            "reference": benchmark.reference,
            "profiles": {name: profile.summary for name, profile in benchmark.profiles.items()},
        }
        for benchmark in map(benchmark_class, benchmark_names())
    ]
