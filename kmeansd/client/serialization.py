"""Serializes the caller's data and specs to request bodies."""

import io
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

import orjson
from pydantic import BaseModel

from kmeansd.errors import InvalidRequestError
from kmeansd.schemas.datasets import ReadOptions
from kmeansd.schemas.jobs import JobSpec

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from numpy.typing import NDArray

Rows: TypeAlias = "Sequence[Any] | NDArray[Any] | pd.DataFrame | pl.DataFrame"
# A string is a path.
Data: TypeAlias = "str | os.PathLike[str] | bytes | Rows"
AnySpec: TypeAlias = JobSpec | Mapping[str, Any]
AnyReadOptions: TypeAlias = ReadOptions | Mapping[str, Any]


def encode_json(value: Any) -> bytes:
    """Return `value` as JSON. It may contain schemas, data frames and NumPy arrays."""
    try:
        return orjson.dumps(value, _to_json_value, orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError as error:
        raise InvalidRequestError(f"The value cannot be serialized as JSON: {error}.") from None


def get_set_fields(options: BaseModel | Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields set in `options`. Defaults can depend on the data, so they are not sent."""
    if isinstance(options, BaseModel):
        return {key: value for key, value in options if key in options.model_fields_set}
    return dict(options)


def encode_read_options(options: AnyReadOptions) -> dict[str, Any]:
    """Return `options` as query parameters, with `column_types` as `name:type` pairs."""
    query = get_set_fields(options)
    if isinstance(types := query.get("column_types"), Mapping):
        query["column_types"] = ",".join(f"{name}:{type_}" for name, type_ in types.items())
    return query


def get_spec_fields(spec: AnySpec) -> dict[str, Any]:
    """Return the fields set in `spec`, with `kind` defaulting to "kmeans"."""
    return {"kind": "kmeans", **get_set_fields(spec)}


def _to_json_value(value: Any) -> Any:
    if isinstance(value, BaseModel | Mapping):
        return get_set_fields(value)
    if _is_frame(value):
        from kmeansd.client.dataframes import to_json_values

        return to_json_values(value)
    if _is_instance(value, "numpy", "ndarray", "generic"):
        return value.tolist()
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NaT or value is pandas.NA):
        return None
    # orjson serializes only the exact type, and a pandas `Timestamp` is a subclass.
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, range):
        return list(value)
    raise TypeError


@contextmanager
def open_data(data: Data) -> Iterator[BinaryIO]:
    """Open `data` as a seekable binary file, so that a retry can read it again."""
    if isinstance(data, str | os.PathLike):
        with Path(data).expanduser().open("rb") as file:
            yield file if file.seekable() else io.BytesIO(file.read())
    else:
        yield io.BytesIO(_serialize_data(data))


def _serialize_data(data: Any) -> bytes:
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    if _is_frame(data):
        from kmeansd.client.dataframes import to_arrow_ipc

        return to_arrow_ipc(data)
    if _is_instance(data, "numpy", "ndarray"):
        return _serialize_array(data)
    if isinstance(data, list | tuple):
        return encode_json(data)
    raise InvalidRequestError(
        "The data must be a path, a file's bytes, a NumPy array, a pandas or Polars frame, or a "
        f"list of rows, but is a {type(data).__name__}."
    )


def _serialize_array(array: "NDArray[Any]") -> bytes:
    import numpy as np

    file = io.BytesIO()
    if array.dtype.names:
        return encode_json(
            [dict(zip(array.dtype.names, row, strict=True)) for row in array.tolist()]
        )
    if array.dtype.kind in "OUT":
        return encode_json(array)
    if array.dtype == np.uint8 and array.shape[2:] in ((3,), (4,)):
        from PIL import Image

        Image.fromarray(array).save(file, "png", compress_level=1)
    else:
        is_masked = isinstance(array, np.ma.MaskedArray)
        np.save(file, np.ma.filled(array.astype(float), np.nan) if is_masked else array)
    return file.getvalue()


def _is_frame(value: Any) -> bool:
    return any(
        _is_instance(value, library, "DataFrame", "Series") for library in ("pandas", "polars")
    )


def _is_instance(value: Any, library: str, *type_names: str) -> bool:
    """Check `value` against `type_names`. If it matches, `library` is already imported."""
    module = sys.modules.get(library)
    return bool(module) and isinstance(value, tuple(getattr(module, name) for name in type_names))
