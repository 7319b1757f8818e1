"""Keeping this computer's paths out of model.json. This module imports no torch.

A backbone in a local folder is saved as `./NAME`, and its whole path is noted beside the cache.
On another computer it is looked for in the working folder, or named with --backbone.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from unconfound.console import warn
from unconfound.errors import UnconfoundError
from unconfound.files import cache_folder, write_atomically

Json = dict[str, Any]


def without_folders(name: str) -> str:
    """A path as `./NAME`. Any other name stays as it is."""
    path = PureWindowsPath(name)  # It reads both kinds of separator.
    is_nested = len(path.parts) > 1 and os.path.exists(name)  # noqa: PTH110 (never raises)
    is_path = path.anchor or name.startswith((".", "~")) or is_nested
    return f"./{path.name}" if is_path else name


def hide_paths(description: Json) -> None:
    places = list(_backbone_names(description))
    given = [holder[key] for holder, key in places]
    for holder, key in places:
        holder[key] = without_folders(holder[key])
    if given != [holder[key] for holder, key in places]:
        try:
            write_atomically(_note(description), json.dumps(given))
        except UnconfoundError as error:
            warn(f"This model will need --backbone, as its place could not be noted. {error}")


def restore_paths(description: Json) -> None:
    with suppress(OSError, ValueError):
        given = json.loads(_note(description).read_bytes())
        for (holder, key), name in zip(list(_backbone_names(description)), given, strict=True):
            holder[key] = name


def _backbone_names(description: Json) -> Iterator[tuple[Json, str]]:
    """Each dictionary and key at which a backbone is named."""
    spec, record = description["preprocessing"], description["record"]
    towers = [tower for tower in (spec.get("views") or {}).values() if isinstance(tower, dict)]
    places = [(spec, "backbone"), (record["request"], "backbone")]
    places += [(record["settings"], "words"), (record["request"]["settings"], "words")]
    places += [(tower, "name") for tower in towers]
    return ((holder, key) for holder, key in places if isinstance(holder.get(key), str))


def _note(description: Json) -> Path:
    names = [holder[key] for holder, key in _backbone_names(description)]
    digest = hashlib.sha256(repr((description["weights_sha256"], names)).encode()).hexdigest()
    return cache_folder() / "backbone-folders" / f"{digest[:32]}.json"
