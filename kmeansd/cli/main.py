"""The command-line interface. Imports are deferred so that `--help` is fast."""

import atexit
import gc
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from kmeansd.cli.run import flags
from kmeansd.errors import KmeansdError
from kmeansd.schemas.jobs import SPECS

app = typer.Typer(
    help="Clustering jobs, over HTTP or on a file. Settings come from KMEANSD_* variables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # Rich would truncate long flags.
    rich_markup_mode=None,
    context_settings={"max_content_width": 110},
)

Host = Annotated[str, typer.Option(help="A non-loopback address requires KMEANSD_API_KEYS.")]
Port = Annotated[int, typer.Option(min=1, max=65535)]
DataDir = Annotated[
    Path | None,
    typer.Option(help="The directory for Redis data.", show_default="the user data directory"),
]
Url = Annotated[
    str | None,
    typer.Option(
        help="Use this service, with the key in KMEANSD_API_KEY.", show_default="this process"
    ),
]


def _with_spec_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace `**flag_values` in the signature of `command`, from which Typer reads options."""
    *parameters, _ = inspect.signature(command).parameters.values()
    parameters += map(flags.build_parameter, flags.SPEC_FLAGS + flags.READ_FLAGS)
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


@app.command(no_args_is_help=True)
@_with_spec_flags
def run(
    file: Annotated[
        Path | None, typer.Argument(help="A table or an image; `-` for standard input.")
    ] = None,
    kind: Annotated[
        str | None, typer.Option(help=f"One of {', '.join(SPECS)}.", show_default="kmeans")
    ] = None,
    spec: Annotated[
        str | None, typer.Option(help="A spec as JSON, or its file. Flags override its keys.")
    ] = None,
    url: Url = None,
    out: Annotated[
        Path | None, typer.Option(help="Write the result and the job's files to this directory.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the result as JSON, instead of the summary.")
    ] = False,
    **flag_values: Any,
) -> None:
    """Run a job on a file, as in `kmeansd run iris.csv -k 3`.

    Without `--url` it needs no service, and a model is the path of a JSON file.
    """
    from kmeansd.cli.run import command, request

    command.run_job(request.build_run_request(file, kind, spec, flag_values), url, out, as_json)


@app.command(no_args_is_help=True)
def decode(
    file: Annotated[Path, typer.Argument(help="A job's `encoded.vq`; `-` for standard input.")],
    out: Annotated[
        Path | None, typer.Option(help="The PNG to write.", show_default="FILE with suffix .png")
    ] = None,
    url: Url = None,
) -> None:
    """Decode a compressed image to a PNG."""
    from kmeansd.cli.decode import decode_file

    decode_file(file, out, url)


@app.command(no_args_is_help=True)
def rename(
    model: Annotated[str, typer.Argument(help="A model's JSON file, or with --url its name.")],
    names: Annotated[list[str], typer.Argument(help="One name per cluster, in label order.")],
    url: Url = None,
) -> None:
    """Rename a model's clusters. A file is rewritten, and a service stores the next version."""
    from kmeansd.cli.rename import rename_clusters

    rename_clusters(model, names, url)


@app.command()
def serve(host: Host = "127.0.0.1", port: Port = 8000, data_dir: DataDir = None) -> None:
    """Run the API, the workers and, unless KMEANSD_REDIS_URL is set, a private Redis."""
    from kmeansd.cli.serve import commands

    commands.run_all_processes(host, port, data_dir)


@app.command("api")
def run_api(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run only the API, on the Redis at KMEANSD_REDIS_URL."""
    from kmeansd.cli.serve import commands

    commands.run_api(host, port)


@app.command("worker")
def run_worker() -> None:
    """Run only the workers, on the Redis at KMEANSD_REDIS_URL."""
    from kmeansd.cli.serve import commands

    commands.run_worker()


def main() -> None:
    """Run the command in `sys.argv`."""
    # Imports allocate many objects and no garbage. Garbage collection during imports and at exit
    # would take a third of a small job's time.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    execute(sys.argv[1:])


def execute(arguments: list[str]) -> None:
    """Run the command in `arguments`, and exit with its status."""
    try:
        app(arguments)
    except KmeansdError as error:
        from kmeansd.cli.errors import report_error

        sys.exit(report_error(error))
