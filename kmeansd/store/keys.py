"""Stored names, which are part of the storage format. lua/lib/keys.lua documents the layout."""

FIRE_TIMES_KEY, LEASES_KEY = "kmeansd:ticks", "kmeansd:leases"
USAGE_KEY, COUNTERS_KEY, FORMAT_KEY = "kmeansd:usage", "kmeansd:counts", "kmeansd:format"
JOB_EVENTS_CHANNEL = "kmeansd:ended"
CELERY_TASK_NAME = "kmeansd.claim_piece"
# Hash fields whose stored name differs from the term in the code.
DURATION_ESTIMATE_FIELD, REVISION_FIELD, TASK_RESULT_PREFIX = "pace", "turn", "partial:"
# Of a file's blob in its job, and of the id of the task that renders it.
FILE_PREFIX = "file:"
# A spec with per-row arrays is a blob, in place of the field `spec`.
FULL_SPEC_BLOB = "spec:full"

JOB_QUEUES = SMALL_QUEUE, LARGE_QUEUE = "small", "large"
# Separate, so that a download neither waits for a long fit nor delays a small job.
RENDER_QUEUE = "render"
QUEUES = (*JOB_QUEUES, RENDER_QUEUE)


def get_object_key(tenant: str, name: str) -> str:
    """Return the key of `tenant`'s object or index `name`."""
    return f"kmeansd:t:{tenant}:{name}"


def get_celery_queue(queue: str) -> str:
    """Return the name, and Redis key, of the Celery queue that notifies `queue`'s workers."""
    return f"kmeansd:wake:{queue}"
