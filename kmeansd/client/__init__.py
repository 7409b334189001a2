"""A Python client for the service. See docs/client.md."""

from kmeansd.client.client import Client
from kmeansd.client.errors import (
    JobCanceledError,
    JobFailedError,
    ProblemError,
    StillRunningError,
    UnreachableError,
)
from kmeansd.client.responses import Succeeded
from kmeansd.errors import KmeansdError

__all__ = [
    "Client",
    "JobCanceledError",
    "JobFailedError",
    "KmeansdError",
    "ProblemError",
    "StillRunningError",
    "Succeeded",
    "UnreachableError",
]
