"""A job's files, as the API requests them. A worker renders each on its first request."""

from collections.abc import Iterable, Iterator

from kmeansd.errors import NoResultError, NotFoundError, quote, suggest_name
from kmeansd.schemas.common import Problem
from kmeansd.store.blobs import ByteStream, open_blob
from kmeansd.store.connection import Connection
from kmeansd.store.jobs import JobStore
from kmeansd.store.keys import FILE_PREFIX, RENDER_QUEUE, get_object_key


def request_file(
    connection: Connection, tenant: str, job_id: str, name: str
) -> ByteStream | Problem | None:
    """Return the file `name` of job `job_id`, its render error, or None while it is pending.

    Concurrent and repeated calls share one render task, whose end is published as a job event.
    """
    job = JobStore(connection, tenant).get(job_id, None)
    if job.status != "succeeded":
        raise NoResultError(f"Only a job that succeeded has files, and this one is {job.status}.")
    if name not in job.files:
        raise NotFoundError(f"The job has no file {quote(name)}. {suggest_name(name, job.files)}")
    blob = FILE_PREFIX + name
    match connection.run_script("jobs/request_file", tenant=tenant, id=job_id, task=blob):
        case [b"stored"]:
            return open_blob(connection.redis, get_object_key(tenant, job_id), blob)
        case [b"temporary", ttl_seconds]:
            key = get_object_key(tenant, f"{job_id}:{blob}")
            size, chunks = open_blob(connection.redis, key, blob)
            return ByteStream(size, _renew_ttl_per_chunk(connection, key, ttl_seconds, chunks))
        case [b"failed", problem]:
            return Problem.model_validate_json(problem)
        case [b"enqueued"]:
            connection.notify_workers(RENDER_QUEUE, 1)
    return None


def _renew_ttl_per_chunk(
    connection: Connection, key: str, ttl_seconds: int, chunks: Iterable[bytes]
) -> Iterator[bytes]:
    """Yield `chunks`, and keep `key` from expiring during a download that outlasts its TTL."""
    for chunk in chunks:
        connection.redis.expire(key, ttl_seconds)
        yield chunk
