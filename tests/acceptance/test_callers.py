"""curl, the Python client, and the local and remote CLI return equal results."""

import json
import signal
import subprocess

import numpy as np
import pytest

from harness.cli import run_cli, run_on_terminal
from harness.images import as_file
from harness.processes import find_free_port
from harness.tables import EXAMPLES
from kmeansd.client import Client

IRIS, ARRESTS = EXAMPLES / "iris.csv", EXAMPLES / "usarrests.csv"
JOBS = {
    "kmeans": (ARRESTS, {"k": 4, "scale": "standard", "stability": {"resamples": 5}, "seed": 7}),
    "choose_k": (ARRESTS, {"gap": {"references": 5}, "prediction_strength": {"splits": 3}}),
    "evaluate": (IRIS, {"labels": "Species", "truth": [0, 1, 2] * 50}),
    "mds": (ARRESTS, {"dimensions": 3}),
    "vq": (None, {"k": 5, "patch": [2, 3]}),
    "palette": (None, {"k": 5}),
}


@pytest.fixture
def url(client, monkeypatch):
    monkeypatch.delenv("KMEANSD_API_KEY", raising=False)
    return str(client.base_url).rstrip("/")


@pytest.fixture
def image_path(tmp_path):
    pixels = np.random.default_rng(1).integers(0, 256, (20, 30, 3), np.uint8)
    (tmp_path / "photo.png").write_bytes(as_file(pixels))
    return tmp_path / "photo.png"


@pytest.mark.parametrize("kind", JOBS)
def test_all_interfaces_return_equal_results(url, image_path, kind):
    file, spec = JOBS[kind][0] or image_path, {"kind": kind, **JOBS[kind][1]}
    form = ["-F", f"file=@{file}", "--form-string", f"spec={json.dumps(spec)}"]
    curl = ["curl", "-sSf", "--noproxy", "*", *form, f"{url}/v1/jobs?wait=60"]
    command = "run", file, "--spec", json.dumps(spec)

    expected = json.loads(subprocess.check_output(curl))["result"]

    assert expected
    with Client(url) as client:
        assert client.run(file, spec).result.model_dump(mode="json") == expected
    assert run_cli(*command, "--json", "--url", url).result == expected
    assert run_cli(*command, "--json").result == expected
    remote, local = run_cli(*command, "--url", url), run_cli(*command)
    assert remote.stdout == local.stdout
    assert remote.stderr.splitlines()[:-1] == local.stderr.splitlines()


def test_local_and_remote_runs_write_equal_files_and_models(url, image_path, tmp_path):
    arguments = "run", image_path, "--kind", "vq", "-k", 5, "--save-as", "callers.vq", "--out"
    local, remote = tmp_path / "here", tmp_path / "there"
    assert (
        run_cli(*arguments, local).exit_code
        == run_cli(*arguments, remote, "--url", url).exit_code
        == 0
    )

    assert {path.name for path in local.iterdir()} == {path.name for path in remote.iterdir()}
    assert (local / "encoded.vq").read_bytes() == (remote / "encoded.vq").read_bytes()
    assert run_cli("decode", local / "encoded.vq", "--url", url).exit_code == 0
    assert (local / "encoded.png").read_bytes() == (remote / "image.png").read_bytes()
    models = [
        ["callers.vq", "--url", url],
        *([directory / "callers.vq.model.json"] for directory in (local, remote)),
    ]
    results = [run_cli("run", image_path, "--json", "--model", *model).result for model in models]
    assert results[0] | {"model": None} == results[1] == results[2]
    with Client(url) as client:
        client.delete_model("callers.vq")


@pytest.mark.parametrize(
    "arguments",
    [
        [IRIS, "-k", 2, "--columns", "nope"],
        ["--spec", '{"data": [1, 1], "k": 2}'],
        ["absent", "-k", 2],
    ],
)
def test_local_and_remote_runs_report_equal_errors(url, arguments):
    remote, local = run_cli("run", *arguments, "--url", url), run_cli("run", *arguments)

    assert remote == local
    assert local.exit_code == 2


def test_unreachable_service_exits_with_1():
    cli_result = run_cli("run", IRIS, "-k", 2, "--url", f"127.0.0.1:{find_free_port()}")

    assert (cli_result.exit_code, cli_result.stdout) == (1, "")
    assert "No response from http://127.0.0.1:" in cli_result.stderr


def test_ctrl_c_cancels_the_job_on_the_service(client, url, long_running_spec):
    with run_on_terminal("run", "--spec", json.dumps(long_running_spec), "--url", url) as (
        process,
        wait_for,
    ):
        wait_for("running")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130

    jobs = client.get("/v1/jobs").json()["items"]
    assert [job["status"] for job in jobs if job["dataset"] == long_running_spec["dataset"]] == [
        "canceled"
    ]
