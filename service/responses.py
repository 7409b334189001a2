"""Responses that are serialized once, without FastAPI's response validation, or streamed."""

import logging
from collections.abc import Mapping
from typing import Any

import redis
from fastapi import Response
from fastapi.responses import StreamingResponse
from starlette.types import Send

from kmeansd.errors import KmeansdError
from kmeansd.schemas.serialization import to_json
from kmeansd.store.blobs import ByteStream

_JSON_MEDIA_TYPE = "application/json"

log = logging.getLogger(__name__)


class _StoreResponse(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        """Pass the chunks to `send`. After a store error, the server closes the connection."""
        try:
            await super().stream_response(send)
        except (KmeansdError, redis.RedisError) as error:
            log.warning("The response was aborted: %s", error)


def build_json_response(
    value: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Return `value` as JSON with `status` and `headers`. A bytes `value` is already JSON."""
    content = value if isinstance(value, bytes) else to_json(value)
    return Response(content, status, headers, _JSON_MEDIA_TYPE)


def build_stream_response(
    stream: ByteStream,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
    media_type: str = _JSON_MEDIA_TYPE,
) -> Response:
    """Send `stream` as `media_type` with `status` and `headers`, as fast as the client reads."""
    if stream.is_buffered:
        return Response(stream.read(), status, headers, media_type)
    # With the length, a client detects an aborted response even through an HTTP/1.0 proxy.
    headers = {**(headers or {}), "Content-Length": str(stream.size)}
    return _StoreResponse(stream.chunks, status, headers, media_type)
