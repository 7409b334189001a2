"""The log record of a failed scheduled run, which a worker, the reaper or the scheduler writes."""

import logging

from kmeansd.schemas.common import Problem

log = logging.getLogger(__name__)


def log_failed_run(tenant: str, job_id: str, schedule: str, problem: Problem) -> None:
    """Warn that `tenant`'s job `job_id`, a run of `schedule`, failed with `problem`."""
    fields = {"tenant": tenant, "job_id": job_id, "schedule": schedule, "code": problem.code}
    log.warning("A scheduled run failed.", extra=fields)
