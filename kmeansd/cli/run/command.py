"""`kmeansd run`: run the job, print its result and write its files."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path

from kmeansd.artifacts.registry import summarize_result
from kmeansd.cli import errors, file_io, terminal
from kmeansd.cli.run.request import RunOutput, RunRequest, create_json_writer
from kmeansd.schemas.serialization import to_json


def run_job(request: RunRequest, url: str | None, directory: Path | None, as_json: bool) -> None:
    """Run `request`, on the service at `url` if given, and write its files to `directory`.

    Prints the result as JSON if `as_json`, and otherwise its summary.
    """
    try:
        with ExitStack() as cleanup:
            if directory:
                # An unwritable directory must fail before a long job starts.
                with file_io.translate_write_errors(directory):
                    directory.mkdir(parents=True, exist_ok=True)
            with terminal.open_progress_bar("starting") as on_progress:
                if url is None:
                    from kmeansd.cli.run.local import run_local

                    output = run_local(request, directory, on_progress)
                else:
                    from kmeansd.cli.run.remote import run_remote
                    from kmeansd.client import Client

                    client = cleanup.enter_context(Client(url))
                    output = run_remote(request, client, as_json or bool(directory), on_progress)
            _report_output(request, output, directory, as_json)
    except KeyboardInterrupt as interrupt:
        errors.print_message(" ".join(getattr(interrupt, "__notes__", ["Canceled."])))
        # A normal exit would join the threads that are still computing.
        os._exit(errors.EXIT_INTERRUPTED)


def _report_output(
    request: RunRequest, output: RunOutput, directory: Path | None, as_json: bool
) -> None:
    for warning in output.warnings:
        errors.print_message(f"warning: {warning.detail}")
    # Files are written first, because a reader such as `head` may close stdout early.
    try:
        if directory:
            _write_files(request, output, directory)
    finally:
        if as_json:
            sys.stdout.buffer.write(to_json(output.result) + b"\n")
        else:
            terminal.print_summary(summarize_result(request.spec.kind, output.result))
        sys.stdout.flush()
    if directory:
        errors.print_message(f"Wrote to {directory}: {', '.join(['result.json', *output.files])}")
    if output.job_id:
        errors.print_message(f"The service stores this job as {output.job_id}.")


def _write_files(request: RunRequest, output: RunOutput, directory: Path) -> None:
    files = {"result.json": create_json_writer(lambda: output.result), **output.files}
    for name in files:
        file_io.check_not_same_file(request.file, directory / name)
    with terminal.open_progress_bar("writing files") as on_progress:
        for index, (name, write_file) in enumerate(files.items()):
            on_progress(name, index / len(files))
            with file_io.translate_write_errors(directory / name):
                write_file(directory / name)
