"""nginx on loopback, with the `location` block that docs/deployment.md gives."""

import getpass
import grp
import os
import re
import shutil
import socket
from contextlib import contextmanager
from pathlib import Path

from harness.processes import Process, find_free_port, wait_until

NGINX = shutil.which("nginx")
_MANUAL_PATH = Path(__file__).parents[1] / "docs" / "deployment.md"
_TEMPORARY_DIRECTORIES = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def start_nginx(directory, api_port):
    """Start nginx in `directory` as a proxy to `api_port`, and yield its port once it listens."""
    port = find_free_port()
    location = re.search(r"```nginx\n(.*?)```", _MANUAL_PATH.read_text(), re.DOTALL)[1]
    assert location.count("127.0.0.1:8000") == 1
    configuration = [
        "daemon off; master_process off; pid nginx.pid; events {}",
        # As root, nginx would switch to the group `nobody`, which Debian lacks.
        f"user {getpass.getuser()} {grp.getgrgid(os.getgid()).gr_name};",
        "http { access_log off;",
        *(f"{name}_temp_path {name};" for name in _TEMPORARY_DIRECTORIES),
        f"server {{ listen 127.0.0.1:{port};",
        location.replace("127.0.0.1:8000", f"127.0.0.1:{api_port}"),
        "}}",
    ]
    (directory / "nginx.conf").write_text("\n".join(configuration))
    command = [NGINX, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
    with Process(command, directory / "nginx.log") as process:

        def is_listening():
            assert process.popen.poll() is None, process.read_output()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(is_listening)
        yield port
