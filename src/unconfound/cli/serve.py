"""The `serve` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unconfound import server
from unconfound.cli.arguments import Device, MovedBackbone, Plugins
from unconfound.plugins import load_plugins
from unconfound.server.limits import DEFAULT_LIMITS, Limits


def serve(
    model: Path,
    /,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    backbone: MovedBackbone = None,
    device: Device = "auto",
    plugin: Plugins = (),
    limits: Annotated[Limits, Parameter(name="*", group="Limits")] = DEFAULT_LIMITS,
) -> None:
    """Answer over HTTP, with a page on which to drop images.

    Args:
        model: A folder that fit wrote, or a file that export wrote.
        host: The address to listen on. 0.0.0.0 lets other machines in, with a token.
        port: 0 takes any free one.
        token: What each request must show. By default UNCONFOUND_TOKEN, or a new one if needed.
    """
    load_plugins(plugin)
    server.serve(
        model, host=host, port=port, token=token, limits=limits, device=device, backbone=backbone
    )
