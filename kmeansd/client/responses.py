"""Parses job responses, selecting the result type by the job's `kind`."""

from typing import Any, Generic, TypeVar

from kmeansd.schemas.jobs import RESULT_ADAPTERS, Job, JobResult

ResultT = TypeVar("ResultT", bound=JobResult)


class Succeeded(Job, Generic[ResultT]):
    """A job whose `result` is not null."""

    result: ResultT


def parse_job(body: dict[str, Any]) -> Job:
    """Return the job in the decoded JSON `body`, as a `Succeeded` if it has a result."""
    job = Job.model_validate(body | {"result": None})
    if body["result"] is None:
        return job
    result: Any = RESULT_ADAPTERS[job.kind].validate_python(body["result"])
    return Succeeded.model_construct(**dict(job) | {"result": result})
