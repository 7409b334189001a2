"""The public `Client`: one method per API operation."""

import math
import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, overload

import httpx
from pydantic import TypeAdapter

from kmeansd.atomic_file import open_atomically
from kmeansd.client.errors import JobCanceledError, JobFailedError, StillRunningError
from kmeansd.client.responses import Succeeded, parse_job
from kmeansd.client.serialization import (
    AnyReadOptions,
    AnySpec,
    Data,
    Rows,
    encode_json,
    encode_read_options,
    get_spec_fields,
    open_data,
)
from kmeansd.client.transport import Session, build_path
from kmeansd.errors import KmeansdError
from kmeansd.schemas.datasets import Dataset
from kmeansd.schemas.jobs import UNFINISHED, Job, Kind, Progress, Status, View
from kmeansd.schemas.kinds.choose_k import ChooseKResult
from kmeansd.schemas.kinds.evaluate import EvaluateResult
from kmeansd.schemas.kinds.images import PaletteResult, VqResult
from kmeansd.schemas.kinds.kmeans import KmeansResult
from kmeansd.schemas.kinds.mds import MdsResult
from kmeansd.schemas.kinds.predict import Prediction, PredictResult
from kmeansd.schemas.models import AnyModel, ModelEntry, StoredModel
from kmeansd.schemas.schedules import Schedule

# Many gateways close a request that is idle for 60 seconds.
_LONG_POLL_SECONDS = 50
_RECONNECT_SECONDS = 0.5

_parse_dataset: Callable[[Any], Dataset] = TypeAdapter(Dataset).validate_python
_parse_model: Callable[[Any], StoredModel] = partial(
    TypeAdapter(StoredModel).validate_python, strict=False
)
_parse_model_entry = ModelEntry.model_validate
_parse_schedule = Schedule.model_validate


class Client:
    """A thread-safe client for one kmeansd service.

    `url` and `api_key` default to KMEANSD_URL and KMEANSD_API_KEY. An idempotent request is
    retried for `retry_seconds` while the service is unavailable. `transport` is passed to HTTPX.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        retry_seconds: float = 60,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self._session = Session(url, api_key, retry_seconds, transport)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection pool."""
        self._session.close()

    # fmt: off
    @overload
    def run(self, data: "Data | None" = None, *, kind: Literal["kmeans"] = "kmeans",
            **fields: Any) -> Succeeded[KmeansResult]: ...
    @overload
    def run(self, data: "Data | None" = None, *, kind: Literal["choose_k"],
            **fields: Any) -> Succeeded[ChooseKResult]: ...
    @overload
    def run(self, data: "Data | None" = None, *, kind: Literal["evaluate"],
            **fields: Any) -> Succeeded[EvaluateResult]: ...
    @overload
    def run(self, data: "Data | None" = None, *, kind: Literal["mds"],
            **fields: Any) -> Succeeded[MdsResult]: ...
    @overload
    def run(self, data: "Data | None" = None, *, kind: Literal["vq"],
            **fields: Any) -> Succeeded[VqResult]: ...
    @overload
    def run(self, data: "Data | None" = None, *, kind: Literal["palette"],
            **fields: Any) -> Succeeded[PaletteResult]: ...
    @overload
    def run(self, data: "Data | None" = None, *, kind: Literal["predict"],
            **fields: Any) -> Succeeded[PredictResult | VqResult | PaletteResult]: ...
    @overload
    def run(self, data: "Data | None", spec: AnySpec, **fields: Any) -> Succeeded[Any]: ...
    # fmt: on
    def run(
        self,
        data: "Data | None" = None,
        spec: AnySpec | None = None,
        *,
        view: View = "full",
        on_progress: Callable[[Progress], None] | None = None,
        **fields: Any,
    ) -> Succeeded[Any]:
        """`submit` `data`, `spec` and `fields`, then `wait` for the job. Ctrl-C cancels it."""
        job = self.submit(data, spec, view="summary", **fields)
        try:
            return self.wait(job, view=view, on_progress=on_progress)
        except KeyboardInterrupt as interrupt:
            try:
                self._session.send("POST", _build_job_path(job.id, "cancel"), retry=False)
            except KmeansdError as error:
                interrupt.add_note(f"The job {job.id} could not be canceled. {error.detail}")
            raise

    def submit(
        self,
        data: "Data | None" = None,
        spec: AnySpec | None = None,
        *,
        read: AnyReadOptions | None = None,
        view: View = "full",
        idempotency_key: str | None = None,
        **fields: Any,
    ) -> Job:
        """Submit a job on `data`, or on the stored `dataset` that the spec names.

        `fields` extend or override `spec`. `read` holds the file parsing options. Submissions
        with the same `idempotency_key` create one job.
        """
        spec_fields = get_spec_fields(spec or {})
        query = {"view": view, **encode_read_options(read or {})}
        headers = _build_key_header(idempotency_key)
        post = partial(self._session.fetch, parse_job, "POST", build_path("jobs"), query)
        if data is None:
            return post(headers=headers, content=encode_json(spec_fields | fields))
        # A spec from an earlier job names that job's dataset, which `data` replaces.
        spec_fields.pop("dataset", None)
        with open_data(data) as file:
            parts = {"spec": (None, encode_json(spec_fields | fields)), "file": ("file", file)}
            return post(headers=headers, files=parts)

    def wait(
        self,
        job: Job | str,
        *,
        timeout: float = math.inf,
        view: View = "full",
        on_progress: Callable[[Progress], None] | None = None,
    ) -> Succeeded[Any]:
        """Return `job` once it succeeds, passing each progress event to `on_progress`.

        Raises if the job fails, is canceled, or is unfinished after `timeout` seconds.
        """
        deadline = time.monotonic() + timeout
        if on_progress:
            for event in self.events(job, timeout=timeout):
                on_progress(event)
        while True:
            remaining = max(0, deadline - time.monotonic())
            job = self.job(job, wait=min(remaining, _LONG_POLL_SECONDS), view=view)
            if isinstance(job, Succeeded):
                return job
            if job.error:
                raise JobFailedError(job, job.error)
            if job.status == "canceled":
                raise JobCanceledError(job)
            if not remaining:
                raise StillRunningError(job)

    def events(self, job: Job | str, *, timeout: float = math.inf) -> Iterator[Progress]:
        """Yield each status or progress change until `job` finishes or `timeout` seconds pass."""
        path, last_event = _build_job_path(job, "events"), None
        deadline = time.monotonic() + timeout
        while (remaining := deadline - time.monotonic()) > 0:
            response = self._session.send("GET", path, stream=True, read_timeout=remaining)
            with closing(response), suppress(httpx.TransportError):
                if not response.headers.get("Content-Type", "").startswith("text/event-stream"):
                    raise self._session.build_unexpected_response_error(response)
                # Keep-alive comments reset the read timeout, so the deadline is checked per line.
                # httpx-sse hides those lines, and would block for as long as the job is queued.
                for line in response.iter_lines():
                    if line.startswith("data:"):
                        event = Progress.model_validate_json(line.removeprefix("data:"))
                        if event != last_event:
                            yield (last_event := event)
                        if event.status not in UNFINISHED:
                            return
                    if time.monotonic() > deadline:
                        return
            # The stream closed before the job finished, for example on a service restart.
            time.sleep(max(0, min(_RECONNECT_SECONDS, deadline - time.monotonic())))

    def job(self, job: Job | str, *, wait: float = 0, view: View = "full") -> Job:
        """Return `job` in `view`, after waiting up to `wait` seconds (at most 60) for it to end."""
        query = {"wait": wait, "view": view}
        return self._session.fetch(parse_job, "GET", _build_job_path(job), query)

    def jobs(
        self,
        *,
        status: Status | None = None,
        kind: Kind | None = None,
        schedule: str | None = None,
        created_after: datetime | str | None = None,
        created_before: datetime | str | None = None,
    ) -> Iterator[Job]:
        """Yield jobs matching `status`, `kind` and `schedule`, newest first, without results.

        `created_after` and `created_before` are exclusive: RFC 3339 text, or a `datetime`, which is
        in local time if it has no time zone.
        """
        filters = {"status": status, "kind": kind, "schedule": schedule}
        filters["created_after"] = _format_time(created_after)
        filters["created_before"] = _format_time(created_before)
        return self._session.iter_items(parse_job, "jobs", **filters)

    def cancel(self, job: Job | str) -> Job:
        """Cancel `job` and return it. A finished job is left unchanged."""
        return self._session.fetch(parse_job, "POST", _build_job_path(job, "cancel"))

    def delete_job(self, job: Job | str) -> None:
        """Cancel and delete `job`."""
        self._session.send("DELETE", _build_job_path(job))

    def file(self, job: Job | str, name: str) -> bytes:
        """Return the content of `name`, one of the `files` of `job`."""
        return self._session.send("GET", _build_job_path(job, "files", name)).content

    def download_file(self, job: Job | str, name: str, path: str | os.PathLike[str]) -> None:
        """Stream the file `name` of `job` to `path`, which a failed download leaves unchanged."""
        # Rejects a name that contains "/" before anything is written, to prevent path traversal.
        url_path = _build_job_path(job, "files", name)
        with open_atomically(Path(path).expanduser()) as output:
            self._session.send("GET", url_path, output=output)

    def download(self, job: Job, folder: str | os.PathLike[str]) -> list[Path]:
        """Write all files of `job` to the directory `folder`, and return their paths."""
        directory = Path(folder).expanduser()
        directory.mkdir(parents=True, exist_ok=True)
        for name in job.files:
            self.download_file(job, name, directory / name)
        return [directory / name for name in job.files]

    def decode(self, encoded: str | os.PathLike[str] | bytes) -> bytes:
        """Decode `encoded`, the path or content of an `encoded.vq`, to the bytes of `image.png`."""
        with open_data(encoded) as file:
            return self._session.send("POST", build_path("decode"), content=file.read()).content

    def upload(
        self, data: Data, name: str | None = None, *, read: AnyReadOptions | None = None
    ) -> Dataset:
        """Store `data`, parsed with the options `read`, as the next version of `name` if given."""
        method = "POST" if name is None else "PUT"
        path = build_path("datasets") if name is None else build_path("datasets", name)
        request = method, path, encode_read_options(read or {})
        with open_data(data) as file:
            return self._session.fetch(
                _parse_dataset, *request, content=file, headers=_build_key_header()
            )

    def dataset(self, ref: str) -> Dataset:
        """Return the metadata of the dataset `ref`: an id, a name or `name@version`."""
        return self._session.fetch(_parse_dataset, "GET", build_path("datasets", ref))

    def datasets(self) -> Iterator[Dataset]:
        """Yield every dataset version, newest first."""
        return self._session.iter_items(_parse_dataset, "datasets")

    def delete_dataset(self, ref: str) -> None:
        """Delete the dataset `ref` (all versions, for a name)."""
        self._session.send("DELETE", build_path("datasets", ref))

    def predict(self, model: str, rows: Rows) -> Prediction:
        """Label up to 10,000 `rows` with `model`, synchronously. For more, `run` a predict job."""
        path, body = build_path("models", model, "predict"), encode_json({"data": rows})
        return self._session.fetch(Prediction.model_validate, "POST", path, content=body)

    def model(self, ref: str) -> StoredModel:
        """Export the model `ref`. `put_model` and the CLI accept its `model_dump_json()`."""
        return self._session.fetch(_parse_model, "GET", build_path("models", ref))

    def models(self) -> Iterator[ModelEntry]:
        """Yield every model version, newest first."""
        return self._session.iter_items(_parse_model_entry, "models")

    def put_model(
        self, name: str, model: AnyModel | Mapping[str, Any] | str | os.PathLike[str]
    ) -> ModelEntry:
        """Store `model`, a model or its path, as the next version of `name`."""
        if isinstance(model, str | os.PathLike):
            body = Path(model).expanduser().read_bytes()
        else:
            body = encode_json(dict(model))
        path = build_path("models", name)
        return self._session.fetch(
            _parse_model_entry, "PUT", path, content=body, headers=_build_key_header()
        )

    def rename_clusters(self, ref: str, cluster_names: Sequence[str]) -> ModelEntry:
        """Store the model `ref`, with one of `cluster_names` per cluster, as its next version."""
        request = "PATCH", build_path("models", ref)
        body = encode_json({"cluster_names": cluster_names})
        return self._session.fetch(_parse_model_entry, *request, content=body, idempotent=False)

    def delete_model(self, ref: str) -> None:
        """Delete the model `ref` (all versions, for a name)."""
        self._session.send("DELETE", build_path("models", ref))

    def put_schedule(self, name: str, job: AnySpec, **timing: Any) -> Schedule:
        """Create or replace the schedule `name`, which submits the spec `job`.

        `timing` is `cron` with `timezone`, or `every_seconds`; and optionally `paused`.
        """
        path = build_path("schedules", name)
        body = encode_json({"job": get_spec_fields(job), **timing})
        return self._session.fetch(_parse_schedule, "PUT", path, content=body)

    def schedule(self, name: str) -> Schedule:
        """Return the schedule `name`."""
        return self._session.fetch(_parse_schedule, "GET", build_path("schedules", name))

    def schedules(self) -> Iterator[Schedule]:
        """Yield every schedule."""
        return self._session.iter_items(_parse_schedule, "schedules")

    def run_schedule(self, name: str) -> Job:
        """Submit the job of the schedule `name` immediately."""
        path = build_path("schedules", name, "run")
        return self._session.fetch(parse_job, "POST", path, headers=_build_key_header())

    def delete_schedule(self, name: str) -> None:
        """Delete the schedule `name`. The jobs that it submitted are kept."""
        self._session.send("DELETE", build_path("schedules", name))


def _format_time(value: datetime | str | None) -> str | None:
    return value.astimezone().isoformat() if isinstance(value, datetime) else value


def _build_job_path(job: Job | str, *segments: str) -> str:
    return build_path("jobs", job if isinstance(job, str) else job.id, *segments)


def _build_key_header(idempotency_key: str | None = None) -> dict[str, str]:
    return {"Idempotency-Key": idempotency_key or uuid.uuid4().hex}
