"""Startup, shutdown and process failures."""

import re
import socket
import stat
import subprocess

import pytest
import redis

from harness.processes import (
    KMEANSD,
    build_environment,
    find_free_port,
    is_alive,
    start_service,
    wait_until,
)
from harness.tables import as_npy, generate_mixture

TABLE = as_npy(generate_mixture(8000, 30, 50, 1.0))
# Runs for a few seconds.
LONG_SPEC = {"k": 150, "restarts": 24, "silhouette": False}


@pytest.fixture(scope="module")
def expected_result(client):
    return client.run_job(dataset=client.upload(TABLE), **LONG_SPEC)


def start_long_job(client):
    job_id = client.submit(dataset=client.upload(TABLE), **LONG_SPEC)["id"]
    wait_until(lambda: client.get_job(job_id)["progress"] > 0)
    return job_id


def test_health_metrics_and_self_hosted_docs_are_served(client):
    docs = client.get("/", follow_redirects=True)
    assets = re.findall(r'(?:src|href)="([^"]+)"', docs.text)

    assert client.get("/healthz").is_success
    assert 'kmeansd_workers{lane="large"} 1.0' in client.get("/metrics").text
    assert docs.url.path == "/docs"
    assert len(assets) == 3
    assert all(asset.startswith("/") and client.get(asset).is_success for asset in assets)


def test_embedded_redis_is_durable_and_accessible_only_to_its_owner(store, data_dir):
    assert store.config_get("appendfsync", "port") == {"appendfsync": "always", "port": "0"}
    for path in (data_dir / "redis.sock", data_dir / "redis"):
        assert path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) == 0


def test_startup_fails_if_data_directory_or_port_is_in_use(client, data_dir, tmp_path):
    def run_serve(directory, port):
        command = [KMEANSD, "serve", "--data-dir", directory, "--port", str(port)]
        env = build_environment()
        return subprocess.run(command, env=env, capture_output=True, timeout=60, check=False)

    assert b"Another kmeansd" in run_serve(data_dir, find_free_port()).stderr
    assert b"--port" in run_serve(tmp_path, client.base_url.port).stderr


def test_sigint_stops_all_processes_and_a_restart_restores_all_state(tmp_path, expected_result):
    directory = tmp_path / ("a directory name too long for a Unix socket " * 3)
    # These leases would outlast the test unless shutdown releases their tasks.
    with start_service(directory, piece_seconds=0.05, lease_seconds=3600) as (process, client):
        dataset = client.put("/v1/datasets/kept", content=TABLE).json()
        completed_job = client.submit(wait=60, dataset="kept", k=3)
        rows = client.get(completed_job["files"]["rows.csv"]).text
        running_id = start_long_job(client)
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
            request = f"GET /v1/jobs/{running_id}?wait=60 HTTP/1.0\r\nHost: localhost\r\n\r\n"
            connection.sendall(request.encode())
            client.get("/healthz")

            assert process.interrupt() == []

            assert connection.makefile().readline().split()[1] == "200"
        assert process.popen.returncode == 0
        assert not re.search("Traceback|Warning", process.read_output())

    with start_service(directory) as (_, client):
        assert client.get("/v1/datasets/kept").json() == dataset
        assert client.get_job(completed_job["id"]) == completed_job
        assert client.get(completed_job["files"]["rows.csv"]).text == rows
        assert client.get_job(running_id, wait=60)["result"] == expected_result


@pytest.mark.parametrize(("processes", "threads"), [(1, 1), (3, 2)])
def test_restarts_run_on_all_workers_and_give_equal_results(
    tmp_path, expected_result, processes, threads
):
    settings = {"worker_processes": processes, "threads": threads, "piece_seconds": 0.05}
    with (
        start_service(tmp_path, **settings) as (_, client),
        redis.Redis(unix_socket_path=str(tmp_path / "redis.sock")) as store,
    ):
        job_id = start_long_job(client)

        wait_until(lambda: store.zcard("kmeansd:leases") == processes)
        assert client.get_job(job_id, wait=60)["result"] == expected_result


def test_killing_the_supervisor_stops_its_children_and_a_restart_resumes_jobs(
    tmp_path, expected_result
):
    with start_service(tmp_path, piece_seconds=0.05, lease_seconds=2) as (process, client):
        job_id, process_tree = start_long_job(client), process.list_process_tree()

        process.popen.kill()

        assert len(process_tree) > 5
        wait_until(lambda: not any(map(is_alive, process_tree)))

    with start_service(tmp_path) as (_, client):
        assert client.get_job(job_id, wait=60)["result"] == expected_result
