"""Stored datasets."""

from contextlib import AbstractContextManager
from functools import partial

import orjson
from pydantic import TypeAdapter

from kmeansd.datasets.buffers import ParsedDataset
from kmeansd.datasets.source import Source, open_source
from kmeansd.schemas.common import Page
from kmeansd.schemas.datasets import Dataset, Description
from kmeansd.schemas.serialization import to_json
from kmeansd.store.idempotency import IdempotencyKey
from kmeansd.store.serialization import Fields, decode_time, encode_blob, to_milliseconds
from kmeansd.store.versioned_objects import StagedObject, VersionedObjectStore

_FIELDS = ("description", "name", "version", "bytes", "created_at", "expires_at")
_DESCRIPTION, _DATASET = TypeAdapter[Description](Description), TypeAdapter[Dataset](Dataset)


class DatasetStore(VersionedObjectStore):
    """One tenant's datasets."""

    object_type, prefix = "dataset", "ds_"

    def stage(
        self, dataset_id: str, parsed: ParsedDataset[Description]
    ) -> AbstractContextManager[StagedObject]:
        """Stage `parsed` as `dataset_id`, to be published together with its job."""
        return self._stage_object(dataset_id, _encode_dataset(parsed))

    def add(
        self,
        parsed: ParsedDataset[Description],
        name: str | None,
        idempotency: IdempotencyKey | None,
    ) -> Dataset:
        """Store `parsed`, once for `idempotency`, as the next version of any `name`."""
        retention = to_milliseconds(self._connection.settings.retention_seconds)
        dataset_id = self._add_object(_encode_dataset(parsed), name, retention, idempotency)
        return self._read_dataset(dataset_id)

    def get(self, ref: str) -> Dataset:
        """Return the description of the dataset `ref`."""
        return self._read_dataset(self.resolve(ref))

    def open_source(self, dataset_id: str) -> Source:
        """Open the dataset `dataset_id`, even if it was deleted and only a job references it."""
        description = self._read_fields(dataset_id, ("description",))["description"]
        read_part = partial(self._connection.read_blob, self._get_key(dataset_id))
        return open_source(dataset_id, _DESCRIPTION.validate_json(description), read_part)

    def list_page(self, limit: int, after: str | None) -> Page[Dataset]:
        """Return up to `limit` datasets from the cursor `after`, newest first."""
        page, cursor = self._connection.read_page(self._tenant, "datasets", _FIELDS, limit, after)
        return Page[Dataset](items=[_decode_dataset(*item) for item in page], next=cursor)

    def _read_dataset(self, dataset_id: str) -> Dataset:
        return _decode_dataset(dataset_id, self._read_fields(dataset_id, _FIELDS))


def _encode_dataset(parsed: ParsedDataset[Description]) -> Fields:
    fields = {"description": to_json(parsed.description)}
    for name, content in parsed.parts.items():
        fields |= encode_blob(name, content)
    return fields


def _decode_dataset(dataset_id: str, fields: Fields) -> Dataset:
    identity = {"id": dataset_id, "name": fields["name"], "version": fields["version"]}
    identity["size_bytes"] = fields["bytes"]
    times = {name: decode_time(fields[name]) for name in ("created_at", "expires_at")}
    return _DATASET.validate_python(orjson.loads(fields["description"]) | identity | times)
