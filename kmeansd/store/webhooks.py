"""The webhook delivery queue. The script that finishes a job also enqueues its delivery."""

from collections.abc import Mapping
from typing import NamedTuple

from kmeansd.store.connection import Connection
from kmeansd.store.serialization import to_milliseconds


class DeliveryAttempt(NamedTuple):
    """A leased webhook delivery."""

    tenant: str
    job_id: str
    number: int  # from 1
    url: str


class WebhookStore:
    """Due deliveries, across all tenants."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def claim_due(self, limits: Mapping[str, int], lease_seconds: float) -> list[DeliveryAttempt]:
        """Lease up to `limits[tenant]` due deliveries per tenant, for `lease_seconds`."""
        lease = to_milliseconds(lease_seconds)
        reply = self._connection.run_script("webhooks/claim", limits=limits, lease=lease)
        return [
            DeliveryAttempt(tenant.decode(), job_id.decode(), number, url.decode())
            for tenant, job_id, number, url in reply
        ]

    def finish_attempt(
        self, attempt: DeliveryAttempt, error: str | None, delay: float, retry_timeout: float
    ) -> None:
        """After `error`, retry `attempt` in `delay` s, up to `retry_timeout` s after the job."""
        self._connection.run_script(
            "webhooks/finish_attempt",
            tenant=attempt.tenant,
            id=attempt.job_id,
            error=error,
            delay=to_milliseconds(delay),
            timeout=to_milliseconds(retry_timeout),
        )
