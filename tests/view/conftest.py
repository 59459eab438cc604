import os

import pytest

from tests.view.browsing import chromium, chromium_path


# For no longer than a module: Playwright keeps an event loop running in this thread.
@pytest.fixture(scope="module")
def browser():
    if chromium_path() is None:
        give_up = pytest.fail if os.environ.get("REQUIRE_CHROMIUM") else pytest.skip
        give_up("needs Chromium on PATH, or its path in CHROMIUM")
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    with chromium() as launched:
        yield launched.new_context(viewport={"width": 1280, "height": 800})


@pytest.fixture
def page(browser):
    """It fails the test if a script fails, the policy is breached, or anything else is fetched."""
    page, faults, fetched = browser.new_page(), [], []
    page.on("pageerror", faults.append)
    page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
    page.on("request", lambda request: fetched.append(request.url))
    yield page
    page.close()
    assert faults == []
    assert [x for x in fetched if not x.startswith(("file:", "data:", "http://127.0.0.1:"))] == []
