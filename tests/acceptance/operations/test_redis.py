"""Redis out of memory, unavailable, over TLS, in failover, and restored from a backup."""

import shutil
import socket
import subprocess
from contextlib import ExitStack

import pytest
import redis
from celery import Celery

from harness import deployment
from harness.certificates import create_self_signed_certificate
from harness.processes import KMEANSD, build_environment, find_free_port, start_service, wait_until
from harness.tables import as_npy, generate_mixture
from kmeansd.settings import Settings
from kmeansd.store.server.redis_config import get_celery_config

SMALL_SPEC = {"kind": "kmeans", "k": 2, "data": [0, 1, 10, 11]}
LONG_SPEC = {"k": 100, "restarts": 40, "silhouette": False}
TABLE = as_npy(generate_mixture(6000, 30, 50, 1.0))


@pytest.fixture(scope="module")
def expected_result(client):
    return client.run_job(dataset=client.upload(TABLE), **LONG_SPEC)


def test_full_redis_gives_507_unavailable_redis_gives_503_and_both_recover(
    tmp_path, expected_result
):
    port = find_free_port()
    configuration = [f"port {port}", "bind 127.0.0.1", "appendonly yes", "appendfsync always"]
    settings = {"redis_url": f"redis://127.0.0.1:{port}", "lease_seconds": 2}
    with (
        deployment.start_redis_process(tmp_path, "redis", configuration) as server,
        start_service(tmp_path, **settings) as (_, client),
        redis.Redis(port=port, host="127.0.0.1") as store,
    ):
        completed_job, dataset_id = client.submit(wait=30, **SMALL_SPEC), client.upload(TABLE)
        writes = [
            ("POST", "/v1/jobs", {"json": SMALL_SPEC}),
            ("POST", "/v1/datasets", {"content": TABLE}),
            ("PUT", "/v1/schedules/s", {"json": {"cron": "@daily", "job": SMALL_SPEC}}),
        ]
        running_id = client.submit(dataset=dataset_id, **LONG_SPEC)["id"]
        store.config_set("maxmemory", 1)

        assert {client.request(m, path, **body).status_code for m, path, body in writes} == {507}
        assert client.get_job(completed_job["id"]) == completed_job
        assert client.get(completed_job["files"]["rows.csv"]).is_success
        assert client.delete(f"/v1/datasets/{dataset_id}").status_code == 204
        assert client.get_job(running_id, wait=60)["result"] == expected_result

        store.config_set("maxmemory", 0)
        wait_until(lambda: client.post("/v1/jobs", json=SMALL_SPEC).is_success)
        running_id = client.submit(dataset=client.upload(TABLE), **LONG_SPEC)["id"]
        server.popen.kill()
        server.popen.wait()
        reads = [("GET", path, {}) for path in ("/v1/jobs", f"/v1/jobs/{running_id}", "/readyz")]
        responses = [client.request(method, path, **body) for method, path, body in writes + reads]

        for response in responses:
            assert (response.status_code, response.headers["retry-after"]) == (503, "1")
        assert client.get("/healthz").is_success
        assert "kmeansd_redis_up 0" in client.get("/metrics").text
        with deployment.start_redis_process(tmp_path, "redis", configuration):
            client.wait_until_ready()
            assert client.get_job(completed_job["id"]) == completed_job
            assert client.get_job(running_id, wait=60)["result"] == expected_result


def test_truncated_upload_stores_nothing(client, store):
    before = set(store.keys("kmeansd:t:*"))
    request_head = (
        "PUT /v1/datasets/half HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4000000\r\n\r\n"
    )

    with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
        connection.sendall(request_head.encode() + b"1,2\n" * 500_000)

    metric_name = 'request_seconds_count{method="PUT",route="/v1/datasets/{ref}",status="400"}'
    wait_until(lambda: metric_name in client.get("/metrics").text)
    assert set(store.keys("kmeansd:t:*")) <= before
    assert client.get("/v1/datasets/half").status_code == 404


def test_tls_works_and_both_redis_clients_verify_the_certificate(tmp_path):
    port, (certificate, key) = find_free_port(), create_self_signed_certificate(tmp_path)
    configuration = ["port 0", f"tls-port {port}", "bind 127.0.0.1", "tls-auth-clients no"]
    configuration += [f"tls-cert-file {certificate}", f"tls-key-file {key}", "appendonly yes"]
    url = f"rediss://:p%40ss@localhost:{port}/0"
    with deployment.start_redis_process(tmp_path, "redis", [*configuration, "requirepass p@ss"]):
        with start_service(tmp_path, redis_url=f"{url}?ssl_ca_certs={certificate}") as (_, client):
            assert client.run_job(**SMALL_SPEC)["within_ss"] == 1

        app_without_ca = Celery(
            changes=get_celery_config(Settings(redis_url=url)), set_as_current=False
        )
        with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"):
            app_without_ca.connection_for_write().ensure_connection(max_retries=0)
        completed = subprocess.run(
            [KMEANSD, "worker"],
            env=build_environment(redis_url=url),
            capture_output=True,
            timeout=60,
            check=False,
        )
        assert b"CERTIFICATE_VERIFY_FAILED" in completed.stderr


def test_job_survives_a_sentinel_failover(tmp_path, expected_result):
    primary_port, replica_port, sentinel_port = (find_free_port() for _ in range(3))
    common_config = ["bind 127.0.0.1", "appendonly yes", "requirepass secret", "masterauth secret"]
    common_config.append("repl-diskless-sync-delay 0")
    sentinel_config = [
        f"port {sentinel_port}",
        "bind 127.0.0.1",
        "requirepass other",
        f"sentinel monitor store 127.0.0.1 {primary_port} 1",
    ]
    sentinel_config += [
        "sentinel auth-pass store secret",
        "sentinel down-after-milliseconds store 1500",
    ]
    settings = {
        "redis_url": "redis://:secret@store/0",
        "redis_sentinels": f"127.0.0.1:{sentinel_port}",
    }
    settings |= {"redis_sentinel_password": "other", "piece_seconds": 0.05, "lease_seconds": 2}
    with ExitStack() as stack:
        primary = stack.enter_context(
            deployment.start_redis_process(tmp_path, "a", [f"port {primary_port}", *common_config])
        )
        replica_config = [
            f"port {replica_port}",
            f"replicaof 127.0.0.1 {primary_port}",
            *common_config,
        ]
        process = deployment.start_redis_process(tmp_path, "b", replica_config)
        stack.enter_context(process).wait_for("Finished with success")
        process = deployment.start_redis_process(tmp_path, "s", sentinel_config, "--sentinel")
        stack.enter_context(process).wait_for("+slave")
        _, client = stack.enter_context(start_service(tmp_path, **settings))
        job_id = client.submit(dataset=client.upload(TABLE), **LONG_SPEC)["id"]
        with redis.Redis("127.0.0.1", replica_port, password="secret") as replica:
            wait_until(lambda: replica.hget(f"kmeansd:t:default:{job_id}", "status") == b"running")

        primary.popen.kill()

        wait_until(lambda: client.get(f"/v1/jobs/{job_id}").is_success, 60)
        assert client.get_job(job_id, wait=60)["result"] == expected_result
        assert client.run_job(**SMALL_SPEC)["within_ss"] == 1


def test_backup_restores_all_objects_and_resumes_unfinished_jobs(tmp_path):
    old, new, backup = tmp_path / "old", tmp_path / "new", tmp_path / "backup.rdb"
    list_paths = [f"/v1/{name}" for name in ("datasets", "models", "schedules")]
    with start_service(old, lease_seconds=2) as (_, client):
        client.put("/v1/datasets/kept", content=TABLE)
        completed_job = client.submit(wait=30, dataset="kept", k=3, save_as="model")
        client.put("/v1/schedules/s", json={"cron": "@yearly", "job": SMALL_SPEC})
        before = [client.get(path).json() for path in (*list_paths, "/v1/models/model")]
        unfinished_id = client.submit(dataset="kept", **LONG_SPEC | {"restarts": 5000})["id"]
        # The backup procedure of docs/operations.md.
        subprocess.run(["redis-cli", "-s", old / "redis.sock", "--rdb", backup], check=True)
    (new / "redis").mkdir(parents=True)
    shutil.copy(backup, new / "redis" / "appendonly.aof")

    with start_service(new) as (_, client):
        assert [client.get(path).json() for path in (*list_paths, "/v1/models/model")] == before
        assert client.get_job(completed_job["id"]) == completed_job
        restored_progress = client.get_job(unfinished_id)["progress"]
        wait_until(lambda: client.get_job(unfinished_id)["progress"] > restored_progress)
