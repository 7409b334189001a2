"""The base of the dataset and model stores: refs, versions and staged writes."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, ClassVar, NamedTuple

import redis

from kmeansd.datasets.buffers import InterleavedColumns
from kmeansd.errors import NotFoundError, VersionConflictError, quote
from kmeansd.schemas.common import is_valid_name
from kmeansd.store.connection import Connection
from kmeansd.store.idempotency import IdempotencyKey
from kmeansd.store.keys import get_object_key
from kmeansd.store.serialization import (
    Fields,
    generate_id,
    get_field_size,
    split_into_batches,
    to_milliseconds,
)

# A staged object expires if its process dies.
_STAGING_TTL_SECONDS = 600


class StagedObject(NamedTuple):
    """An object that is partly written and not yet visible."""

    id: str
    field_count: int  # written so far; the publishing script verifies it
    last_batch: Fields  # for the publishing script, so that a small object takes one write


class VersionedObjectStore:
    """One tenant's immutable objects. A `ref` is an id, `NAME` or `NAME@VERSION`."""

    object_type: ClassVar[str]
    prefix: ClassVar[str]  # of ids

    def __init__(self, connection: Connection, tenant: str) -> None:
        self._connection, self._tenant = connection, tenant
        self._collection = f"{self.object_type}s"

    def resolve(self, ref: str) -> str:
        """Return the id of the newest object that matches `ref`."""
        if (object_id := self._run_script("objects/resolve", ref=self._parse_ref(ref))) is None:
            raise self._build_not_found_error(ref)
        return str(object_id.decode())

    def delete(self, ref: str) -> None:
        """Delete every object that matches `ref`."""
        if not self._run_script("objects/delete", ref=self._parse_ref(ref)):
            raise self._build_not_found_error(ref)

    def discard_staged(self, object_id: str) -> None:
        """Delete the staged object `object_id`, unless it has been published."""
        self._run_script("objects/discard_staged", id=object_id)

    @contextmanager
    def _stage_object(self, object_id: str, fields: Fields) -> Iterator[StagedObject]:
        """Write `fields` without indexing them. An exception in the block discards them."""
        *batches, last_batch = split_into_batches(fields)
        if batches:
            self._run_script(
                "objects/begin_staging",
                id=object_id,
                size=sum(map(get_field_size, fields.values())),
                ttl=to_milliseconds(_STAGING_TTL_SECONDS),
                quotas=self._connection.quotas,
            )
        try:
            # One batch is built and sent while Redis syncs the other.
            with ThreadPoolExecutor(2) as threads:
                field_count = sum(threads.map(partial(self._write_batch, object_id), batches))
            yield StagedObject(object_id, field_count, _materialize_fields(last_batch))
        except BaseException:
            with suppress(redis.RedisError):
                self.discard_staged(object_id)
            raise

    def _write_batch(self, object_id: str, batch: Fields) -> int:
        key, pipeline = self._get_key(object_id), self._connection.redis.pipeline()
        pipeline.hset(key, mapping=_materialize_fields(batch))
        pipeline.expire(key, _STAGING_TTL_SECONDS).execute()
        return len(batch)

    def _add_object(
        self,
        fields: Fields,
        name: str | None,
        retention: int | None,
        idempotency: IdempotencyKey | None,
        expected_id: str | None = None,
    ) -> str:
        with self._stage_object(generate_id(self.prefix), fields) as staged:
            arguments: dict[str, Any] = {
                "name": name,
                "retention": retention,
                "quotas": self._connection.quotas,
            }
            arguments |= {"id": staged.id, "field_count": staged.field_count}
            arguments |= {"expected_id": expected_id}
            arguments |= {"idempotency": idempotency and idempotency._asdict()}
            outcome = self._run_script("objects/publish_staged", staged.last_batch, **arguments)
            if outcome == b"version_conflict":
                raise VersionConflictError(
                    f"That version of {quote(name)} is not the newest. Read the newest version, "
                    "and send the change again."
                )
            if (object_id := str(outcome.decode())) != staged.id:
                self.discard_staged(staged.id)
        return object_id

    def _read_fields(self, object_id: str, names: tuple[str, ...]) -> Fields:
        """Read the fields `names`. Every object of this type must have `names[0]`."""
        fields = self._connection.read_fields(self._get_key(object_id), names)
        if fields[names[0]] is None:
            raise self._build_not_found_error(object_id)
        return fields

    def _get_key(self, object_id: str) -> str:
        return get_object_key(self._tenant, object_id)

    def _run_script(self, script: str, fields: Fields | None = None, **arguments: Any) -> Any:
        arguments |= {"tenant": self._tenant, "collection": self._collection}
        return self._connection.run_script(script, fields, **arguments)

    def _parse_ref(self, ref: str) -> dict[str, str]:
        """Validate `ref` strictly, because its parts become part of a key."""
        name, separator, version = ref.partition("@")
        if re.fullmatch(rf"{self.prefix}[0-9a-f]+", ref):
            return {"id": ref}
        if is_valid_name(name) and not separator:
            return {"name": name}
        if is_valid_name(name) and re.fullmatch(r"[0-9]{1,15}", version):
            return {"name": name, "version": version}
        raise self._build_not_found_error(ref)

    def _build_not_found_error(self, ref: str) -> NotFoundError:
        return NotFoundError(
            f"There is no {self.object_type} {quote(ref)}. GET /v1/{self._collection} lists them."
        )


def _materialize_fields(fields: Fields) -> Fields:
    return {
        name: bytes(value) if isinstance(value, InterleavedColumns) else value
        for name, value in fields.items()
    }
