"""The server's routes."""

import asyncio
import json
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from starlette.datastructures import UploadFile

from unconfound._version import __version__
from unconfound.commands.models import PathLike
from unconfound.data.decoding import FileInMemory
from unconfound.server.access import HEALTH, AccessControl
from unconfound.server.limits import DEFAULT_LIMITS, Limits
from unconfound.server.model import ServedModel
from unconfound.server.page import render_page
from unconfound.server.uploads import FIELD, uploads

_WORKERS = 2  # One decodes while the other runs the model, which itself takes every core.
_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_FORM = {"type": "object", "required": [FIELD], "properties": {FIELD: _FILES}}
_REFUSALS = {
    400: "No files, or more than the limit.",
    401: "The server has a token, and the request lacks it.",
    403: "The request names another host, or comes from another site's page.",
    408: "The request took too long to arrive.",
    413: "The request is larger than the limit.",
    503: "The queue is full. Come back after the seconds in Retry-After.",
}


def create_app(
    model: PathLike,
    *,
    token: str | None = None,
    hosts: Collection[str] = (),
    limits: Limits = DEFAULT_LIMITS,
    device: str = "auto",
    backbone: str | None = None,
) -> FastAPI:
    """An ASGI application. Without a `token` it answers only to localhost and to `hosts`."""
    limits.check()
    served = ServedModel(model, device, backbone)
    page, page_headers = render_page(Path(model).absolute().name, served, limits)
    workers, queue = ThreadPoolExecutor(_WORKERS), asyncio.Semaphore(limits.max_queue)
    # FastAPI's own pages of documentation would load their scripts from another site.
    app = FastAPI(title="unconfound", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(AccessControl, token=token, hosts=hosts)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return Response(page, media_type="text/html", headers=page_headers)

    @app.get(HEALTH)
    async def health() -> dict[str, str]:
        """Answers once the model is ready, however long the queue is."""
        return {"status": "ok"}

    @app.post(
        "/predict",
        response_model=list[dict[str, str | float | bool | None]],
        responses={status: {"description": text} for status, text in _REFUSALS.items()},
        openapi_extra={
            "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}
        },
    )
    async def predict(request: Request, probabilities: bool = False) -> Response:
        """One entry for each file, in order, with the columns of `unconfound predict --details`.

        A file that cannot be read has only `path` and `error`.
        """

        def row(upload: UploadFile) -> dict[str, Any]:
            file = FileInMemory(upload.filename or "unnamed", upload.file.read())
            return served.row(file, probabilities, limits.max_megapixels)

        if queue.locked():
            raise HTTPException(503, "The server is busy. Try again shortly.", {"Retry-After": "1"})
        async with queue, uploads(request, limits) as files:
            rows = await asyncio.gather(
                *(asyncio.wrap_future(workers.submit(row, f)) for f in files)
            )
        return Response(json.dumps(rows), media_type="application/json")

    return app
