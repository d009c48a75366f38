"""A real Chromium for the tests of the report and of the review pages."""

import shutil
from contextlib import contextmanager

import pytest

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@contextmanager
def chromium():
    """Yield a headless browser, or skip the test where there is none.

    Playwright runs an event loop in this thread until the block ends, which would break
    any later test that starts its own. So there is no browser for the whole session.
    """
    playwright = pytest.importorskip("playwright.sync_api")
    names = ("chromium", "chromium-browser", "google-chrome")
    executable = next(filter(None, map(shutil.which, names)), None)
    if executable is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=executable, args=_OFFLINE)
        try:
            yield browser
        finally:
            browser.close()


def watched_page(browser):
    """Open a page with its own cookies that lists its `errors` and its `requests` (URLs)."""
    page = browser.new_context(viewport={"width": 1280, "height": 800}).new_page()
    page.set_default_timeout(60_000)
    page.errors, page.requests = [], []
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
    page.on("request", lambda request: page.requests.append(request.url))
    return page


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    page = watched_page(browser)
    yield page
    page.context.close()
