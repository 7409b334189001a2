"""Webhook delivery of finished jobs, signed according to Standard Webhooks.

It runs in the API's event loop and waits only on sockets, so no endpoint can block a worker.
"""

import asyncio
import logging
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import httpx
import redis
from standardwebhooks import Webhook

from kmeansd.errors import NotFoundError, WebhookRejectedError
from kmeansd.jobs.webhooks.ssrf_guard import parse_url, resolve_allowed_addresses
from kmeansd.schemas.serialization import to_json
from kmeansd.store.connection import Connection
from kmeansd.store.jobs import JobStore
from kmeansd.store.webhooks import DeliveryAttempt, WebhookStore

_POLL_SECONDS = 0.25
_ATTEMPT_SECONDS, _LEASE_SECONDS = 10, 20
_MAX_DELAY_SECONDS, _RETRY_TIMEOUT = 3600, 24 * 3600
# Per tenant, so that one tenant's unresponsive endpoints cannot block another's.
_MAX_CONCURRENCY = 16

log = logging.getLogger(__name__)


class WebhookDispatcher:
    """Claims due deliveries and posts them concurrently."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._deliveries = connection, WebhookStore(connection)
        self._secrets = connection.settings.webhook_secret
        self._in_flight, self._slot_released = Counter[str](), asyncio.Event()

    async def run(self) -> None:
        """Deliver webhooks until canceled, retrying after Redis errors."""
        if not self._secrets:
            return
        self._tls = httpx.create_ssl_context()
        # Dedicated threads, because DNS resolution can block for a long time.
        self._resolvers = ThreadPoolExecutor(_MAX_CONCURRENCY * len(self._secrets), "resolver")
        async with asyncio.TaskGroup() as attempts:
            while True:
                self._slot_released.clear()
                limits = {
                    tenant: _MAX_CONCURRENCY - self._in_flight[tenant] for tenant in self._secrets
                }
                with suppress(redis.RedisError):
                    for attempt in await asyncio.to_thread(
                        self._deliveries.claim_due, limits, _LEASE_SECONDS
                    ):
                        self._in_flight[attempt.tenant] += 1
                        attempts.create_task(self._deliver(attempt))
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._slot_released.wait(), _POLL_SECONDS)

    async def _deliver(self, attempt: DeliveryAttempt) -> None:
        ids = {"tenant": attempt.tenant, "job_id": attempt.job_id, "attempt": attempt.number}
        try:
            jobs = JobStore(self._connection, attempt.tenant)
            body = to_json(await asyncio.to_thread(jobs.get, attempt.job_id, "summary"))
            error = await self._try_delivery(attempt, body)
            delay = min(4 ** min(attempt.number - 1, 10), _MAX_DELAY_SECONDS)
            await asyncio.to_thread(
                self._deliveries.finish_attempt, attempt, error, delay, _RETRY_TIMEOUT
            )
            log.info("The webhook failed." if error else "The webhook was delivered.", extra=ids)
        except (NotFoundError, redis.RedisError):
            pass  # The job was deleted, or the delivery is retried when its lease expires.
        except Exception:
            log.exception("Webhook delivery failed with an unhandled exception.", extra=ids)
        finally:
            self._in_flight[attempt.tenant] -= 1
            self._slot_released.set()

    async def _try_delivery(self, attempt: DeliveryAttempt, body: bytes) -> str | None:
        """Post `body`, and return an error message, or None on success."""
        try:
            async with asyncio.timeout(_ATTEMPT_SECONDS):
                status = await self._post_body(attempt, body)
        except WebhookRejectedError as error:
            return error.detail
        except TimeoutError:
            return f"The endpoint did not respond within {_ATTEMPT_SECONDS} seconds."
        except httpx.HTTPError as error:
            return f"The endpoint could not be reached ({type(error).__name__})."
        note = " Redirects are not followed." if httpx.codes.is_redirect(status) else ""
        return None if httpx.codes.is_success(status) else f"The endpoint returned {status}.{note}"

    async def _post_body(self, attempt: DeliveryAttempt, body: bytes) -> int:
        url, now = parse_url(attempt.url), datetime.now(UTC)
        *addresses, last_address = await asyncio.get_running_loop().run_in_executor(
            self._resolvers, resolve_allowed_addresses, url, self._connection.settings
        )
        signer = Webhook(self._secrets[attempt.tenant])
        headers = {
            "host": url.netloc.decode(),
            "user-agent": "kmeansd",
            "content-type": "application/json",
            "webhook-id": attempt.job_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": signer.sign(attempt.job_id, now, body.decode()),
        }

        async def post_to(address: object) -> int:
            # No proxy, no redirect, and no cookie or connection shared with another delivery.
            async with (
                httpx.AsyncClient(
                    verify=self._tls, trust_env=False, timeout=httpx.Timeout(None, connect=3)
                ) as client,
                client.stream(
                    "POST",
                    url.copy_with(host=str(address)),
                    content=body,
                    headers=headers,
                    extensions={"sni_hostname": url.raw_host.decode()},
                ) as response,
            ):
                return response.status_code

        for address in addresses:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return await post_to(address)
        return await post_to(last_address)
