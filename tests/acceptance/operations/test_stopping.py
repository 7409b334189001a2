"""Leases, cancellation, timeouts and admission control, observed through worker CPU time."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import redis

from harness.processes import is_alive, start_service, wait_until
from harness.tables import EXAMPLES, as_npy, generate_mixture
from harness.workers import (
    list_compute_processes,
    list_roles,
    measure_cpu_seconds_until_idle,
    read_leases,
    read_retry_count,
    wait_for_cpu_seconds,
)
from kmeansd.schemas.jobs import SPECS

LEASE_SECONDS = 2
ONE_FIT = {"restarts": 1, "effort": "best"}
# Each spec would run for many seconds. `mds` spends them in one call that holds the GIL.
LONG_SPECS = {
    "kmeans": {"dataset": "tall", "k": 4000, **ONE_FIT},
    "evaluate": {"dataset": "tall", "labels": "x21", "silhouette": {"max_rows": None}},
    "choose_k": {"dataset": "tall", "k_max": 200, "gap": {"power": 1}},
    "predict": {"dataset": "tall", "model": "large"},
    "mds": {"dataset": "distances", "input": "distances"},
    "vq": {"dataset": "image", "k": 4000, "patch": 2, **ONE_FIT},
    "palette": {"dataset": "image", "k": 256, "restarts": 10_000, "effort": "best"},
}
POINT_COUNT = 3500


@pytest.fixture(scope="module")
def shared_service(tmp_path_factory):
    """One thread, so that CPU time bounds wall time. One attempt, so that no lease may expire."""
    directory = tmp_path_factory.mktemp("stopping")
    settings = {"worker_processes": 1, "threads": 1, "worker_memory_bytes": 1_000_000_000}
    settings |= {"lease_seconds": LEASE_SECONDS, "max_attempts": 1}
    with (
        start_service(directory, **settings) as (process, client),
        redis.Redis(unix_socket_path=str(directory / "redis.sock")) as store,
    ):
        table, positions = generate_mixture(400_000, 20, 1, 1.0), np.arange(POINT_COUNT)
        table = np.column_stack([table, table[:, 0] > 0])
        datasets = {
            "tall": as_npy(table),
            "distances": as_npy(np.abs(positions[:, None] - positions).astype("int16")),
            "image": (EXAMPLES / "coffee.png").read_bytes(),
        }
        for name, content in datasets.items():
            client.put(f"/v1/datasets/{name}", content=content).raise_for_status()
        import_large_model(client, table)
        yield process, client, store
        assert read_retry_count(store) == 0
        assert "Traceback" not in process.read_output(), process.read_output()


@pytest.fixture
def service(shared_service):
    yield shared_service
    _, client, _ = shared_service
    for job in client.get("/v1/jobs").json()["items"]:
        client.delete(f"/v1/jobs/{job['id']}")


def import_large_model(client, table):
    k = 65_000
    client.run_job(dataset=client.upload(as_npy(table[:50])), k=2, save_as="small")
    model = client.get("/v1/models/small").json()
    model |= {"k": k, "centers": table[:k].round(2).tolist(), "sizes": [1] * k}
    # These optional fields have an entry for each cluster.
    for name in ("statistics", "cluster_names", "radii"):
        model.pop(name, None)
    assert (response := client.put("/v1/models/large", json=model)).is_success, response.text


def run_job_with_slow_file(client):
    """Return the id of a new job, and the URL of its file that takes seconds to render."""
    job = client.submit(wait=60, dataset="distances", k=2, restarts=1, silhouette=False)
    return job["id"], job["files"]["report.html"]


def get_compute_process(service, queue):
    return wait_until(lambda: list_compute_processes(service, queue))[0]


def test_every_kind_has_a_long_spec():
    assert set(LONG_SPECS) == set(SPECS)


@pytest.mark.parametrize("kind", LONG_SPECS)
def test_cancellation_stops_the_computation(service, kind):
    process, client, _ = service
    worker = get_compute_process(process, "large")
    job_id = client.submit(kind=kind, **LONG_SPECS[kind])["id"]
    wait_for_cpu_seconds(worker, 1.5)

    assert client.post(f"/v1/jobs/{job_id}/cancel").json()["status"] == "canceled"

    assert measure_cpu_seconds_until_idle(worker) < 1


@pytest.mark.parametrize("kind", LONG_SPECS)
def test_timeout_stops_the_computation(service, kind):
    process, client, store = service
    worker = get_compute_process(process, "large")
    job_id = client.submit(kind=kind, timeout_seconds=1.5, **LONG_SPECS[kind])["id"]
    wait_until(lambda: read_leases(store))

    assert measure_cpu_seconds_until_idle(worker) < 1.5 + 1

    job = client.get_job(job_id, wait=60)
    assert (job["status"], job["error"]["code"]) == ("failed", "timeout")


def test_lease_is_renewed_while_a_library_call_holds_the_gil(service):
    _, client, _ = service

    result = client.run_job(kind="mds", dimensions=1, **LONG_SPECS["mds"])

    expected = np.abs(np.arange(POINT_COUNT) - (POINT_COUNT - 1) / 2)
    np.testing.assert_allclose(np.abs(result["coordinates"])[:, 0], expected, atol=1e-6)


def test_deleting_a_job_stops_its_render(service):
    process, client, _ = service
    (job_id, url), worker = run_job_with_slow_file(client), get_compute_process(process, "render")
    with ThreadPoolExecutor(1) as threads:
        response = threads.submit(client.get, url)
        wait_for_cpu_seconds(worker, 0.5)

        client.delete(f"/v1/jobs/{job_id}").raise_for_status()

        assert measure_cpu_seconds_until_idle(worker) < 1
        assert not is_alive(worker)
        assert response.result().status_code == 404


def test_job_exceeding_worker_memory_is_rejected_with_the_estimate(service):
    _, client, _ = service

    response = client.post(
        "/v1/jobs", json={"kind": "mds", "dimensions": 3000, **LONG_SPECS["mds"]}
    )

    assert (response.status_code, response.json()["code"]) == (422, "too_costly")
    assert "MB of memory, and a worker has 1,000 MB" in response.json()["detail"]


def test_underestimated_jobs_leave_the_small_queue(service):
    process, client, store = service
    codes = np.random.default_rng(0).integers(1000, size=(4000, 3))
    dataset = client.upload("\n".join(["a,b,c", *(f"a{a},b{b},c{c}" for a, b, c in codes)]))
    spec = {"dataset": dataset, "columns": ["a", "b", "c"], "k": 8}
    job_ids = [client.submit(**spec)["id"] for _ in range(2)]
    small_job = client.submit(wait=60, data=generate_mixture(100, 2, 2, 3.0).tolist(), k=2)

    assert small_job["status"] == "succeeded"
    assert client.get_job(job_ids[1])["status"] == "running"
    assert process.read_output().count("The job was moved to the large queue.") == 2
    assert store.hget(f"kmeansd:t:default:{job_ids[0]}", "lane") == b"large"
    client.post(f"/v1/jobs/{job_ids[1]}/cancel")
    assert client.get_job(job_ids[0], wait=60)["status"] == "succeeded"


def test_sigterm_stops_a_job_and_a_render_and_releases_them(service):
    process, client, store = service
    job_id, url = run_job_with_slow_file(client)
    workers = [get_compute_process(process, queue) for queue in ("large", "render")]
    with ThreadPoolExecutor(3) as threads:
        mds_id = client.submit(kind="mds", **LONG_SPECS["mds"])["id"]
        wait_for_cpu_seconds(workers[0], 1)
        threads.submit(client.get, url)
        wait_for_cpu_seconds(workers[1], 0.5)
        (supervisor,), leases = list_roles(process, "-m workers"), read_leases(store)

        supervisor.terminate()

        assert max(threads.map(measure_cpu_seconds_until_idle, workers)) < 1
        wait_until(lambda: not is_alive(supervisor))
        assert len(leases) == 2
        assert not leases & read_leases(store)
        client.wait_until_ready()
        wait_until(lambda: (mds_id, "0") in list_running_tasks(store))
        # Ends the request for the file.
        client.delete(f"/v1/jobs/{job_id}")


def list_running_tasks(store):
    return [tuple(task.decode().split()[1:]) for task, _ in read_leases(store)]
