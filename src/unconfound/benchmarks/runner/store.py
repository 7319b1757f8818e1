"""Finished runs on disk: one JSON file each, named by all that decides its result.

Plain files, not a database: deleting a method's files is the documented way to run it again.
"""

import hashlib
import json
import re
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from unconfound._version import __version__
from unconfound.benchmarks.benchmark import Scores
from unconfound.benchmarks.runner.rows import resolved_settings
from unconfound.benchmarks.runner.session import Run, Session, fingerprint
from unconfound.files import writing
from unconfound.model.frontend import REGIME_OF, Kind
from unconfound.outputs import OutputFolder
from unconfound.pipeline.backbone import choose_backbone

Record = dict[str, Any]


class StoredRun:
    def __init__(self, run: Run, kind: Kind | None, identity: Record, folder: Path) -> None:
        self.run, self.kind, self.identity = run, kind, identity
        key = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]
        label = re.sub(r"[^\w+-]+", "-", f"{run.row.name}_{run.trial}", flags=re.ASCII)[:100]
        self.path = folder / f"{label}_seed{run.config.seed}_{key}.json"

    def read(self) -> Record | None:
        """None unless the file is whole, so that a damaged run is done again."""
        try:
            record = json.loads(self.path.read_bytes())
            scores = [record["scores"][split]["accuracy"] for split in self.run.splits]
            is_whole = all(isinstance(value, int | float) for value in [record["seconds"], *scores])
        except (OSError, ValueError, LookupError, TypeError):
            return None
        return record if is_whole else None

    def write(self, scores: dict[str, Scores], seconds: float) -> None:
        record = {"scores": scores, "seconds": round(seconds, 3), **self.identity}
        files = {self.path.name: json.dumps(record, indent=1)}
        OutputFolder(self.path.parent).write(files, protected=True)

    def lock(self) -> FileLock:
        """Held while the run is under way. The system frees it if its holder dies."""
        folder = self.path.parent / ".locks"
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        return FileLock(folder / self.path.stem, blocking=False)


def store_runs(runs: list[Run], session: Session, folder: Path) -> list[StoredRun]:
    training = cache(lambda trial: fingerprint(session.training(trial)))
    test = cache(lambda split: fingerprint(session.test(split)))

    def stored(run: Run) -> StoredRun:
        config, kind = run.config, None
        identity: Record = {
            "benchmark": session.assignment.benchmark,
            "version": __version__,
            "profile": session.assignment.profile,
            "method": run.row.name,
            "seed": config.seed,
            "oracle": run.oracle,
            "tests": {split: test(split) for split in run.splits},
            "backbone": config.backbone,
            "settings": config.settings,
        }
        if run.row.method is not None:
            kind, backbone = choose_backbone(session.training(run.trial).inputs, config)
            identity |= {
                "training": training(run.trial),
                "target": run.row.takes_target,
                "backbone": backbone,
                "kind": kind,
                "is_default": config.backbone == "auto",
                "settings": resolved_settings(config, REGIME_OF[kind]),
            }
        return StoredRun(run, kind, identity, folder)

    return [stored(run) for run in runs]
