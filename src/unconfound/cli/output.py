"""Printing results on standard output."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from unconfound.console import printable


class Result(Protocol):
    def text(self) -> str: ...

    def to_json(self) -> Any: ...


def show(text: str) -> None:
    print(printable(text, keep="\n"))


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=1))


def show_result(result: Result, as_json: bool) -> None:
    if as_json:
        show_json(result.to_json())
    else:
        show(result.text())


def show_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        show("  ".join(map(str.ljust, row, widths)).rstrip())


def show_fit(record: dict[str, Any], out: Path) -> None:
    if os.environ.get("RANK", "0") != "0":  # Under torchrun, one process speaks for all.
        return
    from unconfound.model.record import Record
    from unconfound.model.summary import summarise

    show("\n".join(summarise(Record.from_json(record))))
    show(f"Saved the model in {out}. Open {out / 'report.html'} to see the evidence.")


def show_adaptation(record: dict[str, Any], out: Path) -> None:
    from unconfound.model.record import Record
    from unconfound.model.summary import summarise_adaptation

    show("\n".join(summarise_adaptation(Record.from_json(record))))
    show(f"Saved the adapted model in {out}. It is for that site: keep the original for others.")


def show_methods(methods: list[dict[str, Any]]) -> None:
    show_table(
        [("method", "needs", "")]
        + [(m["name"], " ".join(m["needs"]), m["summary"]) for m in methods]
    )


def show_method(method: dict[str, Any]) -> None:
    show("\n".join(filter(None, [f"{method['name']}: {method['summary']}", method["reference"]])))
    for title, key in (("Its own", "settings"), ("Shared", "shared_settings")):
        if method[key]:
            show(f"\n{title} settings, with defaults for features / pixels / finetune:")
            show_table([(s["name"], _defaults(s["defaults"]), s["help"]) for s in method[key]])


def _defaults(by_regime: dict[str, Any]) -> str:
    values = ["auto" if value in (None, ()) else str(value).lower() for value in by_regime.values()]
    return values[0] if len(set(values)) == 1 else " / ".join(values)


def show_cache(summary: dict[str, Any]) -> None:
    show(f"{summary['folder']}: {summary['bytes'] / 1e6:,.1f} MB")
    show_table([(name, f"{count:,} features") for name, count in summary["entries"].items()])


def report_unreadable(files: Sequence[Any]) -> int:
    """Name the files that were left out, and return the exit status."""
    from unconfound.data.checking import list_bad

    for line in list_bad(files, prefix="error: cannot read "):
        print(line, file=sys.stderr)
    if files:
        print(f"Left out {len(files)}. Repair or replace them, and run again.", file=sys.stderr)
    return 2 if files else 0
