import pytest

from harness.processes import wait_until
from harness.tables import EXAMPLES, as_npy, generate_mixture
from kmeansd.schemas.jobs import Job

SPECS = [
    {"kind": "choose_k"},
    {"kind": "kmeans", "k": 3, "stability": True},
    {"kind": "evaluate", "labels": "Species", "truth": "Species"},
    {"kind": "mds"},
]
MEDIA_TYPES = {
    "png": "image/png",
    "svg": "image/svg+xml",
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
    "html": "text/html; charset=utf-8",
}


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec["kind"])
def test_each_kind_matches_its_schema_is_reproducible_and_serves_its_files(client, spec):
    dataset = client.upload((EXAMPLES / "iris.csv").read_bytes())

    job = client.submit(wait=60, dataset=dataset, **spec)

    result_type = type(Job.model_validate(job).result)
    assert result_type.__name__.lower() == spec["kind"].replace("_", "") + "result"
    summary = client.get(f"/v1/jobs/{job['id']}?view=summary").json()["result"]
    assert not {"labels", "coordinates"} & summary.get("fit", summary).keys()
    assert client.get(f"/v1/jobs?kind={spec['kind']}").json()["items"][0]["id"] == job["id"]
    assert client.run_job(**job["spec"]) == job["result"]
    for name, path in job["files"].items():
        assert client.get(path).headers["content-type"] == MEDIA_TYPES[name.split(".")[1]], name


def test_choose_k_tasks_run_in_parallel_with_monotonic_progress(client, store):
    dataset = client.upload(as_npy(generate_mixture(4000, 10, 4, 2.0)))
    job_id = client.submit(kind="choose_k", dataset=dataset, gap={"references": 100})["id"]
    wait_until(lambda: store.zcard("kmeansd:leases") == 2)
    progress_values = []

    def is_complete():
        progress_values.append(client.get_job(job_id)["progress"])
        return progress_values[-1] == 1

    wait_until(is_complete, 120)

    assert progress_values == sorted(progress_values)
    assert len(set(progress_values)) > 3
