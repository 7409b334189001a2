"""Detects a file's format from its content, and dispatches to its reader."""

import re

from kmeansd.datasets.buffers import ParsedDataset
from kmeansd.datasets.table import ParsedTable
from kmeansd.errors import UnreadableDataError, quote_names
from kmeansd.readers.csv.reader import read_delimited
from kmeansd.readers.decoding import decode_to_utf8
from kmeansd.readers.decompression import decompress_gzip
from kmeansd.readers.excel.reader import read_workbook
from kmeansd.readers.image.reader import is_image, read_image
from kmeansd.readers.json_reader import read_json
from kmeansd.readers.npy import read_npy
from kmeansd.readers.table_builder import TypeDefaults
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.datasets import Description, ReadOptions
from kmeansd.settings import Settings

_FORMAT_HINT = "Send a table as CSV, JSON, JSON Lines, Parquet, Arrow, .npy or .xlsx, or an image."
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_COLUMNAR = (b"PAR1\x15", b"ARROW1\0\0", b"\xff\xff\xff\xff")
_UNSUPPORTED_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an older Office document such as .xls, or a workbook with a password",
    rb"PK\x03\x04(?s:.{26})mimetype": "an OpenDocument file such as .ods",
    rb"(?i)(\s*+%.*+)*+\s*+@relation\s": "in ARFF format ('skip_rows' can skip to its data)",
    rb"\x89HDF\r\n": "in HDF5 format",
    rb"CDF[\x01\x02\x05]": "in NetCDF format",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB .mat file",
    rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]": "an R .RData or .rds file",
    rb"\$FL[23]@": "an SPSS .sav file",
    rb"<stata_dta>": "a Stata .dta file",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": "a SAS file",
    rb"Obj\x01": "in Avro format",
    rb"ORC[\0-\x08\n-\x0c\x0e-\x1f]": "in ORC format",
    rb"FEA1\0": "in Feather 1 format",
    rb"%PDF-": "a PDF",
    rb"\x1f\x8b": "gzipped twice",
    rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed, but not with gzip",
    rb"7z\xbc\xaf|Rar!\x1a|PK\x05\x06|(?s:.{257})ustar[\0 ]": "an archive",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"SQLite format 3\0": "an SQLite database",
    rb"(?i)\s*+<(!doctype|html|\?xml|table)[ >]": "HTML or XML",
}
_TABLE_OPTIONS = {"transpose", "skip_rows", "skip_footer", "missing_values", "column_types"}
# JSON after a comment or a code fence is invalid, but should get a JSON error.
_JSON_START = re.compile(
    rb'\s*+((//|```).*+\s*+)?(\[\s*([\[\]{"\d-]|null|true|false|NaN)|\{\s*["}])'
)


def is_compressed(content: bytes) -> bool:
    """Return whether `content` may be compressed, so that its size does not bound parsing cost."""
    return content.startswith((_GZIP, _ZIP, *_COLUMNAR))


def read_file(
    content: bytes, options: ReadOptions, settings: Settings, default_types: TypeDefaults = None
) -> ParsedDataset[Description]:
    """Parse `content` as an image or a table, with `options` and the limits in `settings`.

    `default_types` apply to the columns that a table has and `options` do not declare.
    """
    if is_image(content):
        if names := options.model_dump(include=_TABLE_OPTIONS, exclude_none=True):
            raise UnreadableDataError(f"The file is an image. Remove {quote_names(names)}.")
        return read_image(content, settings)
    return read_table(content, options, settings, default_types)


def read_table(
    content: bytes, options: ReadOptions, settings: Settings, default_types: TypeDefaults = None
) -> ParsedTable:
    """Parse the optionally gzipped table `content`, with `options` and the limits in `settings`."""
    if not content.startswith(_GZIP):
        return _read_decompressed(content, options, settings, default_types)
    content = decompress_gzip(content, settings)
    description, parts = _read_decompressed(content, options, settings, default_types)
    read_as = description.read_as.model_copy(update={"compression": "gzip"})
    return ParsedTable(description.model_copy(update={"read_as": read_as}), parts)


def _read_decompressed(
    content: bytes, options: ReadOptions, settings: Settings, default_types: TypeDefaults
) -> ParsedTable:
    for signature, description in _UNSUPPORTED_FORMATS.items():
        # Skipping its first lines can turn a text format into CSV.
        if re.match(signature, content) and not (options.skip_rows and b"\0" not in content):
            raise UnreadableDataError(f"The file is {description}. {_FORMAT_HINT}")
    if content.startswith(b"\x93NUMPY"):
        return read_npy(content, options, settings, default_types)
    if content.startswith(_ZIP):
        return read_workbook(content, options, settings, default_types)
    if content.startswith(_COLUMNAR):
        # PyArrow is large and starts threads, so the API and workers must not import it.
        from kmeansd.readers.arrow.reader import read_columnar

        return read_columnar(content, options, settings, default_types)
    text, encoding = decode_to_utf8(content, options.encoding)
    if not text or text.isspace():
        raise UnreadableDataError(f"The file is empty. {_FORMAT_HINT}")
    if b"\0" in text:
        raise UnreadableDataError(
            f"The file is not text: it has NUL bytes. {_FORMAT_HINT} For UTF-16 without a "
            "byte-order mark, set the 'encoding' option."
        )
    read = read_json if _JSON_START.match(text) and not options.delimiter else read_delimited
    table = read(text, encoding, options, settings, default_types)
    if not (options.encoding or encoding.startswith("utf")):
        detail = (
            f"The file is not UTF-8, and was read as {encoding}. Set 'encoding' to change that."
        )
        table.description.warnings.append(JobWarning(code="encoding_assumed", detail=detail))
    return table
