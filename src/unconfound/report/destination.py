"""Where a command's report and its JSON go."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unconfound.console import note
from unconfound.errors import UnconfoundError
from unconfound.files import check_writable, write_atomically, writing
from unconfound.model.folder import DESCRIPTION, REPORT, WEIGHTS


@dataclass(frozen=True)
class Destination:
    page: Path
    figures: Path

    @classmethod
    def checked(cls, out: str | os.PathLike[str], name: str) -> "Destination":
        """Fail now, before the work, if the files could not be written in the folder `out`."""
        folder = Path(out).expanduser()
        with writing(folder):
            if folder.exists() and not folder.is_dir():
                raise UnconfoundError(f"{folder} is a file. Name a folder for the report.")
            holds_model = any((folder / part).exists() for part in (WEIGHTS, DESCRIPTION))
            paths = folder / (f"{name}.html" if holds_model else REPORT), folder / f"{name}.json"
            if blocked := next((path for path in paths if path.is_dir()), None):
                raise UnconfoundError(f"{blocked} is a folder. Move it, or write elsewhere.")
        check_writable(folder)
        return cls(*paths)

    def write(self, page: str, figures: Any) -> None:
        write_atomically(self.figures, json.dumps(figures, indent=1) + "\n")
        write_atomically(self.page, page)
        note(f"Wrote {self.page} and {self.figures.name}.")
