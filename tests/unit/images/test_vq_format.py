import struct
import zlib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.images import COFFEE, to_array
from harness.in_process import run_job_with_artifacts
from kmeansd.artifacts.image_export import decode_vq
from kmeansd.errors import LimitExceededError, UnreadableDataError
from kmeansd.settings import Settings

SETTINGS = Settings(max_pixels=10**6)
FIELDS = {
    "version": 1,
    "channels": 1,
    "depth": 8,
    "width": 3,
    "height": 2,
    "patch_width": 2,
    "patch_height": 1,
    "k": 2,
}
BODY = bytes([10, 20, 30, 40, 0, 1, 1, 0])
SMALL_INTEGERS = st.integers(0, 4) | st.sampled_from([8, 16, 255])


def build_vq_file(body=BODY, compressed=None, **overrides):
    """Build a file from the specification in docs/images.md, independently of `write_vq`."""
    content = b"\x89VQ\n" + struct.pack("<BBBIIIII", *(FIELDS | overrides).values())
    content += zlib.compress(body) if compressed is None else compressed
    return content + struct.pack("<I", zlib.crc32(content))


def decode_pixels(content):
    return to_array(decode_vq(content, SETTINGS)).tolist()


def test_file_built_from_the_specification_is_decoded():
    assert decode_pixels(build_vq_file()) == [[10, 20, 30], [30, 40, 10]]
    body_16_bit = struct.pack("<4H", 1000, 2000, 3000, 4000) + BODY[4:]
    assert decode_pixels(build_vq_file(body_16_bit, depth=16)) == [
        [1000, 2000, 3000],
        [3000, 4000, 1000],
    ]


@pytest.mark.parametrize(
    ("k", "code_format"), [(256, "B"), (257, "H"), (65_536, "H"), (65_537, "I")]
)
def test_code_width_depends_on_k(k, code_format):
    body = bytes(k - 1) + b"\7" + struct.pack(f"<2{code_format}", k - 1, 1)
    assert decode_pixels(build_vq_file(body, k=k, width=2, height=1, patch_width=1)) == [[7, 0]]


def test_job_output_matches_the_specification():
    result, files = run_job_with_artifacts(
        COFFEE.read_bytes(), kind="vq", patch=[9, 7], k=5, restarts=1
    )
    content = files["encoded.vq"]()
    shape = {
        "channels": 3,
        "width": 600,
        "height": 400,
        "patch_width": 7,
        "patch_height": 9,
        "k": 5,
    }
    assert content == build_vq_file(compressed=content[27:-4], **shape)
    assert list(zlib.decompress(content[27:-4])) == [
        *np.ravel(result["codebook"]),
        *np.ravel(result["codes"]),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a .vq file"),
        (b"\x89PNG\r\n", "not a .vq file"),
        (build_vq_file()[:20], "ends within its header"),
        (build_vq_file(version=2), "version 2"),
        (build_vq_file() + b"\n", "checksum"),
        (build_vq_file(channels=3, depth=16), "3 channels of 16 bits"),
        (build_vq_file(k=0), "invalid for an image"),
        (build_vq_file(patch_width=4), "invalid for an image"),
        (build_vq_file(compressed=b"plain"), "not a zlib stream"),
        (build_vq_file(BODY[:-1]), "not the 8 bytes"),
        (build_vq_file(BODY + bytes(10**7)), "not the 8 bytes"),
        (build_vq_file(compressed=zlib.compress(BODY)[:-2]), "not the 8 bytes"),
        (build_vq_file(compressed=zlib.compress(BODY) + b"more"), "not the 8 bytes"),
        (build_vq_file(BODY[:-1] + b"\2"), "the code 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_is_rejected_with_its_cause(content, message):
    with pytest.raises(UnreadableDataError, match=message):
        decode_pixels(content)


@pytest.mark.parametrize("header", [{"width": 2**32 - 1, "height": 2**32 - 1}, {"k": 2**32 - 1}])
def test_header_sizes_above_the_pixel_limit_are_rejected(header):
    with pytest.raises(LimitExceededError, match="KMEANSD_MAX_PIXELS"):
        decode_pixels(build_vq_file(**header))


def test_every_truncation_and_bit_flip_is_detected():
    content = build_vq_file()
    bits = int.from_bytes(content)
    flipped = ((bits ^ 1 << bit).to_bytes(len(content)) for bit in range(8 * len(content)))
    for corrupt in (*flipped, *(content[:length] for length in range(len(content)))):
        with pytest.raises(UnreadableDataError):
            decode_pixels(corrupt)


@settings(max_examples=600)
@given(
    st.dictionaries(st.sampled_from(list(FIELDS)), SMALL_INTEGERS, max_size=4),
    st.dictionaries(st.sampled_from(list(FIELDS)[3:]), st.integers(0, 2**32 - 1), max_size=1),
    st.binary(max_size=12),
    st.sampled_from(["exact length", "any length", "uncompressed"]),
)
def test_file_with_valid_checksum_is_decoded_or_rejected(
    small_fields, large_fields, noise, body_kind
):
    fields = FIELDS | small_fields | large_fields
    _, channels, depth, width, height, patch_width, patch_height, k = fields.values()
    code_count = -(-width // max(patch_width, 1)) * -(-height // max(patch_height, 1))
    code_bytes = code_count * (2 if k > 256 else 1)
    length = min(10**5, k * patch_height * patch_width * channels * depth // 8 + code_bytes)
    raw_body = noise.ljust(length, b"\0")[:length] if body_kind == "exact length" else noise
    content = build_vq_file(raw_body, noise if body_kind == "uncompressed" else None, **fields)
    with suppress(UnreadableDataError, LimitExceededError):
        image = decode_vq(content, SETTINGS)
        assert np.atleast_3d(to_array(image)).shape == (height, width, channels)
