"""Run the manual's `sh` blocks against a test service."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from harness.processes import build_environment
from harness.tables import EXAMPLES

# Makes the script exit on any failed command, including an HTTP status of 400 or more.
_STRICT_MODE_PREAMBLE = """set -euo pipefail
curl() { command curl --silent --show-error --fail "$@"; }
"""


def assert_script_succeeds(script, client, directory):
    """Empty `client`'s service, run `script` in `directory`; no command or job may fail."""
    client.delete_all_objects()
    shutil.copytree(EXAMPLES, directory / "examples")
    script = script.replace("localhost:8000", f"localhost:{client.base_url.port}")
    env = build_environment()
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    command = ["bash", "-c", _STRICT_MODE_PREAMBLE + script]

    process = subprocess.run(command, cwd=directory, env=env, capture_output=True, check=False)

    assert process.returncode == 0, (process.stdout[-2000:], process.stderr[-2000:])
    assert client.get("/v1/jobs?status=failed").json()["items"] == []
