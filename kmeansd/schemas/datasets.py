"""Read options, and the descriptions of table and image datasets."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from kmeansd.schemas.common import JobWarning, ResponseModel

ColumnType = Literal["number", "boolean", "datetime", "text"]
DeclaredType = Literal["number", "boolean", "datetime", "date_dmy", "date_mdy", "text", "id"]
DateOrder = Literal["dmy", "mdy"]

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
Delimiter = Annotated[
    str,
    Field(pattern=r"^[\t !#-/:-@\[-`{-~]$"),
    BeforeValidator(lambda value: _DELIMITER_NAMES.get(value, value)),
]


_TYPE_PAIR = re.compile(rf"(.+?):\s*({'|'.join(get_args(DeclaredType))})\s*(?:,|$)", re.DOTALL)


def _split_values(value: Any) -> Any:
    """Split a string, or each string of a list, at commas."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        return value
    return [part.strip() for item in items for part in str(item).split(",")]


def _parse_type_pairs(value: Any) -> Any:
    """Parse `name:type,name:type`. A name may contain commas and colons."""
    if not isinstance(value, str):
        return value
    types, offset = {}, 0
    while offset < len(value):
        if not (pair := _TYPE_PAIR.match(value, offset)):
            names = ", ".join(get_args(DeclaredType))
            raise ValueError(f"must be name:type pairs, where a type is one of {names}")
        types[pair[1].strip()], offset = pair[2], pair.end()
    return types


MissingValues = Annotated[list[str], BeforeValidator(_split_values)]
ColumnTypes = Annotated[
    dict[str, DeclaredType], BeforeValidator(_parse_type_pairs), WithJsonSchema({"type": "string"})
]


class ReadOptions(BaseModel):
    """Options that override what is inferred from a table file."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    delimiter: Delimiter | None = None
    """One punctuation mark, or `tab`, `space`, `comma` or `semicolon`."""
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    """Whether the first row names the columns."""
    encoding: str | None = None
    """Such as `utf-8` or `cp1250`."""
    sheet: str | None = None
    """A workbook's sheet, by its name or by its number from 1."""
    skip_rows: int | None = Field(None, ge=0, le=10**9)
    """Lines or rows to skip before the header."""
    header_rows: int | None = Field(None, ge=1, le=10)
    """Rows whose cells are joined to name the columns, in a CSV file or a sheet."""
    units_row: bool | None = None
    """Whether to skip a row of units, or of types, below the header, in a CSV file or a sheet."""
    skip_footer: int | None = Field(None, ge=0, le=10**9)
    """Non-empty rows to skip at the end."""
    skip_totals: bool | None = None
    """Whether to skip rows of totals and averages."""
    skip_empty_rows: bool | None = None
    """Whether to skip rows of empty cells within a CSV file or a sheet."""
    transpose: bool | None = None
    """Whether rows become columns."""
    missing_values: MissingValues | None = None
    """More values that are missing in every column, separated by commas."""
    na_is_value: bool | None = None
    """Whether `NA` in a text column is a value, as for North America."""
    column_types: ColumnTypes | None = None
    """`name:type` pairs, separated by commas. A type is `number`, `text`, `boolean`, `id`,
    `datetime`, `date_dmy` or `date_mdy`."""


class ReadAs(ResponseModel):
    """The read options that were given or inferred. Null means that one had no effect."""

    format: Literal["csv", "json", "jsonl", "parquet", "arrow", "npy", "xlsx"]
    compression: Literal["gzip"] | None = None
    delimiter: str | None = None
    decimal: str | None = None
    decimal_is_guess: bool | None = None
    """Some number has another value with the other separator, and no value rules that out.
    Null if no number has a separator, so that nothing determined `decimal`."""
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_rows: int | None = None
    header_rows: int | None = None
    units_row: bool | None = None
    skip_footer: int | None = None
    skip_totals: bool | None = None
    skip_empty_rows: bool | None = None
    transpose: bool | None = None
    missing_values: list[str] | None = None
    na_is_value: bool | None = None
    column_types: dict[str, DeclaredType] | None = None


class InvalidValue(ResponseModel):
    row: int
    """Counted from 1, without the header."""
    value: str


class Column(ResponseModel):
    name: str
    type: ColumnType
    missing: int
    id_like: bool
    """It holds ids, keys or row numbers, so it is not a feature by default."""
    stray: InvalidValue | None
    """In a `number` column, the first value that is not a finite number."""
    date_like: bool = False
    """A `number` column whose name and range suggest dates, so it is not a feature by default."""
    has_numbers: bool = False
    """A `datetime` column whose values are also stored as days since 1970."""
    date_order: DateOrder | None = None
    """The order of day and month in dates such as 31/01/2024."""
    date_error: str | None = None
    """Why a `datetime` column cannot be a feature."""
    markers_are_values: bool = False
    """In a `text` column, only null is missing, and `NA` is a value."""


class TableDescription(ResponseModel):
    type: Literal["table"] = "table"
    read_as: ReadAs
    rows: int
    columns: list[Column]
    id_column: str | None
    """The column that a job takes its `ids` from by default."""
    preview: list[list[Any]]
    """The first rows."""
    warnings: list[JobWarning]


Depth = Literal[8, 16]


class ImageDescription(ResponseModel):
    type: Literal["image"] = "image"
    format: Literal["png", "jpeg", "webp", "tiff", "bmp", "gif"]
    width: int
    """In pixels, after the EXIF orientation is applied."""
    height: int
    channels: int
    """1 is gray, 2 gray and alpha, 3 RGB, and 4 RGBA."""
    depth: Depth
    """Bits per channel, after reading. Only gray without alpha has 16."""
    warnings: list[JobWarning]


class _DatasetMetadata(ResponseModel):
    id: str
    name: str | None
    version: int | None
    size_bytes: int
    """The stored size, which counts against the quota. It is not the size of the upload."""
    created_at: datetime
    expires_at: datetime | None
    """Null for a name's newest version, which stays until it is deleted."""


class TableDataset(TableDescription, _DatasetMetadata):
    pass


class ImageDataset(ImageDescription, _DatasetMetadata):
    pass


Description = Annotated[TableDescription | ImageDescription, Field(discriminator="type")]
Dataset = Annotated[TableDataset | ImageDataset, Field(discriminator="type")]
