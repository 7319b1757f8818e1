"""One process's hold on a benchmark. Data and backbones are loaded once for all its runs."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from unconfound.benchmarks.benchmark import Row, Scores, benchmark_class, scoring_precision
from unconfound.benchmarks.runner.remembered import Memory, RememberedFiles
from unconfound.console import verbosity
from unconfound.data.decoding import DEFAULT_DECODING
from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.data.intensity_stats import learn_decoding
from unconfound.data.sources import FileImages
from unconfound.model.frontend import Frontend
from unconfound.pipeline.backbone import choose_backbone, choose_frontend
from unconfound.pipeline.config import Config
from unconfound.pipeline.fit import fit_on
from unconfound.pipeline.inputs import FitData, read_data
from unconfound.pipeline.setup import set_up

ORACLE_IMAGES = 256


@dataclass(frozen=True)
class Run:
    """One fit, and the splits that score it."""

    row: Row
    trial: str
    splits: tuple[str, ...]
    config: Config
    oracle: bool

    def __str__(self) -> str:
        return f"{self.row.name} on {', '.join(self.splits)}, seed {self.config.seed}"


@dataclass(frozen=True)
class Assignment:
    """All that a worker needs to make the same session."""

    benchmark: str
    data: Path | None
    profile: str
    unreadable: frozenset[Path] = frozenset()  # files to leave out


class Session:
    def __init__(self, assignment: Assignment) -> None:
        kind = benchmark_class(assignment.benchmark)
        self.assignment = assignment
        self.benchmark = benchmark = kind(assignment.data, kind.profiles[assignment.profile])
        self.training = cache(lambda trial: self._remembered(benchmark.training(trial)))
        self.test = cache(lambda split: self._remembered(benchmark.test(split)))
        self._memory = Memory()
        self._frontends: dict[tuple[object, ...], Frontend] = {}

    def execute(self, run: Run) -> tuple[dict[str, Scores], float]:
        """Each split's scores, and the seconds that the run took."""
        tests = {split: self.test(split) for split in run.splits}
        if run.row.method is None:
            started = time.perf_counter()
            scores = {
                split: self.benchmark.score_untrained(run.config, split, test)
                for split, test in tests.items()
            }
            return scores, time.perf_counter() - started
        frontend = self._pretrained(run)
        started = time.perf_counter()
        fitted = fit_on(set_up(self.fit_data(run), run.config, frontend))
        scores = {split: self.benchmark.score(fitted, split, test) for split, test in tests.items()}
        return scores, time.perf_counter() - started

    def fit_data(self, run: Run) -> FitData:
        """Only what the row is entitled to: no groups, target or test labels unasked."""
        training, test = self.training(run.trial), self.test(run.splits[0])
        if not run.row.takes_groups:
            training = replace(training, groups=None)
        target = test.inputs if run.row.takes_target else None
        data = read_data(training, None, run.config, target=target)
        if not run.oracle:
            return data
        same_rows = replace(data.examples.subset(data.fold.train.numpy()), splits=None)
        chosen = np.random.default_rng(run.config.seed).permutation(len(test))[:ORACLE_IMAGES]
        labelled = replace(test.subset(chosen), groups=None, splits=None)
        return read_data(same_rows, None, run.config, target=target, val=labelled)

    def extract(self, runs: Sequence[Run], shard: int, shards: int) -> None:
        """Cache one share of the frozen features that `runs` will read."""
        done: set[tuple[object, ...]] = set()
        for run in runs:
            frontend = self._pretrained(run)
            if frontend is None:
                continue
            source = self.training(run.trial).inputs
            assert isinstance(source, Images)
            precision = run.config.settings.get("precision") or frontend.choose_precision(source)
            tests = [self.test(split).inputs for split in run.splits]
            tested_in = scoring_precision(frontend, precision)
            wanted = [(source, precision), *((test, tested_in) for test in tests)]
            wanted += [(tests[0], precision)] if run.row.takes_target else []
            for images, precision in wanted:
                assert isinstance(images, Images)
                if (key := (frontend.preprocessing.fingerprint, images, precision)) not in done:
                    done.add(key)
                    owners = [int(images.digest(i)[:8], 16) % shards for i in range(len(images))]
                    frontend.features(
                        images.subset(np.flatnonzero(np.equal(owners, shard))), precision
                    )

    def _pretrained(self, run: Run) -> Frontend | None:
        inputs = self.training(run.trial).inputs
        kind, backbone = choose_backbone(inputs, run.config)
        if kind not in ("frozen", "finetune"):
            return None
        key = (kind, backbone, run.config.settings.get("image_size"))
        with verbosity(False):
            frontend = choose_frontend(inputs, run.config, self._frontends.get(key))
        if not frontend.preprocessing.views:  # Those may find objects by the training images.
            self._frontends[key] = frontend
        return frontend

    def _remembered(self, examples: Examples) -> Examples:
        if not isinstance(examples.inputs, FileImages):
            return examples
        with verbosity(False):
            if learn_decoding(examples.inputs) != DEFAULT_DECODING:
                return examples  # Each fit scales deep images by its own training set.
        paths = examples.inputs.paths
        kept = [row for row, path in enumerate(paths) if path not in self.assignment.unreadable]
        return replace(examples, inputs=RememberedFiles(paths, self._memory)).subset(kept)


def fingerprint(examples: Examples) -> str:
    """A hash of the content, wherever it lies."""
    digest = hashlib.sha256()
    for names in (examples.labels, examples.groups, examples.splits):
        digest.update(repr(None if names is None else names.tolist()).encode())
    if isinstance(examples.inputs, Images):
        for index in range(len(examples)):
            digest.update(examples.inputs.digest(index).encode())
    else:
        digest.update(examples.inputs.tobytes())
    return digest.hexdigest()
