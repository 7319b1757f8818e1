"""Turning a template into a page."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from unconfound._version import __version__
from unconfound.console import printable
from unconfound.inspection.evaluation.base import column_keys, weakest_rows
from unconfound.inspection.metrics import KINDS, shown, shown_interval
from unconfound.inspection.terminal import counted
from unconfound.report.pictures import short_path

_LONGEST_NAME = 80
_CUE_WORDS = {"file": "file properties", "background": "the background", "style": "the style"}
_CUE_WORDS |= {"hidden_site": "a hidden site"}


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(version=__version__, **values)


def clip(name: object, longest: int = _LONGEST_NAME) -> str:
    """A user's name as inert text of bounded length. Its middle is what goes."""
    text, half = printable(name), longest // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}"


def percent(fraction: float | None) -> str:
    return "\N{EN DASH}" if fraction is None else f"{fraction:.1%}"


def rough_percent(fraction: float) -> str:
    """For sentences: a whole number, unless that would pass for none or for all."""
    return f"{fraction:.1%}" if 0 < min(fraction, 1 - fraction) < 0.01 else f"{fraction:.0%}"


def listed(names: Sequence[str]) -> str:
    """Such as 'colour, position and scale'."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def cue_words(names: Sequence[str]) -> str:
    """Cues as the object of a sentence, where 'file' alone would puzzle."""
    return listed([_CUE_WORDS.get(name) or clip(name) for name in names])


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("unconfound.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (clip, counted, cue_words, listed, percent, rough_percent, short_path)
    environment.filters |= {function.__name__: function for function in filters}
    environment.filters["thousands"] = "{:,}".format
    environment.globals |= {"kinds": KINDS, "shown": shown, "shown_interval": shown_interval}
    environment.globals |= {"column_keys": column_keys, "weakest_rows": weakest_rows}
    return environment
