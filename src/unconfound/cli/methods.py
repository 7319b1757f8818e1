"""The `methods` command."""

from unconfound.cli import output
from unconfound.cli.arguments import (
    Json,
    Plugins,
)
from unconfound.plugins import load_plugins


def methods(name: str | None = None, /, *, json: Json = False, plugin: Plugins = ()) -> None:
    """List the methods, or one method's settings.

    Args:
        name: The method.
    """
    from unconfound import commands

    load_plugins(plugin)
    described = commands.methods(name)
    if json:
        output.show_json(described)
    elif name is None:
        output.show_methods(described)
    else:
        output.show_method(described[0])
