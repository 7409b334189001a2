"""The /v1/decode route."""

from fastapi import APIRouter, Response

from kmeansd.artifacts.image_export import decode_vq
from kmeansd.store.connection import Connection
from service.authentication import Tenant
from service.dependencies import BackendDependency
from service.openapi import PROBLEM_RESPONSES
from service.request_body import BodyDependency

router = APIRouter(prefix="/v1/decode", tags=["images"], responses=PROBLEM_RESPONSES)

_FILE_SCHEMA = {"type": "string", "format": "binary", "description": "A job's encoded.vq."}
_BODY = {"required": True, "content": {"application/octet-stream": {"schema": _FILE_SCHEMA}}}


@router.post(
    "",
    operation_id="decode",
    response_class=Response,
    responses={200: {"content": {"image/png": {}}}},
    openapi_extra={"requestBody": _BODY},
)
async def decode_image(_: Tenant, body: BodyDependency, backend: BackendDependency) -> Response:
    """Decode a job's `encoded.vq`, sent as the body or the form part `file`, to its `image.png`."""
    file = (await body.read_parts("file"))["file"]
    # A small file can decode to a large image.
    png = await backend.process_pool.run(_decode_to_png, file, use_subprocess=True)
    return Response(png, media_type="image/png")


def _decode_to_png(connection: Connection, content: bytes) -> bytes:
    return decode_vq(content, connection.settings)
