"""Conformance of the service to its OpenAPI description."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.processes import start_service


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """A service without a webhook secret, so that no generated URL is resolved or requested."""
    with start_service(tmp_path_factory.mktemp("contract"), log_level="warning") as service:
        yield service


def test_every_openapi_example_succeeds(service):
    _, client = service
    paths, request_count = client.get("/openapi.json").json()["paths"], 0
    for path in sorted(paths):
        for method, operation in paths[path].items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            for example in body.get("examples", {}).values():
                url = path.format(ref="segments" if "predict" in path else "other", name="nightly")
                response = client.request(
                    method, url, json=example["value"], headers={"Prefer": "wait=60"}
                )
                assert response.status_code in (200, 201), response.text
                assert response.json().get("error") is None
                request_count += 1
    assert request_count >= 9


def test_schemathesis_finds_no_server_error_or_schema_violation(service, tmp_path):
    process, client = service
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    checks += ",response_schema_conformance"
    max_examples = os.environ.get("KMEANSD_TEST_EXAMPLES", "10")
    executable = Path(sys.executable).with_name("schemathesis")
    command = [executable, "run", f"{client.base_url}/openapi.json"]
    command += ["--checks", checks, "--max-examples", max_examples, "--seed", "0", "--no-color"]
    command += ["--phases", "examples,fuzzing", "--request-timeout", "90"]
    # `too_slow` measures wall time, which depends on machine load.
    command += ["--suppress-health-check", "too_slow"]

    completed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert completed.returncode == 0, completed.stdout
    assert "Traceback" not in process.read_output()
