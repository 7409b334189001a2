"""GET /v1/jobs/{id}/events"""

import json
from itertools import pairwise

from harness.tables import as_npy, generate_mixture


def iter_events(client, job_id):
    with client.stream("GET", f"/v1/jobs/{job_id}/events") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield from (
            json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:")
        )


def test_subscribers_at_any_time_get_monotonic_progress_and_the_final_status(client):
    dataset = client.upload(as_npy(generate_mixture(30_000, 60, 1, 1.0)))
    # Each job is one task that runs for hours, so two occupy the large queue's workers.
    blocking_job_ids = [
        client.submit(dataset=dataset, k=5000, restarts=1, effort="best")["id"] for _ in range(2)
    ]
    job_id = client.submit(dataset=dataset, k=100, restarts=24, silhouette=False)["id"]
    early_stream = iter_events(client, job_id)
    early_events = [next(early_stream)]
    for blocking_job_id in blocking_job_ids:
        client.delete(f"/v1/jobs/{blocking_job_id}")
    while early_events[-1]["progress"] == 0:
        early_events.append(next(early_stream))

    late_events = list(iter_events(client, job_id))

    early_events += early_stream
    assert early_events[0] == {"status": "queued", "progress": 0}
    assert late_events[0]["status"] == "running"
    for events in (early_events, late_events):
        assert all(a["progress"] <= b["progress"] and a != b for a, b in pairwise(events))
        assert events[-1] == {"status": "succeeded", "progress": 1}
    assert list(iter_events(client, job_id)) == early_events[-1:]


def test_progress_increases_within_one_task_and_deletion_ends_the_stream(client):
    dataset = client.upload(as_npy(generate_mixture(20_000, 30, 1, 1.0)))
    job_id = client.submit(dataset=dataset, k=300, restarts=1, effort="best")["id"]
    stream, progress_values = iter_events(client, job_id), set()

    while len(progress_values) < 4:
        progress_values.add(next(stream)["progress"])
    client.delete(f"/v1/jobs/{job_id}")

    assert max(progress_values) < 1
    assert list(stream)[-1]["status"] == "canceled"
    assert client.get(f"/v1/jobs/{job_id}/events").status_code == 404
