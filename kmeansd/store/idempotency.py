"""Idempotency keys: a repeated request returns the object that the first one created."""

import hashlib
from typing import NamedTuple

import orjson

from kmeansd.store.connection import Connection


class IdempotencyKey(NamedTuple):
    """The digests of an Idempotency-Key header and of its request."""

    key: str
    digest: str


def hash_request(
    key: str | None, scope: str, request: object, content: bytes | None = None
) -> IdempotencyKey | None:
    """Hash the header `key`, unique within `scope`, with the JSON `request` and its `content`."""
    if not key:
        return None
    # Canonical, so that whitespace, key order and the multipart boundary do not matter.
    digest = hashlib.sha256(orjson.dumps(request, option=orjson.OPT_SORT_KEYS))
    digest.update(content or b"")
    return IdempotencyKey(hashlib.sha256(f"{scope}{key}".encode()).hexdigest(), digest.hexdigest())


def find_original_id(
    connection: Connection, tenant: str, idempotency: IdempotencyKey | None
) -> str | None:
    """Return the id that `idempotency` created for `tenant`. Raise if its request differed."""
    if idempotency is None:
        return None
    arguments = {"tenant": tenant, "idempotency": idempotency._asdict()}
    object_id = connection.run_script("objects/find_original", **arguments)
    return None if object_id is None else str(object_id.decode())
