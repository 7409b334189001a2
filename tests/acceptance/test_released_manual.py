"""The `sh` blocks of each released manual still run unmodified."""

import shutil

import pytest

from harness.processes import start_service
from harness.shell_scripts import assert_script_succeeds
from harness.tables import ROOT

SCRIPT_PATHS = sorted((ROOT / "tests" / "data" / "released").glob("*/manual/*.sh"))


@pytest.fixture(scope="module")
def manual_client(tmp_path_factory):
    with start_service(tmp_path_factory.mktemp("released_manual")) as (_, client):
        yield client


@pytest.mark.skipif(not shutil.which("jq"), reason="the manual's commands need jq")
@pytest.mark.parametrize(
    "script_path", SCRIPT_PATHS, ids=lambda path: f"{path.parents[1].name}-{path.stem}"
)
def test_released_script_succeeds(manual_client, tmp_path, script_path):
    assert_script_succeeds(script_path.read_text(), manual_client, tmp_path)
