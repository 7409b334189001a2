"""Reads request bodies and enforces their size limits.

Starlette's body limit responds in plain text, and cannot set a different limit for each form part.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack
from tempfile import TemporaryFile
from typing import Annotated, BinaryIO

from fastapi import Depends, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from kmeansd.errors import MalformedRequestError, TooLargeError, quote, suggest_name
from kmeansd.settings import Settings
from service.dependencies import BackendDependency

# A small body is kept in memory; a large one is spooled to a file until the request completes.
# That file has no name, so the system frees it even if the process is killed.
Content = bytes | BinaryIO

_MAX_IN_MEMORY_BYTES = 2**18
_READ_BYTES, _WRITE_BYTES = 2**20, 2**21
_LIMIT_SETTINGS = {"file": "max_upload_bytes", "spec": "max_spec_bytes"}
_FORM_OVERHEAD_BYTES = 2**16


class _FieldTooLargeError(Exception):
    """A non-file form field exceeds `max_part_size`."""


class _FormParser(MultiPartParser):
    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        """Buffer `data[start:end]`. Only the size check can fail in this callback."""
        try:
            super().on_part_data(data, start, end)
        except MultiPartException:
            raise _FieldTooLargeError from None


class RequestBody:
    def __init__(self, request: Request, settings: Settings, cleanup: AsyncExitStack) -> None:
        self._request, self._settings, self._cleanup = request, settings, cleanup

    async def read_parts(self, required: str, *optional: str) -> dict[str, Content]:
        """Return the `required` and `optional` form parts. A non-form body is part `required`."""
        content_type = self._request.headers.get("content-type", "").lower()
        if not (content_type.startswith("multipart/form-data") and "boundary=" in content_type):
            return {required: await self._spool_chunks(self._stream_body(required))}
        names, parts = (required, *optional), {}
        for name, value in await self._parse_form(self._settings.max_spec_bytes if optional else 0):
            if name in parts:
                raise MalformedRequestError(f"The form has part {quote(name)} twice. Remove one.")
            if name not in names:
                suggestion = suggest_name(name, names)
                raise MalformedRequestError(f"The form part {quote(name)} is unknown. {suggestion}")
            parts[name] = await self._spool_chunks(self._limit_size(_iter_chunks(value), name))
        if required not in parts:
            raise MalformedRequestError(f"The form has no part named {quote(required)}. Add one.")
        return parts

    async def _parse_form(self, extra_bytes: int) -> list[tuple[str, str | UploadFile]]:
        stream = self._stream_body("file", extra_bytes + _FORM_OVERHEAD_BYTES)
        headers, limit = self._request.headers, self._settings.max_spec_bytes
        parser = _FormParser(headers, stream, max_files=4, max_fields=4, max_part_size=limit)
        try:
            form = await parser.parse()
        except _FieldTooLargeError:
            raise self._build_size_error("spec") from None
        except MultiPartException as error:
            raise MalformedRequestError(f"The form cannot be parsed: {error.message}") from None
        self._cleanup.push_async_callback(form.close)
        return form.multi_items()

    def _stream_body(self, part: str, extra_bytes: int = 0) -> AsyncGenerator[bytes]:
        content_length = int(self._request.headers.get("content-length", 0))
        if content_length > getattr(self._settings, _LIMIT_SETTINGS[part]) + extra_bytes:
            raise self._build_size_error(part)
        return self._limit_size(self._request.stream(), part, extra_bytes)

    async def _limit_size(
        self, chunks: AsyncIterator[bytes], part: str, extra_bytes: int = 0
    ) -> AsyncGenerator[bytes]:
        remaining_bytes = getattr(self._settings, _LIMIT_SETTINGS[part]) + extra_bytes
        async for chunk in chunks:
            remaining_bytes -= len(chunk)
            if remaining_bytes < 0:
                raise self._build_size_error(part)
            yield chunk

    async def _spool_chunks(self, chunks: AsyncIterator[bytes]) -> Content:
        head = bytearray()
        async for chunk in chunks:
            head += chunk
            if len(head) > _MAX_IN_MEMORY_BYTES:
                break
        else:
            return bytes(head)
        # Writing and deleting a large file can block on disk I/O, so both run in a thread.
        file = TemporaryFile()  # noqa: SIM115
        self._cleanup.push_async_callback(asyncio.to_thread, file.close)
        buffer, buffered_bytes = [bytes(head)], 0
        async for chunk in chunks:
            buffer.append(chunk)
            buffered_bytes += len(chunk)
            if buffered_bytes > _WRITE_BYTES:
                await asyncio.to_thread(file.writelines, buffer)
                buffer, buffered_bytes = [], 0
        await asyncio.to_thread(file.writelines, buffer)
        file.flush()
        return file

    def _build_size_error(self, part: str) -> TooLargeError:
        remedy = "Upload large data as a dataset." if part == "spec" else "Send less data."
        limit = self._settings.format_limit(_LIMIT_SETTINGS[part])
        return TooLargeError(f"The {part} exceeds the size limit in bytes, {limit}. {remedy}")


async def _iter_chunks(value: str | UploadFile) -> AsyncIterator[bytes]:
    if isinstance(value, str):
        yield value.encode()
    else:
        while chunk := await value.read(_READ_BYTES):
            yield chunk


async def _open_body(request: Request, backend: BackendDependency) -> AsyncIterator[RequestBody]:
    async with AsyncExitStack() as cleanup:
        yield RequestBody(request, backend.settings, cleanup)


BodyDependency = Annotated[RequestBody, Depends(_open_body)]
