"""The service behind a reverse proxy with a path prefix, and the headers that proxies rely on."""

import http.client
import select
import subprocess
from contextlib import closing

import pytest
import redis

import kmeansd.client
from harness.browser import CHROMIUM, DESKTOP, launch_chromium, open_page
from harness.processes import KMEANSD, Client, build_environment, start_service
from harness.proxy import NGINX, start_nginx
from harness.tables import EXAMPLES

pytestmark = pytest.mark.skipif(not NGINX, reason="nginx is not on PATH")

PREFIX, KEY = "/kmeansd", "key-of-the-test"
SPEC = {"kind": "kmeans", "k": 2, "data": [[0], [1], [10], [11]]}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("proxy")


@pytest.fixture(scope="module")
def api_port(directory):
    with start_service(directory, root_path=PREFIX + "/", api_keys=f"team:{KEY}") as (_, client):
        yield client.base_url.port


@pytest.fixture(scope="module")
def proxy(directory, api_port):
    with start_nginx(directory, api_port) as port, Client(port, KEY) as client:
        yield client


def test_locations_and_file_links_resolve_through_the_proxy(proxy):
    job = proxy.post(f"{PREFIX}/v1/jobs?wait=60", json=SPEC | {"save_as": "pairs"})
    model = proxy.get(f"{PREFIX}/v1/models/pairs").content
    responses = [
        job,
        proxy.post(f"{PREFIX}/v1/datasets", content=b"x\n" + b"1\n2\n" * 500_000),
        proxy.put(f"{PREFIX}/v1/models/copy", content=model),
        proxy.put(f"{PREFIX}/v1/schedules/yearly", json={"cron": "@yearly", "job": SPEC}),
        proxy.post(f"{PREFIX}/v1/schedules/yearly/run"),
    ]

    for response in responses:
        linked = proxy.get(response.raise_for_status().headers["Location"]).raise_for_status()
        assert linked.json()["created_at"] == response.json()["created_at"]
    assert proxy.get(job.json()["files"]["rows.csv"]).text.startswith("id,label,")
    assert proxy.get(f"{PREFIX}/v1/jobs/", follow_redirects=True).json()["items"]
    assert proxy.get(f"{PREFIX}/openapi.json").json()["servers"] == [{"url": PREFIX}]
    assert f"See {PREFIX}/docs" in proxy.get(f"{PREFIX}/v2").json()["detail"]


def test_client_and_cli_work_through_the_proxy(proxy, tmp_path):
    url, events = str(proxy.base_url.join(PREFIX)), []
    with kmeansd.client.Client(url, KEY) as client:
        job = client.run(EXAMPLES / "faithful.csv", k=2, on_progress=events.append)
        expected = client.file(job, "rows.csv")
    command = [
        KMEANSD,
        "run",
        EXAMPLES / "faithful.csv",
        "-k",
        "2",
        "--url",
        url,
        "--out",
        tmp_path,
    ]

    subprocess.run(command, env=build_environment(api_key=KEY), check=True, capture_output=True)

    assert events[-1].status == "succeeded"
    assert (tmp_path / "rows.csv").read_bytes() == expected


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_api_docs_send_requests_through_the_proxy(proxy):
    url = str(proxy.base_url.join(PREFIX + "/"))
    with launch_chromium() as browser, open_page(browser, url, DESKTOP) as (page, errors):
        page.locator("#operations-operations-health .opblock-summary-control").click()
        page.get_by_role("button", name="Try it out").click()
        with page.expect_response(url + "healthz") as response:
            page.get_by_role("button", name="Execute").click()

        assert response.value.json() == {"status": "ok"}
        assert errors == []


def test_idle_connection_outlasts_uvicorns_default_keep_alive(api_port):
    with closing(http.client.HTTPConnection("127.0.0.1", api_port)) as connection:
        connection.request("GET", "/healthz")
        connection.getresponse().read()

        # A socket that the server closes becomes readable.
        assert select.select([connection.sock], [], [], 6)[0] == []


def test_wait_in_a_second_prefer_header_is_read(proxy):
    headers = [("Prefer", "respond-async"), ("Prefer", "wait=60")]
    spec = SPEC | {"data": [[row % 97, row % 89] for row in range(5000)], "k": 50}

    response = proxy.post(f"{PREFIX}/v1/jobs", json=spec, headers=headers)

    assert response.json()["status"] == "succeeded"


def test_unhandled_exception_returns_the_request_id(proxy, directory):
    dataset_id = proxy.post(f"{PREFIX}/v1/datasets", json=SPEC["data"]).json()["id"]
    with redis.Redis(unix_socket_path=str(directory / "redis.sock")) as store:
        store.hset(f"kmeansd:t:team:{dataset_id}", "description", "corrupt")

    response = proxy.get(f"{PREFIX}/v1/datasets/{dataset_id}", headers={"X-Request-Id": "abc"})

    assert (response.status_code, response.json()["code"]) == (500, "internal_error")
    assert response.headers.get_list("X-Request-Id") == ["abc"]
