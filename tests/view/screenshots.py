"""Makes the README's picture of `playhead view`: `python -m tests.view.screenshots`."""

import contextlib
import os
import tempfile

import playhead
from tests.support.server import Server
from tests.support.shared import REPOSITORY
from tests.view import shop
from tests.view.browsing import chromium, served


def main():
    # From the repository, call sites are relative paths.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(REPOSITORY):
        os.environ.update(XDG_CONFIG_HOME=folder, PLAYHEAD_LOG=f"{folder}/log")
        playhead.init()
        with Server() as server:
            shop.record(server)  # The first run also pays for imports.
            run = shop.record(server, pace=0.1)
        with served(run.id) as url, chromium() as browser:
            page = browser.new_page(viewport={"width": 1400, "height": 820})
            page.goto(f"{url}#run/{run.id}/llm%232")
            page.wait_for_selector(".reasoning")
            page.screenshot(path=REPOSITORY / "docs/images/view.png")


if __name__ == "__main__":
    main()
