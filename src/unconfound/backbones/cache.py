"""The one cache: features, graphs and results. A fault here costs time, never a result."""

import hashlib
import io
import os
import re
import shutil
import sqlite3
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import diskcache
import numpy as np
from filelock import FileLock

from unconfound._version import __version__
from unconfound.console import warn
from unconfound.files import cache_folder, writing

Entry = bytes | Path  # A large one is a file of its own.

_PIECE_BYTES = 2**18
_TITLE = "title"
_FAULTS = (sqlite3.Error, OSError, ValueError, TypeError, diskcache.Timeout)
# UNCONFOUND_CACHE may name a folder that holds other things, so ours are known by name.
_OURS = re.compile(r"unconfound-[0-9a-f]{32}\.[a-z0-9.-]+|\.[0-9a-f]{32}\.partial")


class _BytesOnly(diskcache.Disk):
    """Never unpickles, so a cache that others can write to runs no code."""

    def fetch(self, mode: int, filename: str, value: Any, read: bool) -> Entry:
        if mode == diskcache.core.MODE_BINARY:
            return Path(self._directory, filename)
        return value if isinstance(value, bytes) else b""


def _as_bytes(entry: Entry) -> bytes:
    return entry if isinstance(entry, bytes) else entry.read_bytes()


def _open(path: Path) -> diskcache.Cache:
    # A write-ahead log does not work on network drives. Checksums catch what a power cut tears.
    return diskcache.Cache(
        path,
        disk=_BytesOnly,
        eviction_policy="none",
        sqlite_journal_mode="truncate",
        sqlite_synchronous=0,
    )


class Store:
    """Bytes by name. `key` must hold everything else that they depend on."""

    def __init__(self, key: str, title: str | None = None) -> None:
        digest = hashlib.sha256(key.encode()).hexdigest()[:32]
        self.path = cache_folder() / "features" / f"unconfound-{digest}.store"
        self._title = title
        self._can_write = True

    def read(
        self, names: Sequence[str], load: Callable[[Entry], Any] = _as_bytes
    ) -> dict[str, Any]:
        """The sound entries among `names`. No other process changes one while `load` has it."""
        found = {}
        if self.path.exists():
            # The write that follows every miss reports the problem.
            with suppress(*_FAULTS), self._opened() as entries:
                for name in names:
                    entry, checksum = entries.get(name, b"", tag=True)
                    with suppress(FileNotFoundError):
                        if checksum == self._checksum(name, entry):
                            found[name] = load(entry)
        return found

    def write(self, values: Mapping[str, bytes]) -> None:
        if not self._can_write:
            return
        try:
            with self._opened() as entries:
                for name, value in values.items():
                    entries.set(name, value, tag=self._checksum(name, value))
                if self._title is not None:
                    entries[_TITLE] = self._title.encode("utf-8", "backslashreplace")
        except _FAULTS as error:
            self._can_write = False
            warn(
                f"Cannot write the cache in {cache_folder()} ({error}), so the next run will "
                "compute this again. Set UNCONFOUND_CACHE to a folder with room."
            )

    def _checksum(self, name: str, entry: Entry) -> int:
        checksum = zlib.crc32(f"{self.path.name} {name}".encode())
        with io.BytesIO(entry) if isinstance(entry, bytes) else entry.open("rb") as file:
            while piece := file.read(_PIECE_BYTES):
                checksum = zlib.crc32(piece, checksum)
        return checksum

    @contextmanager
    def _opened(self) -> Iterator[diskcache.Cache]:
        """One transaction. A damaged database is deleted, under a lock that keeps others out."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_suffix(".lock"), timeout=60):
            try:
                with _open(self.path) as entries, entries.transact():
                    yield entries
            except sqlite3.DatabaseError as error:
                code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
                if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                    shutil.rmtree(self.path, ignore_errors=True)
                raise


def remembered(key: str, compute: Callable[[], bytes]) -> bytes:
    """What `compute` gave before for this `key`, which must name all that the result depends on."""
    if (result := recall(key)) is None:
        remember(key, result := compute())
    return result


def recall(key: str, load: Callable[[Entry], Any] = _as_bytes) -> Any:
    """`load` of what was `remembered` under `key`. None unless it is there and sound."""
    return _results().read([_name_of(key)], load).get(_name_of(key))


def remember(key: str, result: bytes) -> None:
    _results().write({_name_of(key): result})


def has_room(size: int) -> bool:
    """Whether the cache can take that many more bytes."""
    try:
        (cache_folder() / "features").mkdir(parents=True, exist_ok=True)
        is_writable = os.access(cache_folder() / "features", os.W_OK)
        return is_writable and shutil.disk_usage(cache_folder()).free > size
    except OSError:
        return False


def _results() -> Store:
    return Store(f"results {__version__}")


def _name_of(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


class FeatureCache(Store):
    """Vectors by image digest."""

    def get(self, digests: Sequence[str]) -> dict[str, np.ndarray]:
        return {name: np.frombuffer(value, "<f4") for name, value in self.read(digests).items()}

    def put(self, digests: Sequence[str], features: np.ndarray) -> None:
        self.write(dict(zip(digests, map(np.ndarray.tobytes, features.astype("<f4")), strict=True)))


def _ours() -> list[Path]:
    candidates = (cache_folder() / "features").glob("*")
    return [path for path in candidates if _OURS.fullmatch(path.name)]


def _size(path: Path) -> int:
    size = 0
    for file in (path, *path.rglob("*")):
        with suppress(OSError):
            size += file.stat().st_size if file.is_file() else 0
    return size


def cache_summary() -> dict[str, Any]:
    """The cache's `folder`, its size in `bytes`, and its number of `entries` for each backbone."""
    counts: Counter[str] = Counter()
    for path in filter(Path.is_dir, _ours()):
        with suppress(*_FAULTS), _open(path) as entries:
            if title := entries.get(_TITLE):
                counts[_as_bytes(title).decode()] += len(entries) - 1
    size = sum(map(_size, _ours()))
    return {"folder": str(cache_folder()), "bytes": size, "entries": dict(sorted(counts.items()))}


def clear_cache() -> int:
    """Delete the features, results and converted backbones, and nothing else. Returns the bytes."""
    freed = 0
    for path in _ours():
        freed += _size(path)
        with writing(path), suppress(FileNotFoundError):
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
    return freed
