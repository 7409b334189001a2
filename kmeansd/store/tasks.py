"""The workers' side of the store: tasks are claimed under a lease, and committed once.

Every operation after the claim checks the lease's token, and does nothing if that is stale.
"""

import logging
import secrets
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, get_args

import orjson
from pydantic import BaseModel

from kmeansd.errors import NotFoundError, StoreFullError
from kmeansd.progress import DurationEstimate
from kmeansd.schemas.common import NOT_PUBLISHED, JobWarning, Problem
from kmeansd.schemas.jobs import View
from kmeansd.schemas.models import ModelDocument, ModelVersion
from kmeansd.schemas.serialization import to_json
from kmeansd.store import keys
from kmeansd.store.connection import Connection
from kmeansd.store.failed_runs import log_failed_run
from kmeansd.store.models import ModelStore, encode_model
from kmeansd.store.serialization import (
    Fields,
    decode_text,
    encode_blob,
    split_into_batches,
    to_milliseconds,
)

_JSON_FIELDS = ("spec", "plan", "warnings", keys.DURATION_ESTIMATE_FIELD)
_CLAIM_FIELDS = ("kind", "dataset", "model", "done", *_JSON_FIELDS)

log = logging.getLogger(__name__)


class TaskClaim(NamedTuple):
    """A leased task, with the fields of its job."""

    tenant: str
    job_id: str
    task_id: str  # an index, or "file:NAME" for a render task
    token: str
    elapsed_seconds: float  # since the job started
    kind: str
    spec: bytes
    plan: list[dict[str, range]]
    warnings: list[Any]
    dataset: str
    model: str | None
    duration_estimate: DurationEstimate
    completed_count: int

    @property
    def task_index(self) -> int:
        """A compute task's index in `plan`; `len(plan)` is the combine task."""
        return int(self.task_id)

    @property
    def file_name(self) -> str:
        """The file that a render task renders; empty for a compute task."""
        return self.task_id.partition(keys.FILE_PREFIX)[2]


class JobSuccess(NamedTuple):
    """Everything that a successful job commits."""

    result: BaseModel
    warnings: list[Any]
    files: Iterable[str]
    rendered_files: Mapping[str, bytes]  # those of `files` that the analysis produced
    saved_model: tuple[str, ModelDocument] | None  # a name, and the document of its next version
    # If set, the model is saved only if the name's newest version is the model that the job read,
    # or if both are absent. Otherwise the job succeeds without a model, and with this warning.
    conflict_warning: JobWarning | None = None


class TaskStore:
    """Claims, leases and commits, across all tenants."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lease = to_milliseconds(connection.settings.lease_seconds)

    def claim(self, queue: str) -> TaskClaim | None:
        """Lease the next task of `queue`, if it has one."""
        token = secrets.token_hex(8)
        reply = self._connection.run_script(
            "tasks/claim", queue=queue, token=token, lease=self._lease, fields=_CLAIM_FIELDS
        )
        if reply is None:
            return None
        tenant, job_id, task_id, elapsed, values = reply
        job = dict(zip(_CLAIM_FIELDS, values, strict=True))
        plan = orjson.loads(job["plan"])
        key = keys.get_object_key(tenant.decode(), job_id.decode())
        try:
            spec = job["spec"] or b"".join(self._connection.read_blob(key, keys.FULL_SPEC_BLOB))
        except NotFoundError:
            # The job has just been deleted, together with this lease.
            return self.claim(queue)
        return TaskClaim(
            tenant.decode(),
            job_id.decode(),
            task_id.decode(),
            token,
            elapsed / 1000,
            job["kind"].decode(),
            spec,
            [{name: range(*bounds) for name, bounds in task.items()} for task in plan],
            orjson.loads(job["warnings"]),
            job["dataset"].decode(),
            decode_text(job["model"]),
            DurationEstimate(*orjson.loads(job[keys.DURATION_ESTIMATE_FIELD])),
            int(job["done"]),
        )

    def renew_lease(self, claim: TaskClaim, progress: float) -> int | None:
        """Record `progress`. Return the completed task count, or None if `claim` is stale."""
        count = self._run_script("tasks/renew_lease", claim, lease=self._lease, progress=progress)
        return None if count is None else int(count)

    def release_task(self, claim: TaskClaim) -> None:
        """Requeue the task of `claim` without counting an attempt."""
        self._run_script("tasks/release", claim)

    def move_job(self, claim: TaskClaim, queue: str, used_seconds: float) -> None:
        """Release `claim` and move its job to `queue`. The tenant is charged `used_seconds`."""
        used_time = to_milliseconds(used_seconds)
        count = self._run_script("tasks/move_job", claim, queue=queue, used_time=used_time)
        self._connection.notify_workers(queue, count)

    def commit_task_result(self, claim: TaskClaim, content: bytes) -> bool:
        """Store `content` as `claim`'s result. Return whether the combine task became ready."""
        fields = encode_blob(keys.TASK_RESULT_PREFIX + claim.task_id, content)
        return bool(self._run_script("tasks/commit_task_result", claim, fields))

    def read_task_results(self, claim: TaskClaim) -> list[bytes]:
        """Return the task results of `claim`'s job, in plan order."""
        key = keys.get_object_key(claim.tenant, claim.job_id)
        blobs = (f"{keys.TASK_RESULT_PREFIX}{index}" for index in range(len(claim.plan)))
        return [b"".join(self._connection.read_blob(key, blob)) for blob in blobs]

    def commit_success(self, claim: TaskClaim, success: JobSuccess) -> bool:
        """Store `success`'s result and model atomically. Return False if `claim` is stale."""
        if success.saved_model is None:
            return bool(self._try_commit(claim, success, None, {}))
        name, document = success.saved_model
        model_fields = encode_model(document) | {"job": claim.job_id}
        # The result names the model's version, which another job may take first.
        while True:
            version = ModelStore(self._connection, claim.tenant).get_next_version(name)
            reply = self._try_commit(claim, success, version, model_fields)
            if reply == b"model_changed":
                warnings = [*success.warnings, success.conflict_warning]
                return bool(self._try_commit(claim, success._replace(warnings=warnings), None, {}))
            if reply != b"conflict":
                return bool(reply)

    def commit_failure(self, claim: TaskClaim, problem: Problem) -> bool:
        """Fail the job or render of `claim` with `problem`. Return False if `claim` is stale."""
        problem_json = to_json(problem).decode()
        reply = self._run_script("tasks/commit_failure", claim, problem=problem_json)
        if isinstance(reply, bytes):
            log_failed_run(claim.tenant, claim.job_id, reply.decode(), problem)
        return bool(reply)

    def commit_file(self, claim: TaskClaim, content: bytes | memoryview) -> bool:
        """Store `claim`'s rendered `content`: with its job, or temporarily if over a quota."""
        try:
            self._connection.check_quota(claim.tenant, len(content))
            temporary = False
        except StoreFullError:
            temporary = True
        fields = self._write_chunks(claim, encode_blob(claim.task_id, content), temporary)
        return bool(self._run_script("tasks/commit_file", claim, fields, temporary=temporary))

    def _try_commit(
        self,
        claim: TaskClaim,
        success: JobSuccess,
        model: ModelVersion | None,
        model_fields: Fields,
    ) -> Any:
        result = success.result.model_copy(update={"model": model}) if model else success.result
        fields = {"warnings": to_json(success.warnings), "files": to_json(list(success.files))}
        for name, content in success.rendered_files.items():
            fields |= encode_blob(keys.FILE_PREFIX + name, content)
        for view in get_args(View):
            fields |= encode_blob(f"result:{view}", to_json(result, view))
        fields = self._write_chunks(claim, fields)
        # The warnings from planning are parsed JSON, and none of them is a rejection.
        warnings = (warning for warning in success.warnings if isinstance(warning, JobWarning))
        rejection = next((warning for warning in warnings if warning.code == NOT_PUBLISHED), None)
        reply = self._run_script(
            "tasks/commit_success",
            claim,
            fields | model_fields,
            job_field_count=len(fields),
            model=model and model.model_dump(),
            expected_model=(claim.model or "") if success.conflict_warning else None,
            not_published=rejection is not None,
        )
        if reply and rejection:
            log.warning("The fit was not published.", extra=rejection.model_dump())
        return reply

    def _write_chunks(self, claim: TaskClaim, fields: Fields, temporary: bool = False) -> Fields:
        """Write all but the last batch of chunks, and return the fields left for the commit."""
        chunks = {name: value for name, value in fields.items() if "#" in name}
        *batches, last_batch = split_into_batches(chunks)
        for batch in batches:
            if not self._run_script("tasks/write_chunks", claim, batch, temporary=temporary):
                # The lease is lost, so the commit will be rejected too.
                return {}
        return {name: value for name, value in fields.items() if name not in chunks} | last_batch

    def _run_script(
        self, script: str, claim: TaskClaim, fields: Fields | None = None, **arguments: Any
    ) -> Any:
        arguments |= {"tenant": claim.tenant, "id": claim.job_id, "task": claim.task_id}
        return self._connection.run_script(script, fields, token=claim.token, **arguments)
