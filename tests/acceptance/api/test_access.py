import subprocess

import pytest

from harness.processes import KMEANSD, Client, build_environment, start_service

SPEC = {"kind": "kmeans", "k": 1, "data": [1]}


@pytest.fixture(scope="module")
def tenants(tmp_path_factory):
    """The anonymous, `ann` and `bob` clients of a service with small size limits."""
    settings = {"api_keys": "ann:a-key,bob:b:key", "max_upload_bytes": 5000, "max_spec_bytes": 500}
    with start_service(tmp_path_factory.mktemp("keys"), **settings) as (_, anonymous):
        port = anonymous.base_url.port
        with Client(port, "a-key") as ann, Client(port, "b:key") as bob:
            yield anonymous, ann, bob


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "evil.example"},
        {"Host": "localhost.evil.example:8000"},
        {"Origin": "https://evil.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
    ],
)
def test_without_keys_foreign_host_or_origin_is_rejected(client, headers):
    response = client.post("/v1/jobs", json=SPEC, headers=headers)

    assert (response.status_code, response.json()["code"]) == (403, "foreign_request")


@pytest.mark.parametrize(
    "host", ["localhost:8000", "LOCALHOST", "[::1]:8000", "[::1]", "127.0.0.1"]
)
def test_without_keys_same_origin_requests_succeed(client, host):
    assert client.get("/v1/jobs", headers={"Host": host, "Origin": f"http://{host}"}).is_success


@pytest.mark.parametrize("role", ["serve", "api"])
def test_without_keys_service_binds_only_to_loopback(role):
    command = [KMEANSD, role, "--host", "0.0.0.0"]

    completed = subprocess.run(
        command, env=build_environment(), capture_output=True, timeout=60, check=False
    )

    assert completed.returncode == 1
    assert b"KMEANSD_API_KEYS" in completed.stderr


def test_malformed_keys_fail_startup_and_are_not_printed():
    env = build_environment(api_keys="secret-with-no-tenant")

    completed = subprocess.run(
        [KMEANSD, "api"], env=env, capture_output=True, timeout=60, check=False
    )

    assert b"tenant:key" in completed.stderr
    assert b"secret" not in completed.stderr


@pytest.mark.parametrize(
    "header", [b"", b"Bearer", b"Bearer wrong", b"Basic a-key", b"Bearer \xe9"]
)
def test_with_keys_every_v1_route_requires_a_key(tenants, header):
    anonymous, *_ = tenants
    paths = anonymous.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path.startswith("/v1")]

    responses = [anonymous.request(*route, headers={"Authorization": header}) for route in routes]

    assert {
        (response.status_code, response.headers["www-authenticate"]) for response in responses
    } == {(401, "Bearer")}


def test_with_keys_any_host_header_is_accepted(tenants):
    assert tenants[1].get("/v1/jobs", headers={"Host": "clusters.example"}).is_success


@pytest.mark.parametrize(
    ("path", "body", "limit"),
    [
        ("/v1/datasets", {"content": b"1\n" * 2501}, "MAX_UPLOAD_BYTES"),
        ("/v1/datasets", {"content": iter([b"1\n" * 1500] * 2)}, "MAX_UPLOAD_BYTES"),
        ("/v1/datasets", {"files": {"file": b"1\n" * 2501}}, "MAX_UPLOAD_BYTES"),
        ("/v1/jobs", {"content": b" " * 501}, "MAX_SPEC_BYTES"),
        ("/v1/jobs", {"files": {"file": b"1\n" * 2501, "spec": b"{}"}}, "MAX_UPLOAD_BYTES"),
        ("/v1/jobs", {"files": {"file": b"1\n"}, "data": {"spec": " " * 501}}, "MAX_SPEC_BYTES"),
        ("/v1/jobs", {"files": {"file": b"1\n", "spec": b" " * 501}}, "MAX_SPEC_BYTES"),
    ],
)
def test_oversized_body_is_rejected_with_the_setting_name(tenants, path, body, limit):
    response = tenants[1].post(path, **body)

    assert response.status_code == 413
    assert limit in response.json()["detail"]


def test_body_at_the_size_limit_is_accepted(tenants):
    assert tenants[1].post("/v1/datasets", files={"file": b"1\n" * 2500}).json()["rows"] == 2500
