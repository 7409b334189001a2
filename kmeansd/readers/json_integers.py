"""Preservation of JSON integers beyond 64 bits, which orjson rounds to floats."""

import re

# Any shorter integer, counting its sign, fits in 64 bits.
_MIN_LENGTH = 20
_CHUNK_BYTES = 2**20
_CHARACTER_CLASSES = bytes.maketrans(b"-123456789:[ \t\r\n", b"0000000000,,,,,,")
_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"|([-1-9][0-9]{19,}+)(?![.eE])|[-+.0-9eE]++')


def quote_long_integers(text: bytes) -> bytes:
    """Return the JSON `text` with integers of 20 or more characters quoted, or `text` itself."""
    # A substring search rules out most documents far faster than the tokenizer does.
    chunks = (
        text[start : start + _CHUNK_BYTES + _MIN_LENGTH]
        for start in range(0, len(text), _CHUNK_BYTES)
    )
    if not any(
        b"," + b"0" * _MIN_LENGTH in chunk.translate(_CHARACTER_CLASSES) for chunk in chunks
    ):
        return text
    return _TOKEN.sub(lambda token: b'"%s"' % token[1] if token[1] else token[0], text)
