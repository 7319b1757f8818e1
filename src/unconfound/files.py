"""Writing files so that a crash or a full disk never leaves half of one."""

import errno
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from unconfound.errors import UnconfoundError


def cache_folder() -> Path:
    chosen = os.environ.get("UNCONFOUND_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("unconfound")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into a clear error."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            message = f"The disk that holds {path} is full. Free some space or write elsewhere."
        else:
            message = f"Cannot write {path}: {error.strerror or error}. Choose another place."
        raise UnconfoundError(message) from error


def write_atomically(path: Path, content: bytes | str, stands_for: Path | None = None) -> None:
    """Replace `path` with `content` (text as UTF-8) and keep its permissions, or leave it be.

    A staged file takes the permissions of the one that it `stands_for`, and errors name that one.
    """
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    replaced = stands_for or path
    with writing(replaced):
        if is_stream(path):
            path.write_bytes(data)
            return
        path = path.resolve()  # Write through a link, not over it.
        partial = path.with_name(f".{uuid.uuid4().hex}.partial")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                if replaced.exists():
                    _copy_permissions(replaced, partial)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _copy_permissions(source: Path, to: Path) -> None:
    """Group, owner, mode and access lists, as far as this user and file system may set them."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(to, -1, source.stat().st_gid)
            os.chown(to, source.stat().st_uid, -1)
    with suppress(OSError):
        shutil.copystat(source, to)


def is_stream(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device()


def check_writable(folder: Path) -> None:
    """Fail now, before any long work, if files could not be made in `folder`."""
    with writing(folder):
        nearest = next(p for p in (folder, *folder.absolute().parents) if p.exists())
        # Not `tempfile`: on Windows it takes a refusal for a name clash, and tries on and on.
        probe = nearest / f".{uuid.uuid4().hex}.partial"
        try:
            probe.write_bytes(bytes(4096))
        finally:
            if probe.exists():
                probe.unlink()
