"""The package, installed outside the checkout."""

import shutil
import subprocess
import sys
from importlib.metadata import distribution

import pytest
from packaging.requirements import Requirement

from harness.processes import start_service
from harness.tables import EXAMPLES, ROOT


def run_command(*command, cwd=None):
    subprocess.run([str(argument) for argument in command], cwd=cwd, check=True)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the working tree, committed to a new repository."""
    copy = tmp_path_factory.mktemp("source") / "kmeansd"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    run_command("git", "init", "--quiet", cwd=copy)
    run_command("git", "add", ".", cwd=copy)
    run_command(
        "git", "-c", "user.name=test", "-c", "user.email=", "commit", "-qm", "Copy", cwd=copy
    )
    return copy


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """A venv with only kmeansd's declared dependencies, so that an undeclared import fails.

    They are symlinked from this environment, because reinstalling them takes a minute.
    """
    directory = tmp_path_factory.mktemp("venv")
    run_command(sys.executable, "-m", "venv", "--without-pip", directory)
    (packages,) = directory.glob("lib/*/site-packages")
    for name in set(iter_dependencies(Requirement("kmeansd"))):
        installed = distribution(name)
        for top_level in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (packages / top_level).exists():
                (packages / top_level).symlink_to(installed.locate_file(top_level))
    return directory


def iter_dependencies(requirement):
    for dependency in map(Requirement, distribution(requirement.name).requires or ()):
        extras = ["", *requirement.extras]
        marker = dependency.marker
        if not marker or any(marker.evaluate({"extra": extra}) for extra in extras):
            yield dependency.name
            yield from iter_dependencies(dependency)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_package_runs_a_job_from_any_directory(origin, source, venv, tmp_path):
    package = f"git+{source.as_uri()}"
    if origin == "wheel":
        run_command(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source)
        (package,) = (tmp_path / "dist").glob("*.whl")
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin" / "python", "--quiet"]
    run_command(*pip, "uninstall", "--yes", "kmeansd")
    run_command(*pip, "install", "--constraint", ROOT / "constraints.txt", package)
    for name in ("service", "workers", "kmeansd"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported from the cwd')")

    command = [venv / "bin" / "kmeansd", "serve"]
    with start_service(tmp_path / "data", command, tmp_path) as (_, client):
        dataset = client.upload((EXAMPLES / "faithful.csv").read_bytes())
        job = client.submit(wait=60, dataset=dataset, k=2)

        assert job["result"]["sizes"] == [172, 100]
        assert client.get(job["files"]["rows.csv"]).text.count("\n") == 273
