"""`kmeansd decode`."""

from pathlib import Path

from kmeansd.cli import errors, file_io
from kmeansd.errors import InvalidRequestError


def decode_file(file: Path, output_path: Path | None, url: str | None) -> None:
    """Decode the `.vq` `file` to a PNG at `output_path`, on the service at `url` if given."""
    encoded = file_io.read_input(file)
    if output_path is None:
        output_path = Path("image.png") if file == file_io.STDIN else file.with_suffix(".png")
        # The default path is likely to be that of the original image.
        if output_path.exists():
            raise InvalidRequestError(f"{output_path} exists. Set the output path with --out.")
    file_io.check_not_same_file(file, output_path)
    image = _decode_locally(encoded) if url is None else _decode_remotely(encoded, url)
    with file_io.translate_write_errors(output_path):
        output_path.write_bytes(image)
    errors.print_message(f"Wrote {output_path}.")


def _decode_locally(encoded: bytes) -> bytes:
    from kmeansd.artifacts.image_export import decode_vq
    from kmeansd.settings import load_settings

    return decode_vq(encoded, load_settings())


def _decode_remotely(encoded: bytes, url: str) -> bytes:
    from kmeansd.client import Client

    with Client(url) as client:
        return client.decode(encoded)
