"""Run the `kmeansd` command in this process or on a pseudoterminal."""

import io
import json
import os
import pty
import select
import subprocess
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import NamedTuple

from harness.processes import KMEANSD, STARTUP_TIMEOUT_SECONDS, build_environment, wait_until
from kmeansd.cli.main import execute


class CliResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    @property
    def result(self):
        assert self.exit_code == 0, self.stderr
        return json.loads(self.stdout)


def run_cli(*arguments):
    """Run `kmeansd` with `arguments` in this process, and return a `CliResult`."""
    stdout = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    stderr = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            execute([str(argument) for argument in arguments])
        except SystemExit as system_exit:
            outputs = [stream.buffer.getvalue().decode() for stream in (stdout, stderr)]
            return CliResult(system_exit.code, *outputs)


@contextmanager
def run_on_terminal(*arguments, **settings):
    """Run `kmeansd` with `arguments` and `settings`; yield the process and `wait_for(text)`."""
    pty_fd, tty_fd = pty.openpty()
    env, output = build_environment(**settings) | {"TERM": "xterm"}, bytearray()

    def has_output(text):
        # The read fails once the process has exited and its output is consumed.
        with suppress(OSError):
            while select.select([pty_fd], [], [], 0)[0] and (chunk := os.read(pty_fd, 4096)):
                output.extend(chunk)
        return text.encode() in output

    def wait_for(text):
        wait_until(lambda: process.poll() is not None or has_output(text), STARTUP_TIMEOUT_SECONDS)
        assert has_output(text), output.decode(errors="replace")

    command = [KMEANSD, *map(str, arguments)]
    with subprocess.Popen(command, stdin=tty_fd, stdout=tty_fd, stderr=tty_fd, env=env) as process:
        os.close(tty_fd)
        try:
            yield process, wait_for
        finally:
            process.kill()
            os.close(pty_fd)
