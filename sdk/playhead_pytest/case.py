"""Sets up one test that runs against a recording, and decides whether to replay or record it."""

import contextlib
import functools
import inspect
import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from playhead.boundary.scope import NULL_SCOPE, inside
from playhead.envelope.recording import Recording
from playhead.replayer.report import Report
from playhead.runtime.kept_recordings import KeptOptions, options_for, options_of
from playhead.runtime.sources import groups
from playhead_exporter.errors import PlayheadError
from playhead_pytest import placeholders, recordings
from playhead_pytest.recorded_test import RecordedTest
from playhead_pytest.replayed_test import ReplayedTest
from playhead_pytest.turns import Turns

_RECORDED: pytest.StashKey[set[Path]] = pytest.StashKey()
_WHAT_IF = ("live", "fallback", "override", "faults")


class Case:
    """A test's replay: the value of the `playhead_replay` fixture."""

    def __init__(self, item: pytest.Function) -> None:
        self._item = item
        self._test: Turns | RecordedTest | None = None
        try:
            self.records = self._should_record()
        except PlayheadError:  # The error is raised again when the test runs.
            self.records = False

    def rerun(self) -> Any:
        """Run the recorded program again, as `playhead replay` does, and return `result`.

        A failure of the same type as the recorded one is not raised. In an async test, await this.
        """
        return self._running_test.rerun()

    def run(self, function: Callable[..., Any] | None = None) -> Any:
        """Call the recorded agent, or `function`, with the recorded input. Return its output."""
        return self._running_test.run(function)

    def turns(self) -> Iterator["Case"]:
        """Move through the turns of a kept session in order, and yield this fixture for each."""
        for _ in self._test if isinstance(self._test, Turns) else [self._running_test]:
            yield self

    @property
    def recording(self) -> Recording:
        """The recording that the test runs against."""
        return self._running_test.recording

    @property
    def report(self) -> Report:
        """What the replay found. Reading this ends the replay."""
        return self._running_test.report

    @property
    def result(self) -> Recording:
        """What the program did this time. Reading this ends the replay."""
        return self._running_test.result

    @property
    def files(self) -> Mapping[str, bytes | None]:
        """The content of each file whose writes were diverted, by path. A removed one is None."""
        test = self._running_test
        return test.files if isinstance(test, ReplayedTest) else {}

    @contextlib.contextmanager
    def environment(self) -> Iterator[None]:
        """Set the recording's variables and placeholder API keys, for the test and its fixtures."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(PlayheadError):
                stack.enter_context(self._kept.with_env())
            if not self.records:
                stack.enter_context(placeholders.placeholder_keys_set())
            yield

    @contextlib.contextmanager
    def around_the_test(self) -> Iterator[None]:
        """Wrap the test function so that its body is replayed or recorded.

        A pytest hook would not do: an async test runs in a `contextvars` context of its own.
        """
        item, body = self._item, self._item.obj
        test = self._test = self._begin()
        item.obj = wrapped = _wrap(test, body)
        if item.instance is not None:  # unittest looks for an async test on the instance.
            setattr(item.instance, item.originalname, wrapped)
        try:
            yield
        finally:
            item.obj = body
            if item.instance is not None:
                vars(item.instance).pop(item.originalname, None)
        if self.records:
            item.config.stash.setdefault(_RECORDED, set()).add(self._path)

    @property
    def _running_test(self) -> ReplayedTest | RecordedTest:
        if self._test is None:
            raise PlayheadError("The replay begins with the test's body. Use it there.")
        return self._test.current if isinstance(self._test, Turns) else self._test

    @functools.cached_property
    def _path(self) -> Path:
        return recordings.recording_of(self._item)

    @functools.cached_property
    def _kept(self) -> KeptOptions:
        kept = options_for(self._path)
        keyword_args = {**kept.keyword_args, **recordings.keywords_of(self._item)}
        return replace(kept, keyword_args=keyword_args, options=options_of(keyword_args))

    def _should_record(self) -> bool:
        config = self._item.config
        mode = config.getoption("playhead_record")
        if mode == "none" or self._path in config.stash.get(_RECORDED, set()):
            return False
        # A test of a fix or a fault depends on the exact run that was kept, so never re-record it.
        kept = self._kept
        what_if = any(map(kept.keyword_args.get, _WHAT_IF)) or kept.options.match != "strict"
        if not self._path.exists():
            return True
        return mode == "all" and not what_if and not self._is_a_session()

    def _is_a_session(self) -> bool:
        """Return whether the recording has several turns, which one new run must not replace."""
        try:
            return len(self._load().runs) > 1
        except PlayheadError:
            return False

    def _begin(self) -> Turns | RecordedTest:
        path, kept, item = self._path, self._kept, self._item
        if self.records:
            return RecordedTest(item, path, kept, lambda: self._load().runs[0])
        group = self._load()
        factory = getattr(item.config, "_tmp_path_factory", None)
        # Fixtures have been set up by now, so a test that has a temporary folder has made it.
        if factory is not None and factory._basetemp is not None:
            options = replace(kept.options, temporary=(str(factory.getbasetemp()),))
            kept = replace(kept, options=options)
        return Turns(group.turns, functools.partial(self._replay, group, kept))

    def _replay(self, group: groups.RunGroup, kept: KeptOptions, run: Recording) -> ReplayedTest:
        try:
            with inside(NULL_SCOPE), kept.in_place():
                own = replace(kept, options=group.options_for(run, kept.options))
                return ReplayedTest(run, own, is_a_turn=len(group.turns) > 1)
        except PlayheadError as error:
            raise PlayheadError(f"{self._display_path} cannot be replayed. {error}") from None

    def _load(self) -> groups.RunGroup:
        if not self._path.exists():
            file = os.path.relpath(self._item.path, self._item.config.invocation_params.dir)
            test = shlex.quote(f"{file}::{self._item.nodeid.partition('::')[2]}")
            raise PlayheadError(
                f"There is no recording {self._display_path}. To record this test, live:\n"
                f"  pytest --playhead-record=missing {test}\n"
                "To take a run from the log:\n"
                f"  playhead export RUN -o {shlex.quote(self._display_path)}"
            )
        try:
            with self._kept.in_place():  # Trust depends on the project's `playhead.keys`.
                return groups.named(self._path)
        except (PlayheadError, OSError) as error:
            raise PlayheadError(
                f"The recording {self._display_path} cannot be read. {error}\n"
                "Restore it from version control, or keep or record it again."
            ) from None

    @property
    def _display_path(self) -> str:
        here = self._item.config.invocation_params.dir
        return str(self._path.relative_to(here) if self._path.is_relative_to(here) else self._path)


def _wrap(test: Turns | RecordedTest, body: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(body)
    def plain(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with test:
            return body(*args, **kwargs)

    @functools.wraps(body)
    async def awaited(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with test:
            return await body(*args, **kwargs)

    return awaited if inspect.iscoroutinefunction(body) else plain
