"""Benchmarks of time and memory: `unconfound bench speed`, `scale` and `resolution`."""

import json
import os
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unconfound.benchmarks.performance.resolution import measure_resolutions
from unconfound.benchmarks.performance.scale import measure_scale
from unconfound.benchmarks.performance.speed import measure_speed
from unconfound.console import warn
from unconfound.outputs import OutputFolder

Row = dict[str, Any]

MEASUREMENTS: dict[str, tuple[str, Callable[[Path | None, str], Iterator[Row]]]] = {
    "speed": ("Each fast path beside its plain baseline, in one run.", measure_speed),
    "scale": ("Time and peak memory from 10,000 to 100,000 images.", measure_scale),
    "resolution": ("The default backbone's accuracy and time at each size.", measure_resolutions),
}


@dataclass(frozen=True)
class Measured:
    rows: list[Row]

    def to_json(self) -> list[Row]:
        return self.rows

    def text(self) -> str:
        """A Markdown table, and the machine that it was measured on."""
        columns = list(self.rows[0])
        lines = [columns, ["---"] * len(columns)]
        lines += [[_cell(row[column]) for column in columns] for row in self.rows]
        table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return f"{table}\n\n{platform.system()} {platform.machine()}, {os.cpu_count()} cores"


def measure(
    name: str,
    data: Path | None,
    out: Path | None,
    device: str = "auto",
    *,
    splits: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Measured:
    """For `speed`, `splits` chooses rows, and `settings` their sizes."""
    names = ("results.md", "results.json")
    folder = None if out is None else OutputFolder.checked(out, names, overwrite)
    if name == "speed":
        measured = Measured(list(measure_speed(data, device, splits, settings)))
    else:
        if splits or settings:
            warn(f"bench {name} has no use for --splits or --set.")
        measured = Measured(list(MEASUREMENTS[name][1](data, device)))
    if folder is not None:
        contents = measured.text() + "\n", json.dumps(measured.rows, indent=1)
        folder.write(dict(zip(names, contents, strict=True)))
    return measured


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
