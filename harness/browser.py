"""Headless Chromium, restricted to the URLs that a test serves."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium")
DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 375, "height": 740}
_CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def launch_chromium():
    """Yield a Playwright browser."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_CHROMIUM_FLAGS)
        yield browser
        browser.close()


@contextmanager
def open_page(browser, url, viewport, allowed_prefix=None):
    """Open `url` in `browser` at size `viewport`, and yield the page and a list of its errors.

    A request whose URL does not start with `allowed_prefix` (default: `url`) is blocked and
    recorded as an error.
    """
    errors = []

    def filter_request(route):
        if route.request.url.startswith(allowed_prefix or url):
            route.continue_()
        else:
            errors.append(f"blocked request to {route.request.url}")
            route.abort()

    def record_console_error(message):
        if message.type == "error":
            errors.append(message.text)

    with browser.new_context(viewport=viewport) as context:
        context.route("**/*", filter_request)
        page = context.new_page()
        page.on("console", record_console_error)
        page.on("pageerror", lambda error: errors.append(error.message))
        page.goto(url)
        yield page, errors
