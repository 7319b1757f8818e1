"""The one error that bad input raises, and help with wording it."""

from collections.abc import Iterable
from difflib import get_close_matches


class UnconfoundError(ValueError):
    """Input that cannot be used. The message names the cause and the way out."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UnconfoundError:
    """The error for a mistyped method, cue, setting or benchmark."""
    choices = sorted(known)
    close = get_close_matches(name, choices, n=1)
    hint = f" Did you mean '{close[0]}'?" if close else ""
    return UnconfoundError(f"There is no {kind} '{name}'.{hint} Choose from: {', '.join(choices)}.")
