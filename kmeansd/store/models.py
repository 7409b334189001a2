"""Stored models. Versions do not expire."""

from typing import Any, NamedTuple

import orjson

from kmeansd.schemas.common import Page
from kmeansd.schemas.models import MODELS, AnyModel, ModelDocument, ModelEntry, ModelVersion
from kmeansd.schemas.serialization import to_json
from kmeansd.store.idempotency import IdempotencyKey
from kmeansd.store.serialization import Fields, decode_time, encode_blob, generate_id
from kmeansd.store.versioned_objects import VersionedObjectStore

_FIELDS = ("kind", "name", "version", "created_at", "job")


class LoadedModel(NamedTuple):
    """A model's identity and its document."""

    version: ModelVersion
    model: AnyModel


class ModelStore(VersionedObjectStore):
    """One tenant's models."""

    object_type, prefix = "model", "mdl_"

    def add(
        self, document: dict[str, Any], name: str, idempotency: IdempotencyKey | None
    ) -> ModelEntry:
        """Store `document` unmigrated, once for `idempotency`, as the next version of `name`."""
        fields = _encode_document(document["kind"], document)
        return self._read_entry(self._add_object(fields, name, None, idempotency))

    def add_successor(self, previous: ModelVersion, model: ModelDocument) -> ModelEntry:
        """Store `model` as the next version if `previous` is the newest, or raise a conflict."""
        model_id = self._add_object(encode_model(model), previous.name, None, None, previous.id)
        return self._read_entry(model_id)

    def get_next_version(self, name: str) -> ModelVersion:
        """Return a new id with the next version number of `name`, which is not reserved."""
        last_version = int(self._connection.redis.hget(self._get_key("models:versions"), name) or 0)
        return ModelVersion(id=generate_id(self.prefix), name=name, version=last_version + 1)

    def export(self, ref: str) -> bytes:
        """Return the metadata and document of the model `ref`, as one JSON object."""
        entry = self._read_entry(self.resolve(ref))
        document = orjson.loads(self._read_document(entry.id))
        return to_json(entry.model_dump(exclude={"kind"}) | document)

    def load(self, model_id: str) -> LoadedModel:
        """Load the model `model_id`, even if it was deleted and only a job references it."""
        entry = self._read_entry(model_id)
        model = MODELS[entry.kind].model_validate_json(self._read_document(model_id))
        return LoadedModel(ModelVersion(id=entry.id, name=entry.name, version=entry.version), model)

    def list_page(self, limit: int, after: str | None) -> Page[ModelEntry]:
        """Return up to `limit` models from the cursor `after`, newest first."""
        page, cursor = self._connection.read_page(self._tenant, "models", _FIELDS, limit, after)
        return Page[ModelEntry](items=[_decode_entry(*item) for item in page], next=cursor)

    def _read_entry(self, model_id: str) -> ModelEntry:
        return _decode_entry(model_id, self._read_fields(model_id, _FIELDS))

    def _read_document(self, model_id: str) -> bytes:
        return b"".join(self._connection.read_blob(self._get_key(model_id), "document"))


def encode_model(model: ModelDocument) -> Fields:
    """Return the hash fields of `model`."""
    return _encode_document(model.kind, model)


def _encode_document(kind: str, document: object) -> Fields:
    return {"kind": kind, **encode_blob("document", to_json(document))}


def _decode_entry(model_id: str, fields: Fields) -> ModelEntry:
    created_at = decode_time(fields["created_at"])
    return ModelEntry.model_validate(fields | {"id": model_id, "created_at": created_at})
