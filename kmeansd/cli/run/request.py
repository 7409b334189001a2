"""The input and output of `kmeansd run`, which local and remote runs share."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from kmeansd.cli import file_io
from kmeansd.cli.run import flags
from kmeansd.errors import FieldError, InvalidRequestError, quote
from kmeansd.schemas.common import JobWarning
from kmeansd.schemas.datasets import ReadOptions
from kmeansd.schemas.jobs import SPECS, JobResult, JobSpec
from kmeansd.schemas.serialization import to_json
from kmeansd.schemas.validation import build_invalid_request_error, parse_spec

# Writes one output file to the given path.
FileWriter = Callable[[Path], None]


class RunRequest(NamedTuple):
    file: Path | None  # None if the spec has `data` or `dataset`
    spec: JobSpec
    read_options: ReadOptions


class RunOutput(NamedTuple):
    result: JobResult
    warnings: list[JobWarning]
    files: dict[str, FileWriter]
    job_id: str | None = None


def create_json_writer(get_value: Callable[[], Any]) -> FileWriter:
    """Return the writer of a file with the JSON of `get_value()`."""
    return lambda path: file_io.write_atomically(path, [to_json(get_value())])


def get_model_filename(name: str) -> str:
    """Return the file name under which the model `name` is saved."""
    return f"{name}.model.json"


def build_run_request(
    file: Path | None, kind: str | None, spec_option: str | None, flag_values: Mapping[str, Any]
) -> RunRequest:
    """Validate a run on `file`. `kind` and `flag_values` override the keys of `spec_option`."""
    fields = _load_spec_fields(spec_option) if spec_option else {}
    if file:
        # A spec copied from an earlier job names that job's dataset, which `file` replaces.
        fields.pop("dataset", None)
    fields = flags.apply_flags(flags.SPEC_FLAGS, flag_values, fields)
    fields["kind"] = kind or fields.get("kind", "predict" if "model" in fields else "kmeans")
    if isinstance(fields["kind"], str) and fields["kind"] in SPECS:
        _check_flags(fields, flag_values)
    spec = parse_spec(fields)
    if sum(source is not None for source in (file, spec.dataset, spec.data)) != 1:
        raise InvalidRequestError("Give exactly one of FILE, --dataset, or 'data' in the --spec.")
    return RunRequest(file, spec, _parse_read_options(flag_values))


def _load_spec_fields(spec_option: str) -> dict[str, Any]:
    is_json = spec_option.lstrip().startswith(("{", "["))
    text = spec_option if is_json else file_io.read_input(Path(spec_option))
    return file_io.parse_json_object(text, "The spec")


def _check_flags(fields: dict[str, Any], flag_values: Mapping[str, Any]) -> None:
    """Raise the errors that must name a flag. The schemas validate the values."""
    kind = fields["kind"]
    for flag in flags.SPEC_FLAGS:
        if flag_values[flag.parameter] is not None and kind not in flag.fields:
            raise InvalidRequestError(
                f"--{flag.name} is for {', '.join(flag.fields)}, and the kind is {kind}. "
                "Remove it, or set --kind."
            )
    if kind == "kmeans" and "k" not in fields:
        raise InvalidRequestError("Give the number of clusters as -k, or use --kind choose_k.")


def _parse_read_options(flag_values: Mapping[str, Any]) -> ReadOptions:
    try:
        return ReadOptions(**flags.apply_flags(flags.READ_FLAGS, flag_values, {}))
    except ValidationError as error:
        help_texts = {flag.parameter: flags.format_help(flag) for flag in flags.READ_FLAGS}
        invalid_values = {str(item["loc"][0]): item["input"] for item in error.errors()}
        field_errors = [
            FieldError(
                key, f"--{key.replace('_', '-')} cannot be {quote(value)}. {help_texts[key]}"
            )
            for key, value in invalid_values.items()
        ]
        raise build_invalid_request_error(field_errors) from None
