"""docker-compose.yml, with its services' commands run as plain processes."""

import json
import re
import shutil
import subprocess
from contextlib import ExitStack

import pytest
import redis

from harness.processes import (
    KMEANSD,
    Client,
    Process,
    build_environment,
    find_free_port,
    wait_until,
)
from harness.tables import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
SECRETS = {"KMEANSD_API_KEYS": "ops:key1", "REDIS_PASSWORD": "password1"}


def render_compose_config(variables):
    command = ["docker-compose", "--env-file", "/dev/null", "config", "--format", "json"]
    env = {name: value for name, value in build_environment().items() if name not in SECRETS}
    env |= variables
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("missing_name", SECRETS)
def test_both_secrets_are_required(missing_name):
    completed = render_compose_config(
        {name: value for name, value in SECRETS.items() if name != missing_name}
    )

    assert completed.returncode != 0
    assert missing_name in completed.stderr


def test_redis_has_a_volume_and_no_published_port_and_workers_can_scale():
    services = json.loads(render_compose_config(SECRETS).stdout)["services"]

    assert [(v["type"], v["target"]) for v in services["redis"]["volumes"]] == [("volume", "/data")]
    assert "ports" not in services["redis"]
    assert not {"ports", "container_name"} & services["worker"].keys()


def test_api_and_workers_share_the_kernel_cache():
    services = json.loads(render_compose_config(SECRETS).stdout)["services"]

    for name in ("api", "worker"):
        volume, store_volume = services[name]["volumes"]
        assert (volume["source"], store_volume["read_only"]) == ("kernels", True)
        assert store_volume["target"] == services[name]["environment"]["KMEANSD_REDIS_DIR"]
        assert f"KMEANSD_CACHE_DIR={volume['target']}" in (ROOT / "Dockerfile").read_text()


def test_service_commands_run_a_job(tmp_path):
    api_port, redis_port = find_free_port(), find_free_port()
    # Replace only the addresses and paths that a container would provide.
    replacements = {"@redis:": "@127.0.0.1:", "0.0.0.0": "127.0.0.1", '"/data"': f'"{tmp_path}"'}
    replacements |= {"6379": str(redis_port), "8000": str(api_port), '"kmeansd"': f'"{KMEANSD}"'}
    pattern = "|".join(map(re.escape, replacements))
    text = re.sub(
        pattern, lambda match: replacements[match[0]], render_compose_config(SECRETS).stdout
    )
    services = json.loads(text)["services"]
    services["redis"]["command"] += ["--bind", "127.0.0.1"]

    def get_environment(name):
        return build_environment() | services[name]["environment"]

    def is_healthy(name):
        check_type, *command = services[name]["healthcheck"]["test"]
        shell = check_type == "CMD-SHELL"
        return (
            subprocess.run(command, shell=shell, env=get_environment(name), check=False).returncode
            == 0
        )

    with ExitStack() as stack, Client(api_port, "key1") as client, Client(api_port) as anonymous:
        for index, name in enumerate(["redis", "api", "worker", "worker"]):
            log_path = tmp_path / f"{index}.log"
            stack.enter_context(
                Process(services[name]["command"], log_path, get_environment(name), tmp_path)
            )
            wait_until(lambda: is_healthy("redis"))
        client.wait_until_ready()

        assert is_healthy("api")
        assert client.run_job(data=[1, 2, 9], k=2)["labels"] == [0, 0, 1]
        assert anonymous.get("/v1/jobs").status_code == 401
        wait_until(lambda: 'kmeansd_workers{lane="large"} 2.0' in client.get("/metrics").text)
        with pytest.raises(redis.AuthenticationError):
            redis.Redis("127.0.0.1", redis_port).ping()
        with redis.Redis("127.0.0.1", redis_port, password="password1") as store:
            assert store.config_get("appendonly", "appendfsync", "maxmemory-policy") == {
                "appendonly": "yes",
                "appendfsync": "always",
                "maxmemory-policy": "noeviction",
            }
