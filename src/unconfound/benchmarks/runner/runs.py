"""One run: a fit and its scores. Each finished run is a JSON file, so that a restart skips it."""

import hashlib
import json
import re
import time
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout

from unconfound._version import __version__
from unconfound.benchmarks.benchmark import Row, Scores, benchmark_class
from unconfound.benchmarks.runner.rows import resolved_settings
from unconfound.data.checking import without_bad
from unconfound.data.examples import Examples
from unconfound.data.images import Images
from unconfound.errors import UnconfoundError
from unconfound.model.frontend import REGIME_OF, Frontend
from unconfound.outputs import OutputFolder
from unconfound.pipeline.backbone import choose_backbone
from unconfound.pipeline.config import Config
from unconfound.pipeline.fit import fit_on
from unconfound.pipeline.inputs import FitData, read_data
from unconfound.pipeline.setup import set_up
from unconfound.training.devices import choose_device

ORACLE_IMAGES = 256


@dataclass(frozen=True, eq=False)
class BenchRun:
    row: Row
    trial: str
    splits: tuple[str, ...]
    config: Config
    identity: dict[str, Any]  # all that decides the result, but for the code
    folder: Path

    def __str__(self) -> str:
        return f"{self.row.name} on {', '.join(self.splits)}, seed {self.config.seed}"

    @property
    def path(self) -> Path:
        """It begins with the row's name, so that deleting a method's files runs it again."""
        key = hashlib.sha256(json.dumps(self.identity, sort_keys=True).encode()).hexdigest()[:16]
        label = re.sub(r"[^\w+-]+", "-", f"{self.row.name}_{self.trial}", flags=re.ASCII)[:100]
        return self.folder / f"{label}_seed{self.config.seed}_{key}.json"

    def record(self) -> dict[str, Any] | None:
        """None unless the file is whole, so that a damaged run is done again."""
        try:
            record = json.loads(self.path.read_bytes())
            is_whole = record["seconds"] >= 0 and all(record["scores"][s] for s in self.splits)
        except (OSError, ValueError, LookupError, TypeError):
            return None
        return record if is_whole else None


class Session:
    """One process's hold on a benchmark. Data and backbones are loaded once for all its runs."""

    def __init__(self, name: str, data: Path | None, profile: str) -> None:
        kind = benchmark_class(name)
        self.benchmark, self.profile = kind(data, kind.profiles[profile]), profile
        self.training = cache(lambda trial: without_bad(self.benchmark.training(trial), True))
        self.test = cache(lambda split: without_bad(self.benchmark.test(split), True))
        self._fingerprint = cache(lambda part, name: _fingerprint(part(name)))
        self._frontends: dict[tuple[object, ...], Frontend] = {}

    def identity(
        self, row: Row, trial: str, splits: tuple[str, ...], config: Config
    ) -> dict[str, Any]:
        identity = {
            "benchmark": self.benchmark.name,
            "version": __version__,
            "profile": self.profile,
            "method": row.name,
            "seed": config.seed,
            "tests": {split: self._fingerprint(self.test, split) for split in splits},
            "backbone": config.backbone,
            "settings": config.settings,
        }
        if row.method is None:
            return identity
        kind, backbone = choose_backbone(self.training(trial).inputs, config)
        return identity | {
            "training": self._fingerprint(self.training, trial),
            "target": row.takes_target,
            "network": [kind, backbone],
            "settings": resolved_settings(config, REGIME_OF[kind]),
        }

    def attempt(self, run: BenchRun, wait: bool) -> str | None:
        """Do the run and save it, unless another process has or is at it. Returns why it failed."""
        try:
            with FileLock(run.folder / ".locks" / run.path.stem, blocking=wait):
                if run.record() is None:
                    self._save(run)
        except Timeout:
            pass
        except Exception as error:  # A method may fail in any way, and the other runs go on.
            kind = "" if isinstance(error, UnconfoundError) else f"{type(error).__name__}: "
            return " ".join(f"{kind}{error}".split())
        return None

    def _save(self, run: BenchRun) -> None:
        started, device = time.perf_counter(), choose_device(run.config.device)
        record = {"scores": self.scores(run), "seconds": round(time.perf_counter() - started, 3)}
        cpu = f"a CPU with {torch.backends.cpu.get_cpu_capability()}"
        record["hardware"] = cpu if device.type == "cpu" else device.type
        files = {run.path.name: json.dumps(record | run.identity, indent=1)}
        OutputFolder(run.folder).write(files, protected=True)

    def scores(self, run: BenchRun) -> dict[str, Scores]:
        benchmark, config = self.benchmark, run.config
        if run.row.method is None:
            return {s: benchmark.score_untrained(config, s, self.test(s)) for s in run.splits}
        key = (config.backbone, config.finetune, config.settings.get("image_size"))
        setup = set_up(self._fit_data(run), config, self._frontends.get(key))
        if not setup.has_views:  # Those may find objects by the training images.
            self._frontends[key] = setup.frontend
        fitted = fit_on(setup)
        return {split: benchmark.score(fitted, split, self.test(split)) for split in run.splits}

    def _fit_data(self, run: BenchRun) -> FitData:
        """Only what the row is entitled to: no groups, target or test labels unasked."""
        training, test = self.training(run.trial), self.test(run.splits[0])
        if not run.row.takes_groups:
            training = replace(training, groups=None)
        target = test.inputs if run.row.takes_target else None
        data = read_data(training, None, run.config, target=target)
        if not run.identity["oracle"]:
            return data
        same_rows = replace(data.examples.subset(data.fold.train.numpy()), splits=None)
        chosen = np.random.default_rng(run.config.seed).permutation(len(test))[:ORACLE_IMAGES]
        labelled = replace(test.subset(chosen), groups=None, splits=None)
        return read_data(same_rows, None, run.config, target=target, val=labelled)


def _fingerprint(examples: Examples) -> str:
    """A hash of the content, wherever it lies."""
    inputs = examples.inputs
    digest = hashlib.sha256(
        inputs.fingerprint().encode() if isinstance(inputs, Images) else inputs.tobytes()
    )
    columns = (examples.labels, examples.groups, examples.splits, examples.subjects)
    for column in (*columns, *examples.attributes.values()):
        digest.update(repr(None if column is None else column.tolist()).encode())
    return digest.hexdigest()
