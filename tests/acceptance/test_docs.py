"""The `sh` blocks, links and settings in the README and the manual."""

import re
import shutil

import pytest

from harness.processes import start_service
from harness.shell_scripts import assert_script_succeeds
from harness.tables import ROOT
from kmeansd.settings import Settings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_sh_blocks(page):
    return "".join(re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))


@pytest.fixture(scope="module")
def manual_client(tmp_path_factory):
    with start_service(tmp_path_factory.mktemp("docs")) as (_, client):
        yield client


@pytest.mark.skipif(not shutil.which("jq"), reason="the manual's commands need jq")
@pytest.mark.parametrize("page", [*filter(extract_sh_blocks, PAGES)], ids=lambda page: page.name)
def test_sh_blocks_succeed(manual_client, tmp_path, page):
    assert_script_succeeds(extract_sh_blocks(page), manual_client, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target_path = page.parent / target if target else page
        assert target_path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", target_path.read_text().lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "deployment.md").read_text()

    assert [name for name in Settings.model_fields if f"`{name.upper()}`" not in page] == []
