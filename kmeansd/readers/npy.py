"""Reads NumPy's .npy format."""

import io
import math
from tokenize import TokenError

import numpy as np
from numpy.lib.format import read_array_header_1_0, read_array_header_2_0, read_magic

from kmeansd.datasets.table import ParsedTable
from kmeansd.errors import UnreadableDataError
from kmeansd.readers.inference.cells import ParsedColumn
from kmeansd.readers.table_builder import TypeDefaults, build_table, select_rows
from kmeansd.readers.table_parts import assemble_table, describe_column
from kmeansd.readers.validation import check_shape
from kmeansd.schemas.datasets import ReadAs, ReadOptions
from kmeansd.settings import Settings


def read_npy(
    content: bytes, options: ReadOptions, settings: Settings, default_types: TypeDefaults = None
) -> ParsedTable:
    """Parse the .npy file `content` with `options`, `settings` and `default_types`."""
    # np.load allocates the declared size before it detects missing data.
    file = io.BytesIO(content)
    try:
        is_version_1 = read_magic(file) == (1, 0)
        read_header = read_array_header_1_0 if is_version_1 else read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
    except (ValueError, TypeError, SyntaxError, TokenError):
        raise UnreadableDataError("The .npy header is corrupt. Save the array again.") from None
    if dtype.kind not in "biuf" or len(shape) not in (1, 2) or min(shape) < 0:
        raise UnreadableDataError(
            f"The .npy array has shape {shape} and type {dtype.name}. Save plain real numbers, in "
            "one or two dimensions."
        )
    row_count, column_count = shape[0], math.prod(shape[1:])
    expected_size = row_count * column_count * dtype.itemsize
    actual_size = len(content) - file.tell()
    if expected_size != actual_size:
        raise UnreadableDataError(
            f"The .npy header declares {expected_size:,} bytes of data, but {actual_size:,} "
            "follow it. Send the whole file; with curl, use --data-binary."
        )
    if options.transpose:
        check_shape(column_count, row_count, settings)
    else:
        check_shape(row_count, column_count, settings)
    matrix = np.frombuffer(content, dtype, offset=file.tell())
    matrix = matrix.reshape((row_count, column_count), order="F" if fortran_order else "C")
    native = dtype.newbyteorder("=") if dtype.kind in "iu" else np.float64
    matrix = matrix.astype(np.float32 if np.can_cast(dtype, np.float32) else native, copy=False)
    read_as = ReadAs(format="npy")
    declared_types = set((default_types or {}).values())
    is_plain = not (options.missing_values or options.column_types or declared_types - {"number"})
    if not (is_plain and matrix.dtype.kind == "f" and np.isfinite(matrix).all()):
        return build_table(None, list(matrix.T), read_as, options, settings, (), default_types)
    # Without inference, the matrix is stored as it is, which is much faster than by column.
    matrix, read_as.transpose = matrix[select_rows(row_count, read_as, options)], options.transpose
    matrix = matrix.T if options.transpose else matrix
    check_shape(len(matrix), matrix.shape[1], settings)
    parsed = [ParsedColumn("number", 0, values, None) for values in matrix.T]
    columns = [describe_column(f"x{number}", column) for number, column in enumerate(parsed, 1)]
    return assemble_table(columns, parsed, [], read_as, [], matrix)
