"""Exceptions raised by the client."""

from kmeansd.errors import FieldError, KmeansdError
from kmeansd.schemas.common import Problem
from kmeansd.schemas.jobs import Job


class ProblemError(KmeansdError):
    """A problem response from the service, with its `status`, `code`, `detail` and `faults`."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.detail, (FieldError(e.pointer, e.detail) for e in problem.errors))
        self.problem, self.status, self.code = problem, problem.status, problem.code


class JobFailedError(ProblemError):
    def __init__(self, job: Job, problem: Problem) -> None:
        super().__init__(problem)
        self.job = job


class JobCanceledError(KmeansdError):
    code = "job_canceled"

    def __init__(self, job: Job) -> None:
        super().__init__(f"The job {job.id} was canceled.")
        self.job = job


class StillRunningError(KmeansdError):
    code = "still_running"

    def __init__(self, job: Job) -> None:
        super().__init__(f"The job {job.id} is still {job.status}. Wait again, or cancel it.")
        self.job = job


class UnreachableError(KmeansdError):
    """There was no response, or the response did not come from kmeansd."""

    code = "unreachable"
