import os

import pytest

from harness.network_namespaces import can_make_hosts, create_hosts
from harness.processes import wait_until
from harness.tables import as_npy, generate_mixture


@pytest.mark.skipif(not can_make_hosts(), reason="network namespaces need root, ip and curl")
def test_job_on_two_hosts_survives_a_network_partition_with_an_equal_result(tmp_path, client):
    table, cores = as_npy(generate_mixture(3000, 10, 5, 2.0)), sorted(os.sched_getaffinity(0))
    spec = {"kind": "choose_k", "gap": {"references": 150}, "prediction_strength": False}
    expected_result = client.run_job(dataset=client.upload(table), **spec)
    with create_hosts(tmp_path) as hosts:
        settings = {"lease_seconds": 2, "log_level": "debug"}
        workers = [
            hosts.add_worker(name, core, **settings)
            for name, core in (("a", cores[0]), ("b", cores[-1]))
        ]
        spec["dataset"] = hosts.request_json("/v1/datasets", table)["id"]
        job_id = hosts.request_json("/v1/jobs", spec)["id"]
        wait_until(lambda: all("The task is done" in worker.read_output() for worker in workers))

        hosts.set_link_state("a", "down")

        assert hosts.request_json(f"/v1/jobs/{job_id}")["status"] == "running"
        assert hosts.request_json(f"/v1/jobs/{job_id}?wait=60")["result"] == expected_result
        hosts.set_link_state("a", "up")
        wait_until(
            lambda: 'kmeansd_workers{lane="large"} 2.0' in hosts.request_text("/metrics"), 60
        )
        assert hosts.request_json(f"/v1/jobs/{job_id}")["result"] == expected_result
