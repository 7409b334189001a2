"""JSON serialization of all responses.

orjson writes NumPy arrays and already serialized fragments without converting them to lists.
"""

from typing import Any

import orjson
from pydantic import BaseModel

from kmeansd.schemas.common import PER_ROW
from kmeansd.schemas.jobs import SPECS, View

_PER_ROW_SPEC_KEYS = {"data"} | {
    name
    for spec_type in SPECS.values()
    for name, field in spec_type.model_fields.items()
    if PER_ROW in field.metadata
}


def to_json(value: Any, view: View = "full") -> bytes:
    """Serialize `view` of `value`. Non-finite numbers become null."""

    def get_fields(model: Any) -> dict[str, Any]:
        if not isinstance(model, BaseModel):
            raise TypeError(type(model))
        return {
            name: getattr(model, name)
            for name, field in type(model).model_fields.items()
            if not field.exclude and (view == "full" or PER_ROW not in field.metadata)
        }

    return orjson.dumps(value, get_fields, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_UTC_Z)


def summarize_spec(spec_json: bytes) -> bytes:
    """Return `spec_json` with its per-row arrays emptied.

    The keys stay, so that the summary matches the schema and its resubmission is rejected.
    """
    spec = orjson.loads(spec_json)
    empty_arrays = {
        key: list[Any]() for key in _PER_ROW_SPEC_KEYS if isinstance(spec.get(key), list)
    }
    return orjson.dumps(spec | empty_arrays) if empty_arrays else spec_json
