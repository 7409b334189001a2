"""The service on Redis servers that are restricted, degraded, old, or short of disk."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
import redis

from harness import deployment
from harness.processes import KMEANSD, build_environment, find_free_port, start_service, wait_until
from harness.tables import ROOT, as_npy, generate_mixture
from harness.tcp_proxy import start_tcp_proxy

SPEC = {"kind": "kmeans", "k": 2, "data": [0, 1, 10, 11]}
DOCUMENTED_ACL = "resetchannels ~kmeansd:* &kmeansd:* +@all -@dangerous +info +bgrewriteaof"
OLDEST_REDIS = ROOT / ".tools" / "redis-6.2" / "bin" / "redis-server"


@contextmanager
def start_redis(directory, *lines, name="redis", executable="redis-server"):
    """Yield a durable server's port, and an unrestricted client."""
    port = find_free_port()
    lines = [f"port {port}", "bind 127.0.0.1", "appendonly yes", "appendfsync always", *lines]
    with (
        deployment.start_redis_process(directory, name, lines, executable=executable) as process,
        redis.Redis("127.0.0.1", port) as admin,
    ):
        process.wait_for("to accept connections")
        yield port, admin


def get_startup_error(**settings):
    command = [KMEANSD, "api", "--port", str(find_free_port())]
    env = build_environment(**settings)
    completed = subprocess.run(command, env=env, capture_output=True, timeout=60, check=False)
    assert completed.returncode == 1
    return completed.stderr.decode()


@pytest.fixture(scope="module", params=["current", "6.2"])
def executable(request):
    if request.param == "current":
        return "redis-server"
    if not OLDEST_REDIS.exists():
        pytest.skip("scripts/test installs Redis 6.2")
    return OLDEST_REDIS


@pytest.fixture(scope="module")
def restricted_service(tmp_path_factory, executable):
    """The service as a user with the documented ACL, and an unrestricted client of its Redis."""
    directory, user = tmp_path_factory.mktemp("acl"), f"user service on >secret {DOCUMENTED_ACL}"
    with (
        start_redis(directory, user, executable=executable) as (port, admin),
        start_service(directory, redis_url=f"redis://service:secret@127.0.0.1:{port}") as service,
    ):
        yield service[1], admin


def test_documented_acl_suffices_for_jobs_files_and_deletion(restricted_service):
    client, admin = restricted_service
    dataset_id = client.upload(as_npy(generate_mixture(100_000, 12, 3, 2.0)))
    job = client.submit(wait=60, dataset=dataset_id, k=3, silhouette=False, save_as="model")

    assert client.get(job["files"]["rows.csv"]).text.count("\n") == 100_001
    assert client.put("/v1/schedules/s", json={"cron": "@daily", "job": SPEC}).is_success
    assert "kmeansd_redis_up 1" in client.get("/metrics").text
    client.delete_all_objects()
    assert {entry["object"].split("|")[0] for entry in admin.acl_log()} <= {"config", "client"}


@pytest.mark.parametrize(
    ("rule", "command"),
    [("resetchannels", "SUBSCRIBE"), ("-zincrby", "ZINCRBY"), ("-bgrewriteaof", "BGREWRITEAOF")],
)
def test_user_without_a_permission_is_rejected_at_startup(tmp_path, executable, rule, command):
    user = f"user service on >secret {DOCUMENTED_ACL} {rule}"
    with start_redis(tmp_path, user, executable=executable) as (port, admin):
        message = get_startup_error(redis_url=f"redis://service:secret@127.0.0.1:{port}")

        assert command in message
        assert DOCUMENTED_ACL in message
        assert admin.keys() == []


def test_jobs_finish_and_cancel_after_the_channels_are_revoked(restricted_service):
    client, admin = restricted_service
    dataset_id = client.upload(as_npy(generate_mixture(20_000, 30, 1, 1.0)))
    admin.execute_command("ACL SETUSER service resetchannels")
    try:
        job_id = client.submit(dataset=dataset_id, k=300, restarts=5000)["id"]
        assert client.post(f"/v1/jobs/{job_id}/cancel").json()["status"] == "canceled"
        assert client.run_job(**SPEC)["within_ss"] == 1
    finally:
        admin.execute_command("ACL SETUSER service &kmeansd:*")


@contextmanager
def set_config(admin, name, value, original):
    admin.config_set(name, value)
    yield
    admin.config_set(name, original)


@contextmanager
def demote_to_replica(admin, serve_stale_data):
    with set_config(admin, "replica-serve-stale-data", serve_stale_data, "yes"):
        admin.replicaof("127.0.0.1", find_free_port())
        yield
        admin.replicaof("NO", "ONE")


@contextmanager
def run_endless_script(admin):
    connection = admin.connection_pool.get_connection()
    with set_config(admin, "lua-time-limit", 10, 5000):
        admin.ping()
        connection.send_command("EVAL", "while true do end", 0)
        yield
        admin.script_kill()
        with pytest.raises(redis.ResponseError):
            connection.read_response()
    admin.connection_pool.release(connection)


@contextmanager
def fail_snapshots(admin):
    path = f"{admin.config_get('dir')['dir']}/dump.rdb"
    os.mkdir(path)  # noqa: PTH102
    with set_config(admin, "save", "3600 1", ""):
        admin.bgsave()
        wait_until(lambda: admin.info()["rdb_last_bgsave_status"] == "err")
        yield
    shutil.rmtree(path)


@pytest.mark.parametrize(
    ("degrade", "status", "cause"),
    [
        (lambda admin: set_config(admin, "maxmemory", 1, 0), 507, "Delete"),
        (lambda admin: set_config(admin, "min-replicas-to-write", 1, 0), 503, "NOREPLICAS"),
        (lambda admin: demote_to_replica(admin, "yes"), 503, "READONLY"),
        (lambda admin: demote_to_replica(admin, "no"), 503, "MASTERDOWN"),
        (run_endless_script, 503, "BUSY"),
        (fail_snapshots, 503, "MISCONF"),
    ],
)
def test_declined_write_names_its_cause_and_the_service_recovers(
    restricted_service, executable, degrade, status, cause
):
    client, admin = restricted_service
    client.delete_all_objects()
    # The second is staged in several writes, outside any script.
    writes = [("/v1/jobs", {"json": SPEC}), ("/v1/datasets", {"content": b"1.5\n" * 1_000_000})]
    if (executable, cause) == (OLDEST_REDIS, "NOREPLICAS"):
        # This version lets scripts write without replicas, so it declines only the second.
        del writes[0]

    with degrade(admin):
        responses = [client.post(path, **body) for path, body in writes]

    for response in responses:
        assert response.status_code == status, response.text
        assert cause in response.json()["detail"]
    assert client.get("/v1/datasets").json()["items"] == []
    wait_until(lambda: client.post("/v1/jobs", json=SPEC).is_success)
    assert client.run_job(**SPEC)["within_ss"] == 1


def test_open_connections_follow_a_dns_failover(tmp_path):
    with ExitStack() as stack:
        old_port, old = stack.enter_context(start_redis(tmp_path, "repl-diskless-sync-delay 0"))
        lines = f"replicaof 127.0.0.1 {old_port}", "repl-diskless-sync-delay 0"
        new_port, new = stack.enter_context(start_redis(tmp_path, *lines, name="new"))
        proxy = stack.enter_context(start_tcp_proxy(old_port))
        url = f"redis://127.0.0.1:{proxy.server_address[1]}"
        process, client = stack.enter_context(start_service(tmp_path, redis_url=url))
        job = client.submit(wait=30, **SPEC)
        wait_until(lambda: new.hget(f"kmeansd:t:default:{job['id']}", "ended_at"))

        new.replicaof("NO", "ONE")
        proxy.target_port = new_port
        old.replicaof("127.0.0.1", new_port)

        assert client.run_job(**SPEC)["within_ss"] == 1
        assert client.get_job(job["id"]) == job
        # Celery's producer reconnects too, so that jobs do not wait for the reaper's messages.
        failure_count = process.read_output().count("Could not notify")
        client.run_job(**SPEC)
        assert process.read_output().count("Could not notify") == failure_count


def test_info_without_the_hosts_memory_needs_maxmemory_or_a_quota(tmp_path):
    def hide_memory(reply):
        return reply.replace(b"total_system_memory:", b"provider_field_0001:")

    with start_redis(tmp_path) as (port, admin), start_tcp_proxy(port, hide_memory) as proxy:
        url = f"redis://127.0.0.1:{proxy.server_address[1]}"
        assert "KMEANSD_STORE_QUOTA_BYTES" in get_startup_error(redis_url=url)

        admin.config_set("maxmemory", 10**8)
        with deployment.start_api(tmp_path, redis_url=url) as (_, client):
            client.wait_until_ready("/healthz")
            assert client.post("/v1/datasets", content="1\n2\n").status_code == 201
            assert "kmeansd_store_quota_bytes 6e+07" in client.get("/metrics").text


def test_redis_before_6_2_is_rejected_at_startup(tmp_path):
    def report_old_version(reply):
        return reply.replace(b"redis_version:" + version[:3], b"redis_version:6.0")

    with start_redis(tmp_path) as (port, admin), start_tcp_proxy(port, report_old_version) as proxy:
        version = admin.info()["redis_version"].encode()
        message = get_startup_error(redis_url=f"redis://127.0.0.1:{proxy.server_address[1]}")

    assert "needs 6.2 or later" in message


@pytest.fixture
def small_disk(tmp_path):
    command = ["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", tmp_path]
    if subprocess.run(command, capture_output=True, check=False).returncode:
        pytest.skip("mounting a file system needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_filling_disk_gives_507_and_deleting_frees_it(small_disk):
    table = as_npy(generate_mixture(100_000, 12, 3, 2.0))
    with start_service(small_disk) as (process, client):
        job = client.submit(wait=30, **SPEC)
        responses = [client.post("/v1/datasets", content=table) for _ in range(30)]

        assert {response.status_code for response in responses} == {201, 507}
        assert "disk" in responses[-1].json()["detail"]
        assert client.get_job(job["id"]) == job
        client.delete_all_objects()
        wait_until(lambda: client.post("/v1/datasets", content=table).is_success)
        assert "disk" in process.read_output()
        assert "restarting" not in process.read_output()
