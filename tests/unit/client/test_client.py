"""The client's retries, its handling of invalid responses, and its protection of the API key."""

import json
import subprocess
import sys
import threading
import time
import traceback
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from unittest.mock import Mock

import httpx
import pandas as pd
import pytest

from harness.processes import find_free_port
from harness.tables import EXAMPLES
from kmeansd.client import Client, KmeansdError, ProblemError, UnreachableError

URL, KEY, IRIS = "http://127.0.0.1:1", "s3cret-key", EXAMPLES / "iris.csv"
EMPTY_PAGE = {"items": [], "next": None}


def build_problem(status, code, **headers):
    body = {"title": "", "status": status, "code": code, "detail": "Detail."}
    return httpx.Response(status, json=body, headers=headers)


def build_event_stream(*pairs):
    text = "".join(f"data: {json.dumps({'status': s, 'progress': p})}\n\n" for s, p in pairs)
    return httpx.Response(
        200, text=f": ping\n\n{text}", headers={"Content-Type": "text/event-stream"}
    )


def create_mock_client(*outcomes, url=URL, **options):
    """Return a client that receives `outcomes` (responses or errors) in order, and its requests."""
    pending, requests = list(outcomes), []

    def handle_request(request):
        requests.append(request)
        if isinstance(outcome := pending.pop(0), Exception):
            raise outcome
        return outcome

    return Client(url, transport=httpx.MockTransport(handle_request), **options), requests


@contextmanager
def start_recording_server():
    """Serve empty pages on loopback. Yield the URL and the Authorization headers received."""
    keys = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            keys.append(self.headers["Authorization"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(EMPTY_PAGE).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", keys
        server.shutdown()


@pytest.fixture(autouse=True)
def _clear_service_environment(monkeypatch):
    for name in ("KMEANSD_URL", "KMEANSD_API_KEY", "NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)


def test_import_loads_no_server_code():
    code = "import sys, kmeansd.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert not {"numba", "celery", "polars", "numpy", "pandas", "redis"} & set(loaded)
    subpackages = {name.split(".")[1] for name in loaded if name.startswith("kmeansd.")}
    assert subpackages == {"client", "schemas", "errors", "atomic_file"}


def test_submit_retries_with_the_full_body_and_the_same_idempotency_key():
    outage, rejection = (
        build_problem(503, "store_unavailable"),
        build_problem(422, "unknown_column"),
    )
    client, requests = create_mock_client(httpx.ReadError(""), outage, rejection, rejection)

    for _ in range(2):
        with pytest.raises(ProblemError) as caught:
            client.submit(IRIS, k=3)

    error = caught.value
    assert (error.status, error.code, str(error)) == (422, "unknown_column", "Detail.")
    keys = [request.headers["Idempotency-Key"] for request in requests]
    assert keys[0] == keys[1] == keys[2] != keys[3]
    assert all(IRIS.read_bytes() in request.content for request in requests)


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.upload(IRIS, "iris"),
        lambda client: client.put_model("iris", {}),
        lambda client: client.run_schedule("nightly"),
    ],
)
@pytest.mark.parametrize(
    "ambiguous_failure", [httpx.ReadError(""), build_problem(503, "store_unavailable")]
)
def test_creating_request_is_retried_with_one_idempotency_key(call, ambiguous_failure):
    client, requests = create_mock_client(ambiguous_failure, build_problem(422, "invalid_request"))

    with pytest.raises(ProblemError) as raised:
        call(client)

    first_key, second_key = (request.headers["Idempotency-Key"] for request in requests)
    assert (raised.value.status, first_key) == (422, second_key)


@pytest.mark.parametrize(
    "ambiguous_failure", [httpx.ReadError(""), build_problem(503, "store_unavailable")]
)
def test_non_idempotent_request_is_retried_only_if_never_sent(ambiguous_failure):
    client, requests = create_mock_client(httpx.ConnectError(""), ambiguous_failure)

    with pytest.raises(KmeansdError):
        client.rename_clusters("iris", ["a", "b"])

    assert len(requests) == 2


def test_retry_after_beyond_the_retry_timeout_raises_immediately():
    client, _ = create_mock_client(build_problem(429, "too_many_jobs", **{"Retry-After": "3600"}))

    with pytest.raises(ProblemError, match="Detail"):
        client.job("job_1")


def test_retry_timeout_starts_at_the_first_failure(monkeypatch):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(time, "monotonic", lambda: clock.seconds)

    def handle_request(_):
        if clock.seconds:
            return httpx.Response(200, json=EMPTY_PAGE)
        clock.seconds = 100
        raise httpx.ReadError("")

    client = Client(URL, retry_seconds=60, transport=httpx.MockTransport(handle_request))

    assert list(client.jobs()) == []


def test_ctrl_c_reports_a_failed_cancel_without_retrying(monkeypatch):
    client, requests = create_mock_client(httpx.ConnectError(""))
    monkeypatch.setattr(client, "submit", lambda *_, **__: SimpleNamespace(id="job_1"))
    monkeypatch.setattr(client, "wait", Mock(side_effect=KeyboardInterrupt))

    with pytest.raises(KeyboardInterrupt, match="job_1 could not be canceled"):
        client.run(IRIS, k=3)

    assert [request.url.path for request in requests] == ["/v1/jobs/job_1/cancel"]


def test_delete_succeeds_if_its_first_response_was_lost():
    client, _ = create_mock_client(httpx.ReadError(""), *[build_problem(404, "not_found")] * 2)

    client.delete_job("job_1")
    with pytest.raises(ProblemError):
        client.delete_job("job_1")


def test_events_reconnect_without_duplicates():
    client, _ = create_mock_client(
        build_event_stream(("running", 0.2)), build_event_stream(("running", 0.2), ("succeeded", 1))
    )

    assert [event.progress for event in client.events("job_1")] == [0.2, 1]


def test_events_time_out_on_a_stream_of_keepalive_comments():
    def iter_keepalives():
        for _ in range(1000):
            time.sleep(0.01)
            yield b": ping\n\n"
        pytest.fail("The client kept reading after its timeout.")

    headers = {"Content-Type": "text/event-stream"}
    client, _ = create_mock_client(httpx.Response(200, content=iter_keepalives(), headers=headers))

    assert list(client.events("job_1", timeout=0.05)) == []


@pytest.mark.parametrize("ref", ["", "..", ".", "../models/all", "a?b", "a#b", "%2e%2e"])
def test_ref_cannot_select_another_route(ref):
    client, requests = create_mock_client(build_problem(404, "not_found"))

    with pytest.raises(KmeansdError):
        client.delete_dataset(ref)

    assert {request.url.path for request in requests} <= {f"/v1/datasets/{ref}"}
    assert all(request.url.raw_path.count(b"/") == 3 for request in requests)


def test_base_url_can_have_a_path_prefix():
    client, requests = create_mock_client(
        httpx.Response(200, json=EMPTY_PAGE), url=f"{URL}/clusters/"
    )

    assert list(client.jobs(status="failed")) == []
    assert requests[0].url == f"{URL}/clusters/v1/jobs?status=failed"


@pytest.mark.parametrize(
    "response",
    [
        httpx.Response(307, headers={"Location": f"http://127.0.0.2:1/?key={KEY}"}),
        httpx.Response(400, text=f"Bad header: Bearer {KEY}"),
        httpx.Response(200, text=f"<html>{KEY}</html>"),
        httpx.Response(200, json={"headers": {"Authorization": KEY}}),
    ],
)
@pytest.mark.parametrize("call", [lambda c: c.job("job_1"), lambda c: list(c.datasets())])
def test_unexpected_response_is_neither_followed_nor_quoted(response, call):
    client, requests = create_mock_client(response, api_key=KEY)

    with pytest.raises(UnreachableError, match="Check the address") as caught:
        call(client)

    assert [request.headers["Authorization"] for request in requests] == [f"Bearer {KEY}"]
    assert KEY not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("url", "key"),
    [
        (URL, f"{KEY}\nmore"),
        (URL, f"{KEY}é"),
        (f"http://me:{KEY}@127.0.0.1:1", None),
        (f"{URL}?{KEY}", None),
    ],
)
def test_malformed_key_or_key_in_url_is_rejected_and_not_quoted(url, key):
    with pytest.raises(KmeansdError) as caught:
        Client(url, key)

    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_environment_key_is_sent_only_to_environment_url_and_bypasses_proxies(monkeypatch):
    with (
        start_recording_server() as (own_url, own_keys),
        start_recording_server() as (other_url, other_keys),
    ):
        monkeypatch.setenv("KMEANSD_URL", own_url)
        monkeypatch.setenv("KMEANSD_API_KEY", f"{KEY}\n")
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, other_url)

        for url in (None, f"{own_url}/", other_url):
            list(Client(url).jobs())

    assert (own_keys, other_keys) == ([f"Bearer {KEY}"] * 2, [None])


def test_connection_error_includes_the_url():
    url = f"http://127.0.0.1:{find_free_port()}"

    with pytest.raises(UnreachableError, match=f"No response from {url}"):
        Client(url, retry_seconds=0.1).job("job_1")


def build_truncated_response():
    def iter_chunks():
        yield b"a long first attempt"
        raise httpx.ReadError("Connection reset")

    return httpx.Response(200, content=iter_chunks())


def test_interrupted_download_restarts_from_the_beginning(tmp_path):
    client, _ = create_mock_client(build_truncated_response(), httpx.Response(200, content=b"all"))

    client.download_file("job_1", "rows.csv", tmp_path / "rows.csv")

    assert (tmp_path / "rows.csv").read_bytes() == b"all"


def test_failed_download_leaves_the_existing_file_unchanged(tmp_path):
    client, _ = create_mock_client(build_truncated_response(), build_problem(404, "not_found"))
    (tmp_path / "rows.csv").write_bytes(b"existing")

    with pytest.raises(ProblemError):
        client.download_file("job_1", "rows.csv", tmp_path / "rows.csv")

    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"existing"]


def test_rows_can_contain_pandas_timestamps_and_missing_values():
    frame = pd.DataFrame({"day": pd.to_datetime(["2024-01-31 08:30", None])})
    client, requests = create_mock_client(build_problem(404, "not_found"))

    with pytest.raises(ProblemError):
        client.predict("m", [*frame.to_dict("records"), {"day": pd.NA}])

    expected = [{"day": "2024-01-31T08:30:00"}, {"day": None}, {"day": None}]
    assert json.loads(requests[0].content) == {"data": expected}
