"""Parses JSON within limits, and splits a table's text into batches of rows.

Parsed values take up to 20 times the memory of their text, so only one batch is held at a time.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from kmeansd.errors import LimitExceededError, MalformedRequestError
from kmeansd.readers.json_integers import quote_long_integers
from kmeansd.settings import Settings

_MIN_BATCH_BYTES = 2**20
# Each batch has a fixed cost per column, which would dominate in a wide table.
_MAX_BATCH_COUNT = 64
_SMALL_BYTES = 2**14
_COMMA, _QUOTE = b',"'
_NON_STRUCTURAL_BYTES = bytes(set(range(256)) - set(b'[]{},"'))
_DEPTH_STEPS = bytes.maketrans(b'[{]},"', b"\x01\x01\xff\xff\x00\x00")
_UTF8_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_LINE_END = re.compile(rb"\r\n?|\n|\Z")
# The parser reports a truncated number, literal or escape at most this far before the end.
_MAX_TOKEN_LENGTH = 32


class RowBatch(NamedTuple):
    row_count: int
    load: Callable[[], list[Any]]  # parses the rows again on each call

    @staticmethod
    def from_rows(rows: list[Any]) -> "RowBatch":
        """Return the batch of the parsed `rows`."""
        return RowBatch(len(rows), lambda: rows)


def parse_json(text: bytes, subject: str, settings: Settings) -> Any:
    """Parse `text` within the depth limit in `settings`. `subject` names it in error messages."""
    _check_depth(text, subject, settings)
    try:
        value = orjson.loads(text := text.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        raise _build_syntax_error(error, subject, error.lineno, error.colno) from None
    # Only in rows may a long integer be an id. Elsewhere it must remain a number.
    has_rows = isinstance(value, dict) and "data" in value
    if has_rows and (quoted := quote_long_integers(text)) is not text:
        value["data"] = orjson.loads(quoted)["data"]
    return value


def split_array(text: bytes, settings: Settings) -> Iterator[RowBatch]:
    """Yield the elements of the JSON array `text` in batches, within the limits in `settings`."""
    start, window_bytes = 0, _get_batch_bytes(text)
    if len(text) <= window_bytes:
        yield RowBatch.from_rows(parse_json(text, "The file", settings))
        return
    while True:
        stop = min(start + window_bytes, len(text))
        window = _get_array_prefix(start) + text[start:stop]
        _check_depth(window, "The file", settings)
        tokens, depths = _scan_structure(window)
        # For each comma after the prefix, whether it separates two rows.
        separators = np.flatnonzero((depths == 1)[tokens == _COMMA][bool(start) :])
        if stop < len(text) and len(separators):
            later_comma_count = window.count(b",") - bool(start) - int(separators[-1])
            stop -= len(window) - len(window.rsplit(b",", later_comma_count)[0])
            yield RowBatch(len(separators), partial(_load_elements, text, start, stop))
            start, window_bytes = stop, _get_batch_bytes(text)
        elif stop < len(text) and _is_valid_prefix(window):
            window_bytes *= 2
        else:
            # Unless `stop` is the end of the text, loading raises the syntax error.
            load = partial(_load_elements, text, start, stop)
            # A first batch may be an empty array.
            yield RowBatch(len(separators) + 1 if start else len(load()), load)
            return


def split_lines(text: bytes, settings: Settings) -> Iterator[RowBatch]:
    """Yield the values of the JSON Lines `text` in batches, within the limits in `settings`."""
    start, first_line = 0, 1
    while start < len(text):
        line_end = _LINE_END.search(text, min(start + _get_batch_bytes(text), len(text)))
        assert line_end
        window = text[start : line_end.end()]
        _check_depth(window, "The file", settings)
        lines = window.splitlines()
        load = partial(_load_lines, text, start, line_end.end(), first_line)
        yield RowBatch(sum(map(bool, map(bytes.strip, lines))), load)
        start, first_line = line_end.end(), first_line + len(lines)


def _get_batch_bytes(text: bytes) -> int:
    return max(_MIN_BATCH_BYTES, len(text) // _MAX_BATCH_COUNT)


def _get_array_prefix(start: int) -> bytes:
    """Return the text that stands in for all rows before the comma at `start`."""
    return b"[0" if start else b""


def _load_elements(text: bytes, start: int, stop: int) -> list[Any]:
    """Parse the rows between the commas at `start` and `stop`, or the ends of `text`."""
    # With a dummy row beyond each comma, a batch has the same syntax errors as the whole array.
    prefix, suffix = _get_array_prefix(start), b",0]" if stop < len(text) else b""
    try:
        rows: list[Any] = orjson.loads(b"".join([prefix, text[start:stop], suffix]))
    except orjson.JSONDecodeError as error:
        column = error.colno
        if error.lineno == 1:
            skipped = text[text.rfind(b"\n", 0, start) + 1 : start]
            column += len(skipped.translate(None, _UTF8_CONTINUATION_BYTES)) - len(prefix)
        line = text.count(b"\n", 0, start) + error.lineno
        raise _build_syntax_error(error, "The file", line, column) from None
    return rows[bool(prefix) : len(rows) - bool(suffix)]


def _load_lines(text: bytes, start: int, stop: int, first_line: int) -> list[Any]:
    rows = []
    for number, line in enumerate(text[start:stop].splitlines(), first_line):
        try:
            if line.strip():
                rows.append(orjson.loads(line))
        except orjson.JSONDecodeError as error:
            raise _build_syntax_error(error, "The file", number, error.colno) from None
    return rows


def _is_valid_prefix(window: bytes) -> bool:
    """Return whether the only syntax error of `window`, if any, is that it is truncated."""
    try:
        orjson.loads(window.decode(errors="ignore"))
    except orjson.JSONDecodeError as error:
        return error.pos >= len(error.doc) - _MAX_TOKEN_LENGTH
    return True


def _build_syntax_error(
    error: orjson.JSONDecodeError, subject: str, line: int, column: int
) -> MalformedRequestError:
    position = f"line {line}, column {column}"
    if literal := re.search("NaN|Infinity", error.doc[max(0, error.pos - 1) : error.pos + 9]):
        cause = f"it has {literal[0]} at {position}. Write null for a missing value"
    else:
        cause = f"{error.msg}, at {position}"
    return MalformedRequestError(f"{subject} is not valid JSON: {cause}.")


def _check_depth(text: bytes, subject: str, settings: Settings) -> None:
    # Fast path for one-row predictions: the bracket count is a cheap bound on the depth.
    if len(text) < _SMALL_BYTES and text.count(b"[") + text.count(b"{") <= settings.max_json_depth:
        return
    _, depths = _scan_structure(text, _NON_STRUCTURAL_BYTES + b",")
    if depths.max(initial=0) > settings.max_json_depth:
        raise LimitExceededError(
            f"{subject} is nested deeper than the limit, {settings.format_limit('max_json_depth')}."
        )


def _scan_structure(
    text: bytes, ignored_bytes: bytes = _NON_STRUCTURAL_BYTES
) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """Return the bytes of `text` but `ignored_bytes`, and the depth after each; 0 in a string."""
    unescaped = re.sub(rb'\\[\\"]', b"", text) if b"\\" in text else text
    structure = unescaped.translate(None, ignored_bytes)
    tokens = np.frombuffer(structure, np.uint8)
    outside_string = ~np.logical_xor.accumulate(tokens == _QUOTE)
    steps = np.frombuffer(structure.translate(_DEPTH_STEPS), np.int8) * outside_string
    depths = steps.cumsum(dtype=np.int32)
    depths *= outside_string
    return tokens, depths
