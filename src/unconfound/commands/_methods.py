"""`unconfound methods`"""

from typing import Any

from unconfound.methods import method_class, method_names
from unconfound.pipeline.configure import shared_settings
from unconfound.settings import describe

_AUTO_SUMMARY = "Audits the data, trains a few candidates, and picks one without test labels."


def methods(name: str | None = None) -> list[dict[str, Any]]:
    """Every method, or the named one, with what it needs and the settings that it takes."""
    names = ["auto", *sorted(method_names())] if name is None else [name.strip().lower()]
    return [_describe(name) for name in names]


def _describe(name: str) -> dict[str, Any]:
    kind = None if name == "auto" else method_class(name)
    defaults = kind.defaults if kind else {}
    return {
        "name": name,
        "summary": kind.summary if kind else _AUTO_SUMMARY,
        "reference": kind.reference if kind else "",
        "needs": [
            need for need in ("target", "groups", "classes") if kind and getattr(kind.needs, need)
        ],
        "settings": describe(kind.Settings, defaults) if kind else [],
        "shared_settings": [
            row for group in shared_settings() for row in describe(group, defaults)
        ],
    }
