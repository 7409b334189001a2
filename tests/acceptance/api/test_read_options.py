"""Read options through HTTP, the Python client and the command line."""

from harness.cli import run_cli
from kmeansd.client import Client

CONTENT = b"1,2,3,4\ngene,a,b,c\nzip,10,20,30\nx,1,2,9\ny,1,-99,9\n"
OPTIONS = {"skip_rows": 1, "transpose": True, "missing_values": "-99,n/k", "column_types": "zip:id"}


def test_options_apply_to_uploads_over_http_and_from_the_client(client):
    structured = OPTIONS | {"missing_values": ["-99", "n/k"], "column_types": {"zip": "id"}}

    dataset = client.post("/v1/datasets", params=OPTIONS, content=CONTENT).json()
    with Client(str(client.base_url)) as python_client:
        uploaded = python_client.upload(CONTENT, read=structured)

    assert dataset["preview"] == [["a", 10, 1, 1], ["b", 20, 2, None], ["c", 30, 9, 9]]
    assert dataset["read_as"].items() >= structured.items()
    assert (uploaded.preview, uploaded.id_column) == (dataset["preview"], "zip")


def test_options_are_command_line_flags(client, tmp_path):
    (file := tmp_path / "genes.csv").write_bytes(CONTENT)
    flags = ["--skip-rows=1", "--transpose", "--missing-values=-99,n/k", "--column-types=zip:id"]

    result = run_cli("run", file, "-k", 2, "--json", "--url", client.base_url, *flags).result

    assert (result["columns"], result["ids"]) == (["x", "y"], [10, 20, 30])


def test_malformed_column_types_are_rejected(client):
    response = client.post("/v1/datasets?column_types=zip:float", content=CONTENT)

    assert (response.status_code, "name:type" in response.json()["detail"]) == (422, True)


def test_job_on_a_stored_dataset_reports_its_guesses(client):
    spec = {"kind": "kmeans", "k": 2, "dataset": client.upload(b"a,b\n1,?\n2,3\n9,8\n")}

    job = client.post("/v1/jobs?wait=60", json=spec).json()

    assert job["warnings"][0]["code"] == "markers_as_missing"
