"""The report and /docs, in a browser."""

import numpy as np
import pytest

from harness.browser import CHROMIUM, DESKTOP, PHONE, launch_chromium, open_page
from harness.images import as_file

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

MARKUP = "<img src=//x.invalid onerror=alert(1)>"
ROWS_WITH_MARKUP = [
    {"id": f"</td><script>{row}</script>", MARKUP: row % 2 * 9 + row / 9, "w" * 300: row % 2}
    for row in range(9)
]


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


def is_within_viewport(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize(
    ("spec", "expected_text", "image_count"),
    [
        ({"data": ROWS_WITH_MARKUP, "k": 2}, MARKUP, 3),
        ({"kind": "palette", "k": 3}, "The image in 3 colors", 2),
    ],
    ids=["kmeans", "palette"],
)
def test_report_is_self_contained_and_fits_the_viewport(
    client, browser, tmp_path, spec, expected_text, image_count
):
    if "data" not in spec:
        pixels = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
        spec = spec | {"dataset": client.upload(as_file(pixels))}
    report_path = client.submit(wait=60, **spec)["files"]["report.html"]
    (tmp_path / "report.html").write_bytes(client.get(report_path).raise_for_status().content)

    file_url = (tmp_path / "report.html").as_uri()
    for url, viewport in ((str(client.base_url.join(report_path)), DESKTOP), (file_url, PHONE)):
        with open_page(browser, url, viewport) as (page, errors):
            assert expected_text in page.inner_text("body")
            loaded = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
            assert loaded == [True] * image_count
            assert page.locator("script").count() == 0
            assert is_within_viewport(page)
            assert errors == []


def test_api_docs_work_offline(client, browser):
    with open_page(browser, str(client.base_url.join("/")), DESKTOP) as (page, errors):
        page.locator("#operations-jobs-submit_job .opblock-summary-control").click()
        page.get_by_role("button", name="Try it out").wait_for()
        page.set_viewport_size(PHONE)

        assert is_within_viewport(page)
        assert errors == []
