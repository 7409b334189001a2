import polars as pl

from harness.files import as_workbook, write_to_bytes
from harness.tables import EXAMPLES, generate_mixture


def test_a_dataset_is_described_listed_and_deleted(client):
    response = client.post(
        "/v1/datasets", files={"file": (EXAMPLES / "usarrests.csv").read_bytes()}
    )
    dataset, url = response.json(), response.headers["location"]

    assert response.status_code == 201
    assert (dataset["type"], dataset["rows"], dataset["name"]) == ("table", 50, None)
    assert [column["type"] for column in dataset["columns"]] == ["text"] + ["number"] * 4
    assert dataset["preview"][0] == ["Alabama", 13.2, 236, 58, 21.2]
    assert client.get(url).json() == client.get("/v1/datasets").json()["items"][0] == dataset
    assert [client.delete(url).status_code for _ in range(2)] == [204, 404]
    assert client.get(url).status_code == 404


def test_named_dataset_is_versioned_and_old_versions_expire(client):
    first, second = (client.put("/v1/datasets/sales", content=c).json() for c in ("[1]", "[1, 2]"))

    assert (first["version"], second["version"], second["expires_at"]) == (1, 2, None)
    assert client.get("/v1/datasets/sales@1").json()["expires_at"] is not None
    assert client.submit(dataset="sales", k=1)["dataset"] == second["id"]
    assert client.submit(dataset="sales@1", k=1)["dataset"] == first["id"]

    client.delete("/v1/datasets/sales@2")
    assert client.get("/v1/datasets/sales").json() == first
    assert client.put("/v1/datasets/sales", content="[3]").json()["version"] == 3

    client.delete("/v1/datasets/sales")
    assert client.get(f"/v1/datasets/{first['id']}").status_code == 404


def test_query_options_are_passed_to_the_reader(client):
    url = "/v1/datasets?delimiter=semicolon&decimal=,&header=true"

    dataset = client.post(url, content="1;2\n1,250;4\n").json()

    assert dataset["preview"] == [[1.25, 4]]


def test_sheet_option_applies_to_uploads_and_jobs(client):
    content = as_workbook(May=[["a"], [1], [2], [3]], June=[["b"], [1], [2], [9]])
    form = {"file": content, "spec": b'{"kind": "kmeans", "k": 2}'}

    rejection = client.post("/v1/datasets", content=content)
    dataset = client.post("/v1/datasets?sheet=May", content=content).json()
    job = client.post("/v1/jobs?sheet=June&wait=60", files=form).json()

    assert (rejection.status_code, "'sheet'" in rejection.json()["detail"]) == (422, True)
    assert (dataset["read_as"]["sheet"], dataset["preview"]) == ("May", [[1], [2], [3]])
    assert (job["result"]["columns"], job["result"]["labels"]) == (["b"], [0, 0, 1])


def test_large_table_gives_equal_results_in_every_format(client):
    frame = pl.DataFrame(generate_mixture(20_000, 6, 4, 3.0).astype(float)).with_row_index("id")
    writers = (frame.write_csv, frame.write_ndjson, frame.write_parquet, frame.write_ipc_stream)

    first, *others = (
        client.run_job(dataset=client.upload(write_to_bytes(write)), k=4, silhouette=False)
        for write in writers
    )

    assert first["ids"] == list(range(20_000))
    assert all(result == first for result in others)
