"""`unconfound serve`"""

import ipaddress
import os
import re
import secrets
import socket
from contextlib import suppress
from importlib.util import find_spec

from unconfound.errors import UnconfoundError
from unconfound.server.limits import DEFAULT_LIMITS, Limits

TOKEN_VARIABLE = "UNCONFOUND_TOKEN"
_TOKEN = re.compile(r"[A-Za-z0-9._~-]{16,}")
_SECONDS_TO_FINISH = 10


def serve(
    model: str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
    device: str = "auto",
    backbone: str | None = None,
) -> None:
    """Print the page's link once the model is ready, and answer until interrupted."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "python_multipart"))):
        raise UnconfoundError(
            "serve needs the extra 'serve'. Install it with pip install \"unconfound[serve]\", or "
            "in a serving install with pip install fastapi uvicorn python-multipart."
        )
    import uvicorn

    from unconfound.server.app import create_app

    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        token, name = token_for(address, token), link_name(host, address)
        app = create_app(
            model, token=token, hosts=[name], limits=limits, device=device, backbone=backbone
        )
        link = f"http://{name}:{port}/" + (f"?token={token}" if token else "")
        print(f"Open {link} in a browser. Ctrl-C stops the server.", flush=True)
        # No log of requests: it would hold the token.
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, timeout_graceful_shutdown=_SECONDS_TO_FINISH
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def token_for(address: str, given: str | None) -> str | None:
    """The user's token, or a new one if other machines can reach the address."""
    token = os.environ.get(TOKEN_VARIABLE) if given is None else given
    if token is None:
        return None if ipaddress.ip_address(address).is_loopback else secrets.token_urlsafe(18)
    if not _TOKEN.fullmatch(token):
        raise UnconfoundError(
            "A token needs at least 16 letters, digits or any of . _ ~ -. Choose such a one for "
            f"--token or {TOKEN_VARIABLE}, or give none."
        )
    return token


def link_name(host: str, address: str) -> str:
    if ipaddress.ip_address(address).is_unspecified:
        return socket.gethostname()
    return f"[{host}]" if ":" in host else host


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        raise UnconfoundError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --port or --host."
        ) from error
    # Connections inherit this. Without it, each answer waits for an acknowledgement of its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
