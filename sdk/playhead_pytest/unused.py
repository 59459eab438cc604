"""`--playhead-unused`: lists the recordings that no test uses."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any

import pytest

from playhead.runtime.kept_recordings import SUFFIX
from playhead_exporter.errors import PlayheadError
from playhead_pytest import recordings
from playhead_pytest.users import recordings_above, text_of, uses_playhead

_KEY = "playhead_unused"
_NARROWING = {"lf": "--last-failed", "ignore": "--ignore", "ignore_glob": "--ignore-glob"}


class UnusedRecordings:
    """A pytest plugin that lists recordings with no test, not even a skipped or deselected one."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._used: set[str] = set()
        self._modules: set[str] = set()
        self._uncollected: set[str] = set()
        self._collected = False

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._modules.add(str(item.path))
        if isinstance(item, pytest.Function) and uses_playhead(item):
            with contextlib.suppress(PlayheadError):  # That test fails, and says why.
                self._used.add(os.path.realpath(recordings.recording_of(item)))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._uncollected.add(report.nodeid)

    def pytest_collection_finish(self) -> None:
        self._collected = True
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output[_KEY] = [list(self._used), list(self._modules), list(self._uncollected)]

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if found := getattr(node, "workeroutput", {}).get(_KEY):
            self._collected = True
            used, modules, uncollected = found
            self._used.update(used)
            self._modules.update(modules)
            self._uncollected.update(uncollected)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("unused recordings")
        for line in self._lines():
            terminalreporter.line(line)

    def _lines(self) -> list[str]:
        here = self._config.invocation_params.dir
        starts = {here, self._config.rootpath, *(Path(each).parent for each in self._modules)}
        folders = set(filter(None, map(recordings_above, starts)))
        if cause := self._why_not(folders):
            return [f"Not listed: {cause}, so a test that was not seen may use any of them."]
        # A test may also open a recording itself, with playhead.replay().
        sources = "\n".join(text_of(Path(each)) for each in self._modules)
        unused = [
            os.path.relpath(file, here)
            for folder in folders
            for file in folder.glob(f"*{SUFFIX}")
            if os.path.realpath(file) not in self._used and file.name not in sources
        ]
        if unused and self._uncollected:
            unseen = ", ".join(sorted(self._uncollected))
            return [f"Not listed: {unseen} was skipped or failed as it was collected."]
        return sorted(unused) or ["None: a test uses each recording."]

    def _why_not(self, folders: set[Path]) -> str | None:
        config = self._config
        if not self._collected:
            return "the tests were not collected"
        for option, flag in _NARROWING.items():
            if config.getoption(option, None):
                return f"{flag} leaves files out"
        if config.args_source is pytest.Config.ArgsSource.TESTPATHS:
            return None
        given = [(config.invocation_params.dir / each).resolve() for each in config.args]
        if not all(any(map(each.parent.resolve().is_relative_to, given)) for each in folders):
            return "pytest was given only part of the tests"
        return None
