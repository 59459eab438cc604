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
        yield launched.new_context()


# A new tab costs a process, and with it more time than most tests take.
@pytest.fixture(scope="module")
def tab(browser):
    page, faults = browser.new_page(), []
    local = "file:", "data:", "http://127.0.0.1:"
    page.on("pageerror", faults.append)
    page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
    page.on("request", lambda sent: sent.url.startswith(local) or faults.append(sent.url))
    return page, faults


@pytest.fixture
def page(tab):
    """It fails the test if a script fails, the policy is breached, or anything else is fetched."""
    page, faults = tab
    faults.clear()
    page.set_viewport_size({"width": 1280, "height": 800})
    page.emulate_media(color_scheme="light")
    yield page
    assert faults == []
