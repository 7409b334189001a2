"""`kmeansd run --url`."""

import sys
from functools import partial
from pathlib import Path

from kmeansd.cli import file_io
from kmeansd.cli.run.request import (
    FileWriter,
    RunOutput,
    RunRequest,
    create_json_writer,
    get_model_filename,
)
from kmeansd.cli.terminal import ProgressCallback
from kmeansd.client import Client
from kmeansd.schemas.jobs import Progress
from kmeansd.schemas.models import SavableResult


def run_remote(
    request: RunRequest, client: Client, full_view: bool, on_progress: ProgressCallback
) -> RunOutput:
    """Run `request` through `client`, and fetch the per-row fields only if `full_view`."""

    def on_event(event: Progress) -> None:
        on_progress(event.status, event.progress)

    on_progress("sending", None)
    with file_io.translate_read_errors(request.file or Path()):
        job = client.run(
            file_io.read_input(file_io.STDIN) if request.file == file_io.STDIN else request.file,
            request.spec,
            read=request.read_options,
            view="full" if full_view else "summary",
            on_progress=on_event if sys.stderr.isatty() else None,
        )
    files: dict[str, FileWriter]
    files = {name: partial(client.download_file, job, name) for name in job.files}
    model = job.result.model if isinstance(job.result, SavableResult) else None
    if model and job.kind != "predict":
        files[get_model_filename(model.name)] = create_json_writer(partial(client.model, model.id))
    return RunOutput(job.result, job.warnings, files, job.id)
