"""Webhook address validation and retries. The tests connect only to loopback."""

import asyncio
import base64
import socket
import ssl
import threading
from contextlib import contextmanager, suppress

import pytest
from pydantic import ValidationError

from harness.certificates import create_self_signed_certificate
from harness.processes import wait_until
from harness.webhook_endpoint import NO_RESPONSE, SECRET, start_webhook_endpoint
from kmeansd.errors import WebhookRejectedError
from kmeansd.jobs.webhooks.dispatcher import WebhookDispatcher
from kmeansd.jobs.webhooks.ssrf_guard import parse_url, resolve_allowed_addresses
from kmeansd.settings import Settings
from kmeansd.store.jobs import JobStore
from tests.steps import get_job, run_next_task, submit_test_job

WEBHOOK_SETTINGS = {"webhook_secret": f"t:{SECRET},other:{SECRET}", "webhook_allow": "127.0.0.1"}


@contextmanager
def run_dispatcher(connection):
    loop = asyncio.new_event_loop()
    task = loop.create_task(WebhookDispatcher(connection).run())

    def run_loop():
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(task)

    thread = threading.Thread(target=run_loop)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()


@pytest.fixture
def dns(monkeypatch):
    """A mock resolver's host names and addresses. No lookup leaves this process."""
    records, getaddrinfo = {}, socket.getaddrinfo

    def resolve(host, port, *args, **options):
        host = host.decode() if isinstance(host, bytes) else host
        options["flags"] = socket.AI_NUMERICHOST
        return [
            entry
            for ip in records.get(host, [host])
            for entry in getaddrinfo(ip, port, *args, **options)
        ]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return records


def create_finished_job(connection, url, tenant="t"):
    job_id = submit_test_job(connection, tenant=tenant, webhook={"url": url})
    JobStore(connection, tenant).cancel(job_id)
    return job_id


def wait_for_error(connection, job_id):
    with run_dispatcher(connection):
        return wait_until(lambda: get_job(connection, job_id)["webhook"]["error"])


@pytest.mark.parametrize(
    "host",
    [
        *("127.0.0.1", "127.1", "2130706433", "0x7f.1", "0.0.0.0", "10.1.2.3", "172.16.0.1"),
        *("192.168.0.1", "169.254.0.1", "100.64.0.1", "192.0.0.9", "224.0.0.1", "255.255.255.255"),
        *("[::1]", "[::]", "[fe80::1]", "[fd00::1]", "[ff0e::1]", "[::ffff:10.0.0.1]"),
        *("[::10.0.0.1]", "[64:ff9b::10.0.0.1]", "[2002:a00:1::]", "inside.test", "unknown.test"),
    ],
)
def test_non_public_address_is_rejected(dns, host):
    dns["inside.test"] = ["10.0.0.1", "::1"]

    with pytest.raises(WebhookRejectedError, match="WEBHOOK_ALLOW"):
        resolve_allowed_addresses(parse_url(f"http://{host}/"), Settings())


@pytest.mark.parametrize(
    ("allow", "expected"),
    [
        (None, ["11.0.0.1", "2a00::1"]),
        ("other.test, 10.0.0.0/8", ["10.0.0.1", "11.0.0.1", "2a00::1"]),
        ("MIXED.test", ["10.0.0.1", "192.168.0.1", "11.0.0.1", "2a00::1"]),
    ],
)
def test_only_public_or_allowlisted_addresses_are_used(dns, allow, expected):
    dns["mixed.test"] = ["10.0.0.1", "192.168.0.1", "11.0.0.1", "2a00::1"]

    addresses = resolve_allowed_addresses(
        parse_url("https://mixed.test"), Settings(webhook_allow=allow or [])
    )

    assert list(map(str, addresses)) == expected


@pytest.mark.parametrize(
    "url",
    [
        "",
        "hook",
        "ftp://127.0.0.1",
        "file:///x",
        "http://",
        "http://127.0.0.1:0",
        "http://127.0.0.1:99999",
        "http://127.0.0.1/\r\nX: y",
        "http://xn--/",
    ],
)
def test_invalid_url_is_rejected(connect, dns, url):
    with pytest.raises(WebhookRejectedError):
        submit_test_job(connect(**WEBHOOK_SETTINGS), webhook={"url": url})


def test_each_tenant_needs_its_own_secret(connect):
    with pytest.raises(WebhookRejectedError, match="WEBHOOK_SECRET"):
        submit_test_job(
            connect(**WEBHOOK_SETTINGS), tenant="third", webhook={"url": "http://127.0.0.1"}
        )
    with pytest.raises(ValidationError, match="tenant:secret"):
        Settings(api_keys="a:1,b:2", webhook_secret=SECRET)
    assert set(Settings(api_keys="a:1,a:2", webhook_secret=SECRET).webhook_secret) == {"a"}


@pytest.mark.parametrize("byte_count", [1, 22, 23])
def test_secret_shorter_than_24_bytes_is_rejected(byte_count):
    with pytest.raises(ValidationError, match="24 bytes or more"):
        Settings(webhook_secret="whsec_" + base64.b64encode(bytes(byte_count)).decode())


def test_address_is_revalidated_at_delivery(connect, dns):
    connection = connect(**WEBHOOK_SETTINGS | {"webhook_allow": "127.0.0.2"})
    with start_webhook_endpoint() as (port, received):
        dns["hook.test"] = ["127.0.0.2"]
        job_id = create_finished_job(connection, f"http://hook.test:{port}")
        dns["hook.test"] = ["127.0.0.1"]

        assert "no public address" in wait_for_error(connection, job_id)
        assert received == []


def test_redirect_fails_and_is_not_followed(connect):
    connection = connect(**WEBHOOK_SETTINGS)
    with start_webhook_endpoint(307, 307) as (port, received):
        job_id = create_finished_job(connection, f"http://127.0.0.1:{port}/hook")

        assert "307" in wait_for_error(connection, job_id)
        assert {request.path for request in received} == {"/hook"}


@pytest.mark.parametrize(
    ("host", "trusted", "is_delivered"),
    [("localhost", True, True), ("localhost", False, False), ("other.test", True, False)],
)
def test_https_verifies_certificate_hostname(
    connect, dns, tmp_path, monkeypatch, host, trusted, is_delivered
):
    connection, tls = connect(**WEBHOOK_SETTINGS), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate, key = create_self_signed_certificate(tmp_path)
    tls.load_cert_chain(certificate, key)
    dns[host] = ["127.0.0.1"]
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with start_webhook_endpoint(500, tls=tls) as (port, received):
        error = wait_for_error(
            connection, create_finished_job(connection, f"https://{host}:{port}")
        )

    assert ("500" if is_delivered else "could not be reached") in error
    assert {request.headers["host"] for request in received} == (
        {f"{host}:{port}"} if is_delivered else set()
    )


def test_retry_delay_grows_and_delivery_fails_after_one_day(connect):
    connection = connect(**WEBHOOK_SETTINGS)
    with start_webhook_endpoint(500, 500, 500) as (port, _), run_dispatcher(connection):
        job_id = create_finished_job(connection, f"http://127.0.0.1:{port}")
        key, due = f"kmeansd:t:t:{job_id}", "kmeansd:t:t:deliveries"

        def get_delay():
            ended_at, next_at = connection.redis.hmget(key, "ended_at", "webhook_next_attempt_at")
            return int(next_at or 0) - int(ended_at)

        wait_until(lambda: get_delay() >= 5000)
        assert get_job(connection, job_id)["webhook"]["attempts"] == 2
        connection.redis.hincrby(key, "ended_at", -24 * 3600 * 1000)
        connection.redis.zadd(due, {job_id: 0})

        wait_until(lambda: get_job(connection, job_id)["webhook"]["status"] == "failed")
        assert not connection.redis.exists(due)


def test_unresponsive_endpoints_block_neither_jobs_nor_other_tenants(connect):
    connection = connect(**WEBHOOK_SETTINGS)
    with (
        start_webhook_endpoint(*[NO_RESPONSE] * 40) as (unresponsive_port, blocked_requests),
        start_webhook_endpoint() as (responsive_port, _),
        run_dispatcher(connection),
    ):
        for _ in range(40):
            create_finished_job(connection, f"http://127.0.0.1:{unresponsive_port}", "other")
        wait_until(lambda: len(blocked_requests) >= 16)

        job_id = submit_test_job(connection, webhook={"url": f"http://127.0.0.1:{responsive_port}"})
        run_next_task(connection)

        wait_until(lambda: get_job(connection, job_id)["webhook"]["status"] == "delivered")
        assert len(blocked_requests) == 16
