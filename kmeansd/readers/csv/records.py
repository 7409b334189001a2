"""Record-level CSV parsing: slower than Polars, but accepts looser quoting and reports lines."""

import csv
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from kmeansd.errors import UnreadableDataError

_FIELD_LIMIT_LOCK = threading.Lock()


@contextmanager
def _disable_field_limit() -> Iterator[None]:
    """Accept fields of any size within the block. The csv module has no per-reader limit."""
    with _FIELD_LIMIT_LOCK:
        previous_limit = csv.field_size_limit(2**31 - 1)
        try:
            yield
        finally:
            csv.field_size_limit(previous_limit)


def find_line_offset(text: bytes, line: int) -> int:
    """Return the byte offset of `line`, counted from 1, or at most the length of `text`."""
    offset = 0
    while line > 1 and offset < len(text):
        offset, line = text.find(b"\n", offset) + 1 or len(text), line - 1
    return offset


def iter_rows(text: bytes, delimiter: str, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and fields of each row of `text` from `first_line` on.

    The `delimiter` " " stands for any run of spaces and tabs.
    """
    buffer = io.BytesIO(text)
    buffer.seek(find_line_offset(text, first_line))
    lines: Iterator[str] = io.TextIOWrapper(buffer, "utf-8", newline="")
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = first_line
    while True:
        try:
            with _disable_field_limit():
                fields = next(reader, None)
        except csv.Error:
            raise UnreadableDataError(
                f"The quotes in line {line} are unbalanced. Enclose a whole value in quotes, and "
                "double any quote inside it, or set another 'delimiter' or 'skip_rows'."
            ) from None
        if fields is None:
            return
        yield line, fields
        line = first_line + reader.line_num
