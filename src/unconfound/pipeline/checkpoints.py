"""The folder of checkpoints that lets an interrupted fit go on."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from unconfound.console import note
from unconfound.distributed import from_first_process, rank
from unconfound.errors import UnconfoundError
from unconfound.files import write_atomically, writing

_JOB = "unconfound-job.json"
_LOCK = "unconfound.lock"
_CHECKPOINTS = "*.safetensors"
_PARTIAL = ".*.partial"

Job = dict[str, Any]  # what decides a fit's result, by the name that an error calls it


def checkpoint_folder(out: Path) -> Path:
    """Beside a model folder that does not exist yet, so that it appears only when it is whole."""
    beside = out.absolute().parent / f".{out.absolute().name}.checkpoints"
    return beside if beside.exists() or not out.is_dir() else out / ".unconfound-checkpoints"


@contextmanager
def checkpoints(out: Path, job: Job, resume: bool, overwrite: bool) -> Iterator[Path]:
    """Yield the folder for this job's checkpoints. It is removed once the block has succeeded."""
    folder, is_first = checkpoint_folder(out), rank() == 0
    with _held(folder, out, is_first):
        earlier = from_first_process(_read_job(folder) if is_first else None)
        if earlier is None and from_first_process(is_first and _holds_others(folder)):
            raise UnconfoundError(
                f"Checkpoints go in {folder}, which holds other files. Move them, or choose "
                "another --out."
            )
        if resume and earlier is not None:
            check_same_job(earlier, job, out)
        elif earlier is not None and not overwrite and _has_checkpoints(folder):
            raise UnconfoundError(
                f"A fit for {out} was interrupted. Add --resume to go on with it, or --overwrite "
                "to start again."
            )
        elif is_first:
            if resume:
                note(f"There is no interrupted fit in {out}, so this one starts afresh.")
            _empty(folder)
            write_atomically(folder / _JOB, json.dumps(job))
        from_first_process(None)  # The others wait here until stale checkpoints are gone.
        try:
            yield folder
        except Exception:
            if is_first and not _has_checkpoints(folder):
                _empty(folder)
            raise
        if is_first:
            _empty(folder)


def discard_checkpoints(out: Path) -> None:
    """Those of a fit that has finished."""
    folder, is_first = checkpoint_folder(out), rank() == 0
    if from_first_process(folder.exists()):
        with _held(folder, out, is_first):
            if is_first and _read_job(folder) is not None:
                _empty(folder)


@contextmanager
def _held(folder: Path, out: Path, is_first: bool) -> Iterator[None]:
    """One fit at a time. The system frees the lock of one that is killed."""
    lock = FileLock(folder / _LOCK, blocking=False)
    if is_first:
        with writing(out), suppress(Timeout):
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
    if not from_first_process(lock.is_locked):
        raise UnconfoundError(
            f"Another fit is writing to {out}. Wait for it to end, or choose another --out."
        )
    try:
        yield
    finally:
        lock.release()
        if is_first and not (folder / _JOB).exists():
            with suppress(OSError):
                (folder / _LOCK).unlink(missing_ok=True)
                folder.rmdir()


def _has_checkpoints(folder: Path) -> bool:
    return any(folder.glob(_CHECKPOINTS))


def _holds_others(folder: Path) -> bool:
    return any(path.name != _LOCK and not path.match(_PARTIAL) for path in folder.iterdir())


def _empty(folder: Path) -> None:
    with writing(folder):
        # The job goes last: it vouches for the rest.
        for pattern in (_CHECKPOINTS, _PARTIAL, _JOB):
            for path in folder.glob(pattern):
                path.unlink()


def check_same_job(earlier: Job, job: Job, out: Path) -> None:
    job = json.loads(json.dumps(job))
    if changed := [name for name in job if earlier.get(name) != job[name]]:
        raise UnconfoundError(
            f"Cannot resume the fit in {out}, because these differ: {', '.join(changed)}. "
            "Run it as it was, or use --overwrite in place of --resume to start again."
        )


def _read_job(folder: Path) -> Job | None:
    try:
        job = json.loads((folder / _JOB).read_bytes())
    except (OSError, ValueError):
        return None
    return job if isinstance(job, dict) else None
