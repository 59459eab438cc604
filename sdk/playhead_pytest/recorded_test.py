"""Runs a test live and records it. The run replaces the recording only if the test passes."""

import asyncio
import contextlib
import inspect
import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from playhead.boundary import callers
from playhead.boundary.block import run as run_block
from playhead.boundary.lanes import running_loop
from playhead.boundary.scope import NULL_SCOPE, inside
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.keep import keep
from playhead.process.record_command import record_command
from playhead.recorder.sinks.backend import ExportingSink
from playhead.replayer.report import Report
from playhead.runtime import entry_points, record_session
from playhead.runtime.kept_recordings import KeptOptions
from playhead.runtime.settings import Settings
from playhead.runtime.sources.load import load
from playhead_exporter.errors import PlayheadError
from playhead_pytest.failures import require_no_new_failure
from playhead_pytest.replayed_test import call_in_project, command_of


class _LastRunSink(ExportingSink):
    last_run: str | None = None

    def add(self, run_id: str, node: Node, size: int) -> None:
        if node.parent_id is None:
            self.last_run = run_id
        super().add(run_id, node, size)


class RecordedTest:
    """Records the test's body, or else the program that the body starts with `run` or `rerun`."""

    def __init__(
        self, item: pytest.Function, path: Path, kept: KeptOptions, old: Callable[[], Recording]
    ) -> None:
        self._item, self._path, self._kept, self._old = item, path, kept, old
        self._scopes = contextlib.ExitStack()
        self._body: run_block | None = None
        self._run_id: str | None = None

    @cached_property
    def recording(self) -> Recording:
        with inside(NULL_SCOPE):
            return self._old()

    @property
    def report(self) -> Report:
        return Report(self.result)

    @cached_property
    def result(self) -> Recording:
        self._end_body()
        with inside(NULL_SCOPE):
            return load(self._run_id or self._sink.last_run or "", log=self._settings.log)

    def run(self, function: Callable[..., Any] | None = None) -> Any:
        self._end_body()
        with inside(NULL_SCOPE), self._kept.in_place():
            function = function or entry_points.find(self.recording)
        given = entry_points.arguments(self.recording, function)
        self._start_recorder()  # Again, since the agent's module may have called init().
        output = function(*given.args, **given.kwargs)
        if inspect.isawaitable(output) or inspect.isasyncgen(output):
            return _finished(output) if running_loop() else asyncio.run(_finished(output))
        return list(output) if inspect.isgenerator(output) else output

    def rerun(self) -> Any:
        if command := command_of(self.recording, self._kept):
            result = self._record_command(command)
            return result if running_loop() is None else asyncio.sleep(0, result)
        return call_in_project(self._kept, self.run, self._after)

    def _after(self, error: BaseException | None) -> Recording:
        stopped = isinstance(error, PlayheadError) or not isinstance(error, Exception | SystemExit)
        if error is not None and (stopped or self._sink.last_run is None):
            raise error
        return require_no_new_failure(self.recording, self.result, error)

    def _record_command(self, command: tuple[str, ...]) -> Recording:
        self._end_body()
        with inside(NULL_SCOPE), self._kept.in_place():
            recorded = record_command(command, self._settings, per_agent=False)
        if recorded.problem is not None:
            raise PlayheadError(recorded.problem)
        self._run_id = recorded.run_id
        return require_no_new_failure(self.recording, self.result, None)

    def _start_recorder(self) -> None:
        with inside(NULL_SCOPE), self._kept.in_place():
            settings = record_session.current_settings()
            skip = (*settings.skip, *self._kept.options.skip)
            self._settings: Settings = replace(settings, export=False, skip=skip)
            recorder = record_session.recorder_for(self._settings)
        recorder.sink = self._sink = _LastRunSink(recorder.sink, None)
        self._scopes.enter_context(inside(recorder))

    def _end_body(self) -> None:
        body, self._body = self._body, None
        if body is not None:
            body.__exit__(None, None, None)

    def _save(self) -> None:
        result = self.result
        if result.digest is None:
            cause = next(iter(result.gaps), "a call was still at work when the test ended")
            raise PlayheadError(f"{self._path} is not written. The run is not whole: {cause}.")
        with inside(NULL_SCOPE), self._kept.in_place():
            for warning in keep.keep_recording(result, self._settings.log, self._path):
                warnings.warn(warning, stacklevel=1)

    def __enter__(self) -> None:
        callers.add_application(self._item.module.__name__)
        self._start_recorder()
        name = os.path.splitext(self._path.name)[0]
        self._body = run_block(name, tags={"pytest": self._item.nodeid})
        self._body.__enter__()

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        with self._scopes:
            if error is None:
                self._save()
            elif self._body is not None:
                self._body.__exit__(kind, error, traceback)


async def _finished(output: Any) -> Any:
    output = await output if inspect.isawaitable(output) else output
    return [item async for item in output] if inspect.isasyncgen(output) else output
