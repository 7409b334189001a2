"""Table size limits, which readers check before they allocate, and the corrupt file error."""

from kmeansd.errors import LimitExceededError, UnreadableDataError
from kmeansd.settings import Settings

NUMBER_BYTES = 8
# A sparse file expands to a dense table whose size is quadratic in the file size.
_MAX_CELLS_PER_VALUE, _MIN_CELL_LIMIT = 100, 10**7


def check_shape(row_count: int, column_count: int, settings: Settings) -> None:
    """Raise if `row_count` by `column_count` is empty or exceeds the limits in `settings`."""
    if column_count > settings.max_columns:
        raise LimitExceededError(
            f"The table has {column_count:,} columns, and the limit is "
            f"{settings.format_limit('max_columns')}."
        )
    if row_count == 0 or column_count == 0:
        empty_axis = "columns" if row_count else "rows"
        raise UnreadableDataError(
            f"The table has no {empty_axis}. Send at least one row of values."
        )
    check_decompressed_size(row_count * column_count * NUMBER_BYTES, settings)


def check_decompressed_size(size: int, settings: Settings) -> None:
    """Raise if `size` bytes exceed `settings.max_unpacked_bytes`."""
    if size > settings.max_unpacked_bytes:
        raise LimitExceededError(
            "The decompressed size in bytes exceeds the limit, "
            f"{settings.format_limit('max_unpacked_bytes')}. Send fewer rows or columns."
        )


def is_too_sparse(cell_count: int, value_count: int) -> bool:
    """Return whether a dense table of `cell_count` cells is too large for `value_count` values."""
    return cell_count > max(_MIN_CELL_LIMIT, _MAX_CELLS_PER_VALUE * value_count)


def build_corrupt_file_error(file_type: str, error: BaseException) -> UnreadableDataError:
    """Return the error for a file of type `file_type` whose parser raised `error`."""
    cause = ascii(str(error).strip().partition("\n")[0][:160])
    return UnreadableDataError(
        f"The {file_type} is corrupt or truncated: {cause}. Save and send it again; with "
        "curl, use --data-binary."
    )
