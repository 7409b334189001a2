"""Model operations outside a job: import, renaming of clusters and synchronous prediction."""

from threading import Lock

from cachetools import TTLCache, cached

from kmeansd.analyses.table.predictor import RequestPredictor
from kmeansd.errors import ModelMismatchError, VersionConflictError
from kmeansd.readers.json_batches import parse_json
from kmeansd.schemas.kinds.predict import PredictRequest
from kmeansd.schemas.models import ModelEntry
from kmeansd.schemas.serialization import to_json
from kmeansd.schemas.validation import (
    apply_model_patch,
    parse_model,
    remove_model_metadata,
    validate,
)
from kmeansd.store.connection import Connection
from kmeansd.store.idempotency import hash_request
from kmeansd.store.models import ModelStore

_CACHE_SIZE, _CACHE_TTL_SECONDS = 64, 600


def import_model(
    connection: Connection, tenant: str, name: str, body: bytes, idempotency_key: str | None
) -> ModelEntry:
    """Validate the model document in `body`, and store it as the next version of `name`."""
    document = parse_json(body, "The model", connection.settings)
    parse_model(document)
    # Stored unmigrated, so that the release that wrote the document can still read its export.
    idempotency = hash_request(idempotency_key, "model ", name, body)
    return ModelStore(connection, tenant).add(remove_model_metadata(document), name, idempotency)


def patch_model(connection: Connection, tenant: str, ref: str, body: bytes) -> ModelEntry:
    """Store the model `ref`, with the `ModelPatch` in `body` applied, as its next version.

    If another version is stored meanwhile, a name is resolved again, and any other `ref` conflicts.
    """
    store, patch = ModelStore(connection, tenant), parse_json(body, "The body", connection.settings)
    while True:
        version, model = store.load(store.resolve(ref))
        try:
            return store.add_successor(version, apply_model_patch(model, patch))
        except VersionConflictError:
            if ref != version.name:
                raise


def predict_rows(connection: Connection, tenant: str, ref: str, body: bytes) -> bytes:
    """Apply the model `ref` to the rows in `body`, and return a `Prediction` as JSON."""
    # Never cached, so that a new version or a deletion takes effect immediately.
    model_id = ModelStore(connection, tenant).resolve(ref)
    request = validate(PredictRequest, parse_json(body, "The body", connection.settings))
    return to_json(_load_predictor(connection, tenant, model_id).predict(request.data))


@cached(TTLCache(_CACHE_SIZE, _CACHE_TTL_SECONDS), key=lambda _, *ids: ids, lock=Lock())
def _load_predictor(connection: Connection, tenant: str, model_id: str) -> RequestPredictor:
    version, model = ModelStore(connection, tenant).load(model_id)
    if model.kind != "kmeans":
        raise ModelMismatchError(
            f"A '{model.kind}' model applies to an image. Send one in a job of the kind 'predict'."
        )
    return RequestPredictor(version, model, connection.settings)
