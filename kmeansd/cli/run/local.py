"""`kmeansd run` without a service."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

# As in a worker: the engine has its own threads, and sums must not depend on the thread count.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

from numba.core import event

from kmeansd.artifacts.registry import render_artifact, render_chunks
from kmeansd.cli import errors, file_io
from kmeansd.cli.run.model_file import ModelFile, is_same_path
from kmeansd.cli.run.request import (
    FileWriter,
    RunOutput,
    RunRequest,
    create_json_writer,
    get_model_filename,
)
from kmeansd.cli.terminal import ProgressCallback
from kmeansd.datasets.source import Source, open_source
from kmeansd.errors import InvalidRequestError, UnknownModelError
from kmeansd.local import run_locally
from kmeansd.preprocessing.model_input import read_input
from kmeansd.schemas.jobs import JobSpec
from kmeansd.schemas.models import AnyModel, SaveOptions
from kmeansd.schemas.validation import parse_model
from kmeansd.settings import Settings, load_settings

T = TypeVar("T")


class _NotCompiledError(Exception):
    pass


class _CompilationGuard(event.Listener):  # type: ignore[misc]
    """Aborts compilation: jobs only load cached kernels, which `warm_up` writes under a lock."""

    def on_start(self, _: object) -> None:
        raise _NotCompiledError

    def on_end(self, _: object) -> None:
        pass


def run_local(
    request: RunRequest, directory: Path | None, on_progress: ProgressCallback
) -> RunOutput:
    """Run `request` in this process. `directory` is where the caller will write its files."""
    spec, settings = request.spec, load_settings()
    save_as = spec.save_as if isinstance(spec, SaveOptions) else None
    for key in ("dataset", "webhook"):
        if getattr(spec, key) is not None:
            raise InvalidRequestError(f"'{key}' requires a service. Add --url, or remove it.")
    if save_as and not directory:
        raise InvalidRequestError("Without --url, a model is saved as a file. Add --out DIRECTORY.")

    save_path = directory / get_model_filename(save_as) if directory and save_as else None
    on_progress("reading", None)
    model_file = ModelFile(save_path, spec) if save_path else None
    model = _load_model(spec, save_path)
    spec = model_file.spec if model_file else spec
    source = _run_in_thread(partial(_load_source, request, model, settings))
    run_job = partial(run_locally, spec, source, model, settings, partial(on_progress, "running"))
    try:
        with event.install_listener("numba:compile", _CompilationGuard()):
            local_job = _run_in_thread(run_job)
    except _NotCompiledError:
        on_progress("compiling", None)
        _run_in_thread(_compile_kernels)
        local_job = _run_in_thread(run_job)

    if model_file:
        local_job = model_file.check_conflict(local_job)
    warnings = source.description.warnings + local_job.completed_job.warnings
    job = local_job.completed_job._replace(warnings=warnings)

    # Cached because the report embeds plots that are also written as files.
    @cache
    def get_file(name: str) -> bytes:
        return render_artifact(name, job, get_file)

    def write_file(name: str, path: Path) -> None:
        is_plot = name.endswith((".png", ".svg"))
        file_io.write_atomically(
            path, [get_file(name)] if is_plot else render_chunks(name, job, get_file)
        )

    files: dict[str, FileWriter] = {name: partial(write_file, name) for name in job.files}
    if save_as and local_job.saved_model:
        files = {
            get_model_filename(save_as): create_json_writer(lambda: local_job.saved_model),
            **files,
        }
    return RunOutput(job.result, warnings, files)


def _run_in_thread(function: Callable[[], T]) -> T:
    """Call `function` in another thread, so that this one handles Ctrl-C during compiled code."""
    future = ThreadPoolExecutor(1).submit(function)
    # Once Polars is imported, signals do not interrupt a wait without a timeout.
    while not future.done():
        wait([future], timeout=0.1)
    return future.result()


def _load_source(request: RunRequest, model: AnyModel | None, settings: Settings) -> Source:
    data = file_io.read_input(request.file) if request.file else request.spec.data or []
    parsed = read_input(data, request.read_options, settings, request.spec, model)
    return open_source(os.urandom(8).hex(), parsed.description, parsed.read)


def _load_model(spec: JobSpec, save_path: Path | None) -> AnyModel | None:
    if spec.model_ref is None:
        return None
    if not (path := Path(spec.model_ref)).exists():
        # The first job of a series that continues from its own saved model is a cold start.
        if is_same_path(spec.model_ref, save_path):
            return None
        raise UnknownModelError(
            f"There is no file {path}. Without --url, a model is the JSON file that --save-as "
            "wrote into --out."
        )
    return parse_model(file_io.parse_json_object(file_io.read_input(path), f"The model {path}"))


def _compile_kernels() -> None:
    from kmeansd.engine.warmup import warm_up

    message = "Compiling kernels. This takes about a minute, on the first run only."
    warm_up(on_compile=partial(errors.print_message, message))
