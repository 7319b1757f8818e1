"""Running the user's own files of methods, cues or benchmarks. A model never names one."""

import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from unconfound.errors import UnconfoundError


def load_plugins(files: Iterable[str | os.PathLike[str]]) -> None:
    """Import each file once."""
    for file in files:
        path = Path(file).expanduser().resolve()
        name = f"unconfound_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
        if name in sys.modules:
            continue
        spec = importlib.util.spec_from_file_location(name, path)
        if not path.is_file() or spec is None or spec.loader is None:
            raise UnconfoundError(f"The plugin {file} is not a Python file. Check the path.")
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
