"""File input and output, with errors that name the path."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kmeansd.atomic_file import open_atomically
from kmeansd.errors import InvalidRequestError, KmeansdError, MalformedRequestError

STDIN = Path("-")


def read_input(path: Path) -> bytes:
    """Read the file at `path`, or standard input if it is `STDIN`."""
    with translate_read_errors(path):
        return sys.stdin.buffer.read() if path == STDIN else path.read_bytes()


def parse_json_object(text: str | bytes, source_name: str) -> dict[str, Any]:
    """Parse `text` as a JSON object. Error messages refer to it as `source_name`."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise MalformedRequestError(f"{source_name} is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise MalformedRequestError(f"{source_name} should be a JSON object, in braces.")
    return value


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` from reading `path` to an `InvalidRequestError`."""
    try:
        yield
    except OSError as error:
        raise InvalidRequestError(f"Cannot read {path}: {error.strerror}.") from None


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` from writing `path` to a `KmeansdError`."""
    try:
        yield
    except OSError as error:
        raise KmeansdError(f"Cannot write {path}: {error.strerror}. Check --out.") from None


def write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    """Write `chunks` to `path`, so that a full disk or Ctrl-C cannot destroy an existing model."""
    with translate_write_errors(path), open_atomically(path) as file:
        file.writelines(chunks)


def check_not_same_file(source: Path | None, target: Path) -> None:
    """Raise if writing `target` would overwrite `source`."""
    if source and source.exists() and target.exists() and target.samefile(source):
        message = f"Writing {target} would replace the input. Choose another --out."
        raise InvalidRequestError(message)
