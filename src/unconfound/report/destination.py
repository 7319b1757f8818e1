"""Where a command's report and its JSON go."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unconfound.console import note
from unconfound.model.folder import DESCRIPTION, REPORT, WEIGHTS
from unconfound.outputs import Content, OutputFolder


@dataclass(frozen=True)
class Destination:
    folder: OutputFolder
    page: str
    figures: str

    @classmethod
    def checked(
        cls, out: str | os.PathLike[str], name: str, overwrite: bool, others: Iterable[str] = ()
    ) -> "Destination":
        """Fail now, before the work, if the page, the JSON or `others` could not be written."""
        holds_model = any(Path(out, part).expanduser().exists() for part in (WEIGHTS, DESCRIPTION))
        page, figures = f"{name}.html" if holds_model else REPORT, f"{name}.json"
        return cls(OutputFolder.checked(out, [page, figures, *others], overwrite), page, figures)

    def write(self, page: str, figures: Any, others: Mapping[str, Content] | None = None) -> None:
        beside = {self.figures: json.dumps(figures, indent=1) + "\n", **(others or {})}
        self.folder.write({self.page: page, **beside})
        note(f"Wrote {self.folder.path / self.page}, with {' and '.join(beside)}.")
