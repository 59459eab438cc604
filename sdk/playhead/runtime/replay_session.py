"""The object that `playhead.replay()` returns: it sets up a replay, and tears it down."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import inspect
import os
import re
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import islice
from threading import get_ident
from typing import Any

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.lanes import running_loop, running_task
from playhead.boundary.patches import Patches
from playhead.boundary.scope import NULL_SCOPE, ProcessState, Scope, inside, is_unwinding
from playhead.boundary.system import stdout
from playhead.envelope.node import GENERATOR_SHAPES
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import Selector
from playhead.isolation import audit, older_files, overlay
from playhead.isolation.diverted_files import DivertedFiles
from playhead.recorder import run_metadata
from playhead.replayer.divergence import Divergence
from playhead.replayer.faults import InvalidFaultError
from playhead.replayer.matching.tree_matcher import TreeMatcher
from playhead.replayer.options import InvalidOptionError, Options
from playhead.replayer.reader import require_content
from playhead.replayer.replayer import Replayer
from playhead.replayer.report import Report
from playhead.replayer.state import ReplayState
from playhead.replayer.verdict import conclude
from playhead.runtime import (
    children,
    entry_points,
    inbound_replay,
    linked_replay,
    placeholder_env,
    settings,
)
from playhead.runtime.record_session import current_settings, give_rules_to_replay, prepare
from playhead_exporter.errors import PlayheadError

_AWS_HOST = re.compile(r"\.([a-z]{2}(?:-[a-z]+)+-\d)\.amazonaws\.com$")


class Replay:
    """One replay of `recording`. After its block, `result` and `report` say what happened."""

    def __init__(
        self,
        recording: Recording,
        options: Options,
        child_context: children.ReplayChildContext | None = None,
    ) -> None:
        """Pass `child_context` if a parent process owns the replay's scratch folder."""
        self.recording, self._options = recording, options
        self._child_context = child_context or children.ReplayChildContext.of(
            children.new_scratch_path(), options, options.skipped_urls(recording)
        )
        require_content(recording)
        if options.faults:
            import_custom_faults()
        own_options = linked_replay.parents_options(recording, options)
        self._state = ReplayState(recording, own_options, self._child_context)
        self._replayer = _replayer_for(self._state)
        self._scratch = self._state.isolation.overlay
        if child_context is None:
            weakref.finalize(self._scratch, _remove_scratch, self._scratch.folder, os.getpid())
        self._cleanup = contextlib.ExitStack()
        self._inside: inside | None = None
        self._outer_block: tuple[int, Scope | None] | None = None
        self._opened = False
        self._report: Report | None = None

    @property
    def report(self) -> Report:
        """What the replay found. Raises `PlayheadError` until its block has ended."""
        if self._report is None:
            raise PlayheadError("A replay has no result until its block has ended.")
        return self._report

    @property
    def result(self) -> Recording:
        """The replay, as a recording. A node's `source` says if it was stubbed, live, and so on."""
        if (result := self.report.result) is None:
            raise PlayheadError(
                f"The block never called {self.recording.name}, so there is no result."
            )
        return result

    @property
    def files(self) -> Mapping[str, bytes | None]:
        """The content of each file whose writes were diverted, by path. A removed one is None."""
        return DivertedFiles.of(self._scratch)

    @property
    def bad_option(self) -> InvalidOptionError | None:
        """The error that stopped the replay, if a call revealed that an option was invalid."""
        return self._state.bad_option

    def run(self, function: Callable[..., Any] | None = None) -> Any:
        """Call the recorded agent, or `function`, with the recorded input.

        For an async agent, this returns an awaitable if a loop is running, and otherwise runs one.
        A generator is read as far as it was in the recording, and a list is returned. A request or
        job is handed to the application, which `function` may be, and its output is returned.
        """
        if not self._opened:
            if running_loop() is not None:
                return self._run_in_own_block(function)
            with self:
                return self.run(function)
        function = function or self.entry_point()
        if self.recording.is_inbound:
            return self._run_inbound(function)
        given = entry_points.arguments(self.recording, function)
        result = function(*given.args, **given.kwargs)
        if inspect.isawaitable(result) or inspect.isasyncgen(result):
            finished = self._finish_async(result)
            return finished if running_loop() is not None else asyncio.run(finished)
        return self._finish(result)

    def entry_point(self) -> Callable[..., Any]:
        """Import and return the recorded agent. Raises if importing it already calls it."""
        if self.recording.is_inbound:
            app: Callable[..., Any] = inbound_replay.find_application(
                self.recording, self._options.app
            )
            return app
        before = self._state.root
        function = entry_points.find(self.recording)
        if self._state.root is not before:
            raise entry_points.called_on_import(self.recording)
        return function

    def _run_inbound(self, app: Callable[..., Any]) -> Any:
        def output() -> Any:
            root = self._state.root and self._state.sink.nodes.get(self._state.root.id)
            return root and root.output

        async def awaited(pending: Any) -> Any:
            await self._finish_async(pending)
            return output()

        if not inspect.isawaitable(result := inbound_replay.hand_over(self._replayer, app)):
            return output()
        return awaited(result) if running_loop() is not None else asyncio.run(awaited(result))

    async def _run_in_own_block(self, function: Callable[..., Any] | None) -> Any:
        async with self:
            result = self.run(function)
            return await result if inspect.isawaitable(result) else result

    @property
    def _items_to_read(self) -> int | None:
        root = self.recording.root
        return len(root.chunk_marks) if root.state == "closed" else None

    def _finish(self, result: Any) -> Any:
        if self.recording.root.shape in GENERATOR_SHAPES and inspect.isgenerator(result):
            with contextlib.closing(result):
                return list(islice(result, self._items_to_read))
        return result

    async def _finish_async(self, result: Any) -> Any:
        if self.recording.root.state == "cancelled":
            self._state.aborter.cancel_as_recorded(self._state.schedule)
        result = await result if inspect.isawaitable(result) else result
        if not inspect.isasyncgen(result):
            return self._finish(result)
        items: list[Any] = []
        async with contextlib.aclosing(result):
            with contextlib.suppress(StopAsyncIteration):
                while len(items) != self._items_to_read:
                    items.append(await anext(result))
        return items

    def open(self, on_divergence: Callable[[Divergence], None] | None = None) -> Scope:
        """Start the replay, and return the scope in which the program is to run."""
        if self._opened:
            raise PlayheadError("A replay runs once. Call playhead.replay() again for another.")
        self._opened = True
        replayer, state = self._replayer, self._state
        for package in self.recording.root.attributes.get(semconv.RUN_APPLICATION, ()):
            callers.add_application(package)
        settings = replace(current_settings(), per_request=self.recording.is_inbound)
        prepare(settings, replaying=True)
        require_hooks(self.recording, settings.disable)
        give_rules_to_replay(replayer, settings)
        run_metadata.git_build_id()
        linked_replay.share(self.recording, self._options, self._child_context.folder)
        with inside(NULL_SCOPE):
            older_files.guard(self._cleanup, self._child_context.own_paths)
        if self.recording.has_stdout:
            stdout.watch(patches := Patches())
            self._cleanup.callback(patches.undo)
        keys = placeholder_env.placeholder_keys(self._aws_region())
        running = (*state.options.live, *state.options.fallback)
        if any(Selector.parse(each).kind == "llm" for each in running):
            loaded_later = placeholder_env.names_in_dotenv()
            keys = {name: key for name, key in keys.items() if name not in loaded_later}
        placeholder_env.hold(self, {**keys, children.VARIABLE: self._child_context.as_text()})
        with state.run.lock:
            ProcessState.watchers += (replayer.stray_calls.on_call,)
        state.on_divergence = on_divergence
        return replayer.open()

    def close(self, error: BaseException | None) -> Divergence | None:
        """End the replay, and return its divergence, if any. `error` is what the program raised."""
        replayer, state = self._replayer, self._state
        try:
            with inside(NULL_SCOPE):
                self._report = conclude(replayer, error)
                return state.divergence() if state.finding else None
        finally:
            self._cleanup.close()
            state.variables.release()
            placeholder_env.release(self)
            ours = replayer.stray_calls.on_call
            with state.run.lock:
                ProcessState.watchers = tuple(w for w in ProcessState.watchers if w != ours)

    def _aws_region(self) -> str | None:
        hosts = (str(node.attributes.get(semconv.SERVER_ADDRESS)) for node in self.recording.nodes)
        return next((found[1] for found in map(_AWS_HOST.search, hosts) if found), None)

    def __enter__(self) -> Replay:
        self._inside = inside(scope := self.open())
        self._inside.__enter__()
        # Claim the whole thread, unless in an asyncio task: other tasks share its thread.
        if running_task() is None:
            self._outer_block = get_ident(), ProcessState.blocks.get(get_ident())
            ProcessState.blocks[get_ident()] = scope
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        assert self._inside is not None
        self._inside.__exit__()
        if self._outer_block is not None:
            thread, outer = self._outer_block
            if outer is None:
                ProcessState.blocks.pop(thread, None)
            else:
                ProcessState.blocks[thread] = outer
        failed_inside = self._state.finding is not None
        cause = None if self._state.unwinding or is_unwinding(error) else error
        divergence = self.close(error)
        if self.bad_option is not None:
            raise self.bad_option
        # These errors say more than the calls that were left unused because of them.
        stopped = isinstance(error, KeyboardInterrupt) or (
            isinstance(error, PlayheadError | asyncio.CancelledError) and not failed_inside
        )
        if divergence is not None and not stopped:
            raise divergence from cause

    async def __aenter__(self) -> Replay:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        self.__exit__(kind, error, traceback)


def _remove_scratch(scratch: str, owner: int) -> None:
    """Delete the scratch folder. It runs as a finalizer, since threads may outlive the replay."""
    if os.getpid() == owner:
        with contextlib.suppress(OSError), audit.trusted():
            overlay.remove_tree(scratch)


def _replayer_for(state: ReplayState) -> Replayer:
    if not state.recording.foreign:
        return Replayer(state, TreeMatcher(state.matching))
    from playhead.replayer.foreign.replayer import ForeignReplayer

    return ForeignReplayer(state)


def require_hooks(recording: Recording, disabled: Iterable[str]) -> None:
    """Raise if a tool might run for real, because a hook is incompatible or disabled."""
    attributes = recording.root.attributes
    for reason in attributes.get(semconv.RUN_MISFITS, ()):
        raise PlayheadError(
            f"Run {recording.id} is not replayed: while it was recorded, {reason}. Its tools may "
            "not be in the recording. Record it again, with a version that Playhead fits."
        )
    for switch, reason in ProcessState.incompatible_hooks.items():
        other = f" or, if the run does not use it, set PLAYHEAD_DISABLE={switch}"
        raise PlayheadError(
            f"Nothing is replayed, because {reason}: a tool might run for real. Install a version "
            f"that Playhead fits{'' if switch == 'guard' else other}."
        )
    for switch in set(disabled) & set(attributes.get(semconv.RUN_INTEGRATIONS, ())):
        raise PlayheadError(
            f"Run {recording.id} was recorded with the {switch} hook, which is now disabled, so "
            "its tools would run for real. Take it out of the disable setting."
        )


def import_custom_faults() -> None:
    """Import the modules in the `fault_modules` setting, which register the user's own faults."""
    for name in settings.resolve().fault_modules:
        if name not in sys.modules:
            _import_fault_module(name)


def _import_fault_module(name: str) -> None:
    here = settings.current_folder()
    projects = [each for each in (here, *here.parents) if (each / "pyproject.toml").is_file()]
    wanted = dict.fromkeys(map(str, [here, *projects[:1]]))
    added = [path for path in wanted if path not in sys.path]
    sys.path[:0] = added
    try:
        importlib.invalidate_caches()
        importlib.import_module(name)
    except InvalidFaultError:
        raise
    except Exception as error:
        raise InvalidFaultError(
            f"{name}, which fault_modules lists, cannot be imported: {type(error).__name__}: "
            f"{error}. Correct the module, or its name: that is dotted, as in tests.faults."
        ) from error
    finally:
        sys.path[:] = [path for path in sys.path if path not in added]
