"""The publishing rules of `kmeansd run --save-as`, without a service."""

import numpy as np
import pytest

from harness.cli import run_cli
from harness.nightly_exports import COLUMNS, generate_export
from kmeansd.cli.run import command, local


@pytest.fixture
def model_path(tmp_path):
    return tmp_path / "segments.model.json"


@pytest.fixture
def run_update(tmp_path, model_path, monkeypatch):
    """A function that updates `model_path` from an export; it has run once."""
    write_files = command._write_files

    # Rendering the plots would take most of the time.
    def write_model_only(request, output, directory):
        files = {name: output.files[name] for name in output.files.keys() & {model_path.name}}
        write_files(request, output._replace(files=files), directory)

    monkeypatch.setattr(command, "_write_files", write_model_only)

    def run_export(export, *flags):
        export.write_csv(tmp_path / "export.csv")
        flags += ("--continue-from", model_path, "--save-as", "segments", "--out", tmp_path)
        return run_cli(
            "run", tmp_path / "export.csv", "-k", 4, "--columns", ",".join(COLUMNS), *flags
        )

    assert run_export(generate_export(300)).exit_code == 0
    return run_export


def test_update_has_the_default_checks_and_null_turns_one_off(run_update, model_path):
    content, export = model_path.read_bytes(), generate_export(300, 1).with_columns(visits=0)

    assert "'max_psi', 0.25, in 'visits'" in run_update(export).stderr
    assert model_path.read_bytes() == content
    assert "not saved" not in run_update(export, "--publish-if-max-psi", "null").stderr
    assert model_path.read_bytes() != content


def test_update_does_not_restore_a_file_deleted_during_the_fit(run_update, model_path, monkeypatch):
    run_locally = local.run_locally

    def delete_and_run(*arguments):
        model_path.unlink(missing_ok=True)
        return run_locally(*arguments)

    monkeypatch.setattr(local, "run_locally", delete_and_run)

    assert "replaced, rolled back or deleted" in run_update(generate_export(300, 1)).stderr
    assert not model_path.exists()


@pytest.mark.usefixtures("run_update")
def test_choose_k_result_of_one_cluster_replaces_no_file(tmp_path, model_path):
    content = model_path.read_bytes()
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).normal(size=(200, 2)))
    flags = "--kind", "choose_k", "--k-max", 3, "--save-as", "segments", "--out", tmp_path

    assert "k is 1" in run_cli("run", tmp_path / "noise.npy", *flags).stderr
    assert model_path.read_bytes() == content
