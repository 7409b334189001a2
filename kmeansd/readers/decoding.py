"""Text decoding."""

import codecs

from bs4.dammit import UnicodeDammit

from kmeansd.errors import UnreadableDataError, quote

_CHUNK_BYTES = 2**16


def decode_to_utf8(content: bytes, encoding: str | None) -> tuple[bytes, str]:
    """Return `content` as UTF-8, and the name of its `encoding`, which is detected if `None`."""
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff").encode(), encoding
        except (LookupError, ValueError):
            raise UnreadableDataError(
                f"The file cannot be read as {quote(encoding)}. Check the 'encoding' option."
            ) from None
    if _is_utf8(content):
        return content.removeprefix(codecs.BOM_UTF8), "utf_8"
    # This tries the byte-order mark, then the encodings in order. Statistical detectors score
    # text as prose, which misranks encodings for digits and delimiters.
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    if decoded.unicode_markup is None or (
        decoded.markup and decoded.contains_replacement_characters
    ):
        raise UnreadableDataError(
            "The file is not text in UTF-8, UTF-16 or Windows-1252. For another encoding, set the "
            "'encoding' option."
        )
    name = codecs.lookup(decoded.original_encoding or "utf-8").name.replace("-", "_")
    text = decoded.markup if name == "utf_8" else decoded.unicode_markup.encode()
    return text, name.removesuffix("_le").removesuffix("_be")


def _is_utf8(content: bytes) -> bool:
    # Decoding all at once would allocate up to four times the size of `content`.
    decoder, view = codecs.getincrementaldecoder("utf-8")(), memoryview(content)
    try:
        for start in range(0, len(view), _CHUNK_BYTES):
            decoder.decode(view[start : start + _CHUNK_BYTES], start + _CHUNK_BYTES >= len(view))
    except UnicodeDecodeError:
        return False
    return True
