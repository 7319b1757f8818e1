"""Writing an explanation into a folder that may hold the user's own files."""

import io
import json
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from unconfound.errors import UnconfoundError
from unconfound.files import check_writable, write_atomically, writing
from unconfound.inspection.explanation import Explanation
from unconfound.report.explanation import (
    COUNTERFACTUALS,
    explanation_figures,
    explanation_page,
    explanation_pictures,
)

PAGE = "index.html"
FIGURES = "explanation.json"
# Every file carries this near its start. No file without it is replaced or removed.
_MARK = "written by unconfound explain"
_MARKED_WITHIN = 128


def check_folder(folder: Path) -> None:
    """Fail now, before the work, if an explanation could not be written in `folder`."""
    with writing(folder):
        if folder.exists() and not folder.is_dir():
            raise UnconfoundError(f"{folder} is a file. Name a folder for the pictures.")
    _refuse_to_replace_others(folder, [PAGE, FIGURES])
    check_writable(folder)


def write_explanation(found: Explanation, folder: Path) -> list[Path]:
    """Replace any earlier explanation in `folder`, and return the new pictures."""
    pictures = {name: _png(picture) for name, picture in explanation_pictures(found)}
    files: dict[str, bytes | str] = {
        FIGURES: json.dumps({"origin": _MARK} | explanation_figures(found), indent=1) + "\n",
        PAGE: f"<!-- {_MARK} -->\n{explanation_page(found)}",
    }
    _refuse_to_replace_others(folder, [*pictures, *files])
    outdated = _earlier_pictures(folder) - set(pictures)
    for name, content in (pictures | files).items():
        write_atomically(folder / name, content)
    with writing(folder):
        for path in folder.glob("*.png"):
            if path.name in outdated and _is_ours(path):
                path.unlink()
    return [folder / name for name in pictures]


def _png(picture: Image.Image) -> bytes:
    file, notes = io.BytesIO(), PngInfo()
    notes.add_text("Comment", _MARK)
    picture.save(file, "png", pnginfo=notes, compress_level=1)  # Photos gain little from more.
    return file.getvalue()


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK.encode() in file.read(_MARKED_WITHIN)


def _refuse_to_replace_others(folder: Path, names: list[str]) -> None:
    with writing(folder):
        for path in (folder / name for name in names):
            if path.exists() and not _is_ours(path):
                raise UnconfoundError(
                    f"{path} exists, and explain did not write it. Choose another folder."
                )


def _earlier_pictures(folder: Path) -> set[str]:
    try:
        images = json.loads((folder / FIGURES).read_bytes())["images"]
        return {COUNTERFACTUALS, *(name for image in images for name in image["pictures"].values())}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return set()  # There is none, or it was edited: leave its pictures where they are.
