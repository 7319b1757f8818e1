"""Reading the files of a request, within the limits."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException, Request
from starlette.datastructures import FormData, UploadFile
from starlette.requests import ClientDisconnect
from starlette.types import Message

from unconfound.server.limits import Limits

FIELD = "file"
_MOST_OTHER_FIELDS = 16


@asynccontextmanager
async def uploads(request: Request, limits: Limits) -> AsyncIterator[list[UploadFile]]:
    """Large ones wait in temporary files that have no name, and that are gone after the block."""
    form = await _read_form(request, limits)
    try:
        files = [part for part in form.getlist(FIELD) if isinstance(part, UploadFile)]
        if not files or len(files) < len(form.getlist(FIELD)):
            raise HTTPException(
                400,
                f"Send the images themselves, as form files named '{FIELD}', as in: "
                f"curl -F {FIELD}=@photo.jpg. The server opens no path and no address.",
            )
        yield files
    finally:
        await form.close()


async def _read_form(request: Request, limits: Limits) -> FormData:
    received = 0

    def check_size(size: int) -> None:
        if size > limits.max_megabytes * 1e6:
            raise HTTPException(
                413,
                f"A request may hold at most {limits.max_megabytes:g} MB. "
                "Send fewer or smaller files.",
            )

    async def receive() -> Message:
        """Counts the bytes, since a request need not declare its length."""
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        check_size(received)
        return message

    check_size(int(request.headers.get("content-length", 0)))
    try:
        async with asyncio.timeout(limits.max_upload_seconds):
            counted = Request(request.scope, receive)
            return await counted.form(max_files=limits.max_files, max_fields=_MOST_OTHER_FIELDS)
    except (TimeoutError, ClientDisconnect) as error:
        raise HTTPException(
            408,
            f"The request did not arrive whole within {limits.max_upload_seconds:g} seconds. "
            "Send fewer or smaller files.",
        ) from error
