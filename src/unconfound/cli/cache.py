"""The `cache` command."""

from unconfound.cli import output
from unconfound.cli.arguments import (
    Json,
)
from unconfound.errors import UnconfoundError


def cache(action: str = "show", /, *, clear: bool = False, json: Json = False) -> None:
    """Show or clear the cache of features and downloads.

    Args:
        action: show or clear.
        clear: The same as the action clear.
    """
    from unconfound.backbones.cache import cache_summary, clear_cache

    if action not in ("show", "clear"):
        raise UnconfoundError(f"The cache has no action '{action}'. Choose show or clear.")
    if clear or action == "clear":
        clear_cache()
    summary = cache_summary()
    if json:
        output.show_json(summary)
    else:
        output.show_cache(summary)
