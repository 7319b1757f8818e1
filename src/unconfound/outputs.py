"""The one rule for `--out`.

A file is replaced or deleted unasked only if unconfound wrote it and nobody has edited it since.
Each folder of outputs keeps their checksums in a hidden ledger, which travels with it. Models are
left out of the ledger: they are costly to make again, so replacing one always takes `overwrite`.
"""

import hashlib
import itertools
import json
import os
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from unconfound.console import warn
from unconfound.errors import UnconfoundError
from unconfound.files import check_writable, is_stream, write_atomically, writing

LEDGER = ".unconfound-outputs.json"
_CHECKSUMS = "sha256 of the files that unconfound wrote"

Content = bytes | str


@dataclass(frozen=True)
class OutputFolder:
    """Names are paths within the folder, with forward slashes."""

    path: Path
    overwrite: bool = False

    @classmethod
    def checked(
        cls, out: str | os.PathLike[str], names: Iterable[str], overwrite: bool
    ) -> "OutputFolder":
        """Fail now, before the work, if these files could not or should not be written."""
        folder = cls(Path(out).expanduser(), overwrite)
        with writing(folder.path):
            if os.path.lexists(folder.path) and not folder.path.is_dir():
                raise UnconfoundError(f"{folder.path} is not a folder. Name a folder to write in.")
            ledger = folder._ledger()
            for name in [*names, LEDGER]:
                path = folder.path / name
                if path.is_dir():
                    raise UnconfoundError(f"{path} is a folder. Move it, or choose another --out.")
                if not overwrite and folder._holds_work(name, ledger):
                    fact = "has been edited since it was written" if name in ledger else "exists"
                    raise UnconfoundError(
                        f"{path} {fact}. Choose another --out, or replace it with --overwrite "
                        "(overwrite=True in Python)."
                    )
        check_writable(folder.path)
        return folder

    def write(self, files: Mapping[str, Content], protected: bool = False) -> None:
        """`protected` files, such as models, are kept out of the ledger."""
        for name, content in files.items():
            self._make_way(name)
            write_atomically(self.path / name, content)
        if not protected:
            self.record(files)

    def record(self, names: Iterable[str]) -> None:
        """Enter files that unconfound has just written in the ledger."""
        with writing(self.path):
            kept = {
                name: old for name, old in self._ledger().items() if (self.path / name).exists()
            }
            ledger = kept | {name: _checksum(self.path / name) for name in names}
        self._make_way(LEDGER)
        write_atomically(self.path / LEDGER, json.dumps({_CHECKSUMS: ledger}, indent=1) + "\n")

    def delete_unedited(self, pattern: str, keep: Container[str]) -> None:
        """Delete earlier outputs whose names match. Even with `overwrite`, all other files stay."""
        with writing(self.path):
            ledger = self._ledger()
            for name in ledger.keys() & {path.name for path in self.path.glob(pattern)}:
                if name not in keep and not self._holds_work(name, ledger):
                    (self.path / name).unlink()

    def free_name(self, name: str) -> str:
        """`name`, or the first of name-2, name-3... that holds nobody's work."""
        stem, _, suffix = name.rpartition(".")
        names = itertools.chain([name], (f"{stem}-{n}.{suffix}" for n in itertools.count(2)))
        with writing(self.path):
            ledger = self._ledger()
            return next(name for name in names if not self._holds_work(name, ledger))

    def _make_way(self, name: str) -> None:
        """Keep a file that was made or edited after the check, so that neither work is lost."""
        path = self.path / name
        with writing(path):
            if not self.overwrite and path.exists() and self._holds_work(name, self._ledger()):
                copies = (path.with_name(f"{path.name}.{n}.bak") for n in itertools.count(1))
                copy = path.rename(next(copy for copy in copies if not os.path.lexists(copy)))
                warn(f"{path} was not as unconfound left it, so it is kept as {copy.name}.")

    def _holds_work(self, name: str, ledger: Mapping[str, str]) -> bool:
        path = self.path / name
        if not path.is_file():
            return path.exists()
        if (name == LEDGER and ledger) or not path.stat().st_size:
            return False
        return name not in ledger or ledger[name] != _checksum(path)

    def _ledger(self) -> dict[str, str]:
        try:
            return dict(json.loads((self.path / LEDGER).read_bytes())[_CHECKSUMS])
        except (OSError, ValueError, LookupError, TypeError):
            return {}


@dataclass(frozen=True)
class OutputFile:
    """One file under the same rule, or a pipe."""

    path: Path
    folder: OutputFolder | None

    @classmethod
    def checked(cls, out: str | os.PathLike[str], overwrite: bool) -> "OutputFile":
        path = Path(out).expanduser()
        with writing(path):
            if is_stream(path):
                return cls(path, None)
            if path.is_dir():
                raise UnconfoundError(f"{path} is a folder. Name a file to write.")
            path = path.resolve() if path.is_symlink() else path
        return cls(path, OutputFolder.checked(path.parent, [path.name], overwrite))

    def write(self, content: Content, protected: bool = False) -> None:
        if self.folder is None:
            write_atomically(self.path, content)
        else:
            self.folder.write({self.path.name: content}, protected)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
