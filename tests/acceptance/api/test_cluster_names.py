"""Renaming a model's clusters over HTTP, with the client and with the CLI."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from kmeansd.cli.main import execute
from kmeansd.client import Client

ROWS = [{"spend": spend} for spend in (0, 1, 10, 11, 12)]
NAMES = ["=HYPERLINK(1)", "<b>Small</b>"]


def test_patched_names_reach_predictions_and_refits(client):
    spec = {"data": ROWS, "k": 2, "continue_from": "named", "save_as": "named"}
    fit = client.run_job(**spec)

    response = client.patch("/v1/models/named", json={"cluster_names": NAMES})

    assert (response.status_code, response.json()["version"]) == (200, 2)
    old, new = (client.get(f"/v1/models/named@{version}").json() for version in (1, 2))
    assert old["cluster_names"] == fit["cluster_names"] == ["High spend", "Low spend"]
    changed_keys = {key for key in old if old[key] != new[key]}
    assert changed_keys == {"id", "version", "created_at", "job", "cluster_names"}
    prediction = client.post("/v1/models/named/predict", json={"data": ROWS}).json()
    assert (prediction["cluster_names"], prediction["labels"]) == (NAMES, fit["labels"])
    assert client.run_job(kind="predict", model="named", data=ROWS)["cluster_names"] == NAMES
    assert client.run_job(**spec)["cluster_names"] == NAMES
    assert client.get("/v1/models/named@3").json()["cluster_names"] == NAMES


def test_patch_of_a_superseded_version_conflicts(client):
    for _ in range(2):
        client.run_job(data=ROWS, k=2, save_as="superseded")

    response = client.patch("/v1/models/superseded@1", json={"cluster_names": NAMES})

    assert (response.status_code, response.json()["code"]) == (409, "version_conflict")
    assert client.get("/v1/models/superseded").json()["version"] == 2
    assert client.patch("/v1/models/superseded@2", json={"cluster_names": NAMES}).is_success


def test_concurrent_patches_never_restore_older_centers(client):
    client.run_job(data=ROWS, k=2, save_as="contended")
    model, path = client.get("/v1/models/contended").json(), "/v1/models/contended"

    def import_models():
        for center in range(20, 50):
            client.put(path, json=model | {"centers": [[center], [0]]}).raise_for_status()

    def patch_names():
        for _ in range(30):
            client.patch(path, json={"cluster_names": NAMES}).raise_for_status()

    with ThreadPoolExecutor(2) as threads:
        for future in [threads.submit(import_models), threads.submit(patch_names)]:
            future.result()

    centers = [client.get(f"{path}@{version}").json()["centers"][0] for version in range(1, 62)]
    assert centers == sorted(centers)


@pytest.mark.parametrize(
    ("ref", "body", "status", "message"),
    [
        ("table", {"cluster_names": ["A"]}, 422, "the model's k is 2"),
        ("table", {"cluster_names": ["A", "A"]}, 422, "distinct"),
        ("table", {"cluster_names": NAMES, "k": 3}, 422, "'k' is not a known key"),
        ("table", {}, 422, "'cluster_names' is required"),
        ("image", {"cluster_names": NAMES}, 422, "'palette' model has no cluster names"),
        ("absent", {"cluster_names": NAMES}, 404, "no model 'absent'"),
    ],
)
def test_invalid_patch_is_rejected(client, ref, body, status, message):
    client.run_job(data=ROWS, k=2, save_as="table")
    palette = {"format_version": 1, "kind": "palette", "channels": 1, "depth": 8}
    client.put("/v1/models/image", json=palette | {"colors": [[0], [9]]}).raise_for_status()

    response = client.patch(f"/v1/models/{ref}", json=body)

    assert response.status_code == status
    assert message in response.json()["detail"]


def test_client_and_cli_rename_clusters(client, tmp_path):
    client.run_job(data=ROWS, k=2, save_as="callers")
    url, path = str(client.base_url), tmp_path / "callers.model.json"
    path.write_bytes(client.get("/v1/models/callers").content)

    with Client(url) as api:
        assert api.rename_clusters("callers", NAMES).version == 2
        assert api.predict("callers", ROWS).cluster_names == NAMES
        for arguments in ([str(path)], ["--url", url, "callers"]):
            with pytest.raises(SystemExit, match=r"^0$"):
                execute(["rename", *arguments, "Big, loyal", "Small"])
        assert api.model("callers@3").cluster_names == ["Big, loyal", "Small"]
    assert json.loads(path.read_text())["cluster_names"] == ["Big, loyal", "Small"]
