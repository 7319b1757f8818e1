"""Who may use the server."""

import secrets
from collections.abc import Collection

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

HEALTH = "/health"
_THIS_MACHINE = ("localhost", "127.0.0.1", "[::1]")


class AccessControl:
    """With a token, whoever has it. Without one, programs and the server's own page, locally.

    A browser lets any site send a form to localhost, or point a name of its own there. So a server
    without a token checks both the name that it was called by and the page that called it.
    """

    def __init__(self, app: ASGIApp, token: str | None, hosts: Collection[str]) -> None:
        self._app, self._token = app, token
        self._hosts = {*_THIS_MACHINE, *(host.lower() for host in hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] == "http":
            request = Request(scope)
            refusal = _check_token(request, self._token) if self._token else self._local(request)
        await (refusal or self._app)(scope, receive, send)

    def _local(self, request: Request) -> JSONResponse | None:
        host = request.headers.get("host", "").lower()
        name, _, port = host.rpartition(":")
        if (name if port.isdecimal() else host) not in self._hosts:
            detail = "This server answers only to localhost. For other names, give it --token."
            return JSONResponse({"detail": detail}, 403)
        own_origin = f"{request.scope['scheme']}://{host}"
        is_foreign = request.headers.get("origin", own_origin) != own_origin
        is_embedded = (  # A browser names no origin for a picture or a frame. A link is welcome.
            request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
            and request.headers.get("sec-fetch-dest") != "document"
        )
        if is_foreign or is_embedded:
            detail = "This server does not answer other sites' pages. Use its own page."
            return JSONResponse({"detail": detail}, 403)
        return None


def _check_token(request: Request, token: str) -> JSONResponse | None:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    given = bearer if scheme.lower() == "bearer" else request.query_params.get("token", "")
    if request.scope["path"] == HEALTH or secrets.compare_digest(given.encode(), token.encode()):
        return None
    detail = (
        "This server needs its token. Open the whole link that it printed when it started, or send "
        "the header 'Authorization: Bearer TOKEN'."
    )
    return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
