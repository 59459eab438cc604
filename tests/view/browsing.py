"""Finds and starts Chromium, and serves a page for it."""

import contextlib
import os
import shutil
from pathlib import Path

from playhead.view.catalog import open_catalog
from playhead.view.server import serving
from tests.support.commands import command

_NAMES = "chromium", "chromium-browser", "google-chrome"


def chromium_path():
    return os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=chromium_path(), args=flags)


def served(*refs, logs=(), keys=()):
    shelf, runs = open_catalog(refs, logs, keys)
    return serving(shelf, [run.key for run in runs])


def saved(*arguments, status=0):
    """The URL of the file that `view -o` writes."""
    file = Path(f"page-{len(os.listdir())}.html").absolute()
    assert command("view", *arguments, "-o", file)[0] == status
    return file.as_uri()
