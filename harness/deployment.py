"""Start Redis, APIs and workers as separate processes, as in a multi-host deployment."""

from contextlib import contextmanager

from harness.processes import KMEANSD, Client, Process, build_environment, find_free_port


@contextmanager
def start_api(directory, **settings):
    """Start `kmeansd api` with `settings`; yield its process and a client, without waiting."""
    port = find_free_port()
    command = [KMEANSD, "api", "--port", str(port)]
    with (
        Process(command, directory / f"api-{port}.log", build_environment(**settings)) as process,
        Client(port) as client,
    ):
        yield process, client


def start_worker(directory, name="worker", prefix=(), **settings):
    """Start `kmeansd worker` under the command `prefix`, logging to `directory`/`name`.log."""
    command = [*prefix, KMEANSD, "worker"]
    env = build_environment(worker_processes=1, **settings)
    return Process(command, directory / f"{name}.log", env)


def start_redis_process(
    directory, name, configuration, *arguments, prefix=(), executable="redis-server"
):
    """Start Redis or Sentinel in `directory`/`name` with the lines of `configuration`."""
    (directory / name).mkdir(exist_ok=True)
    (directory / name / "conf").write_text("\n".join(configuration))
    command = [*prefix, executable, "./conf", *arguments]
    return Process(command, directory / f"{name}.log", cwd=directory / name)
