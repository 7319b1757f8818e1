"""Variation factors that can be named, measured and intervened on.

Every module in this folder is imported, so a new cue needs only its own file.
"""

from importlib import import_module
from pkgutil import iter_modules

from unconfound.cues.cue import Cue, cue_names, get_cue, register_cue, resolve_cues
from unconfound.cues.intervention import IntervenedImages, Intervention

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = [
    "Cue",
    "IntervenedImages",
    "Intervention",
    "cue_names",
    "get_cue",
    "register_cue",
    "resolve_cues",
]
