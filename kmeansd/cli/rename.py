"""`kmeansd rename`."""

from pathlib import Path

from kmeansd.cli import errors, file_io
from kmeansd.schemas.serialization import to_json
from kmeansd.schemas.validation import apply_model_patch, parse_model


def rename_clusters(model_ref: str, names: list[str], url: str | None) -> None:
    """Set the cluster `names` of `model_ref`: a model at `url` if given, and otherwise a file."""
    if url is None:
        path = Path(model_ref)
        document = file_io.parse_json_object(file_io.read_input(path), f"The model {path}")
        model = apply_model_patch(parse_model(document), {"cluster_names": names})
        file_io.write_atomically(path, [to_json(model)])
        errors.print_message(f"Wrote {path}.")
        return
    from kmeansd.client import Client

    with Client(url) as client:
        entry = client.rename_clusters(model_ref, names)
    errors.print_message(f"Stored {entry.name}@{entry.version}.")
