"""Putting a model's files on disk so that a reader always finds one whole model."""

import hashlib
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

from unconfound.errors import UnconfoundError
from unconfound.files import write_atomically, writing
from unconfound.outputs import OutputFolder

WEIGHTS = "model.safetensors"
DESCRIPTION = "model.json"
REPORT = "report.html"
FILES = (WEIGHTS, DESCRIPTION, REPORT)
# The description of a replacement that is under way. It counts once the new weights are in place.
NEXT_DESCRIPTION = ".next-model.json"


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def check_destination(folder: Path, overwrite: bool) -> None:
    """Fail now if a model could not, or should not, be written to `folder`."""
    OutputFolder.checked(folder, FILES, overwrite)


def write_folder(folder: Path, files: Mapping[str, bytes | str], overwrite: bool) -> None:
    """Write the files of a model. Other files in the folder are left alone."""
    check_destination(folder, overwrite)
    existed = folder.exists()
    staging = (folder if existed else folder.absolute().parent) / f".{uuid.uuid4().hex}.partial"
    try:
        with writing(folder):
            for name, content in files.items():
                write_atomically(staging / name, content, stands_for=folder / name)
            if not existed:
                staging.rename(folder)
                return
            _settle_interrupted_replacement(folder)
            (staging / DESCRIPTION).replace(folder / NEXT_DESCRIPTION)
            (staging / WEIGHTS).replace(folder / WEIGHTS)
            for other in staging.iterdir():
                other.replace(folder / other.name)
            (folder / NEXT_DESCRIPTION).replace(folder / DESCRIPTION)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def read_folder(folder: Path) -> tuple[bytes, bytes]:
    """The description and the weights."""
    if not folder.is_dir():
        hint = "Name the folder that holds it." if folder.exists() else "Check the path."
        raise UnconfoundError(f"There is no model folder at {folder}. {hint}")
    name = NEXT_DESCRIPTION if _next_description_counts(folder) else DESCRIPTION
    return _read_own_file(folder, name), _read_own_file(folder, WEIGHTS)


def _read_own_file(folder: Path, name: str) -> bytes:
    path = folder / name
    try:
        if not path.is_file():
            raise UnconfoundError(
                f"{folder} is not a whole model: it has no {name}. Name a folder that fit wrote."
            )
        if not path.resolve().is_relative_to(folder.resolve()):
            raise UnconfoundError(
                f"{path} is a link that leads out of the model's folder. Copy the file in instead."
            )
        return path.read_bytes()
    except OSError as error:
        raise UnconfoundError(f"Cannot read {path}: {error.strerror}. Check its rights.") from error


def _next_description_counts(folder: Path) -> bool:
    if not (folder / NEXT_DESCRIPTION).is_file() or not (folder / WEIGHTS).is_file():
        return False
    weights_checksum = checksum(_read_own_file(folder, WEIGHTS))
    return weights_checksum.encode() in _read_own_file(folder, NEXT_DESCRIPTION)


def _settle_interrupted_replacement(folder: Path) -> None:
    if _next_description_counts(folder):
        (folder / NEXT_DESCRIPTION).replace(folder / DESCRIPTION)
