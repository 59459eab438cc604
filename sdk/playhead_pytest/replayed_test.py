"""Runs a test's body inside a replay, which can end before the body does."""

import asyncio
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

import playhead_semconv as semconv
from playhead.boundary.lanes import running_loop
from playhead.boundary.scope import NULL_SCOPE, inside, is_unwinding
from playhead.envelope.recording import Recording
from playhead.envelope.truncate import first_few
from playhead.process.replay_command import replay_command
from playhead.recorder import run_metadata
from playhead.replayer.divergence import Divergence
from playhead.replayer.messages import ONLY_REORDERED
from playhead.replayer.report import Report
from playhead.runtime import entry_points
from playhead.runtime.kept_recordings import KeptOptions, in_this_environment
from playhead.runtime.replay_session import Replay
from playhead_exporter.errors import PlayheadError
from playhead_pytest import fakes
from playhead_pytest.failures import require_no_new_failure

After = Callable[[BaseException | None], Recording]


class ReplayedTest(Replay):
    """The replay of one test. Even after it ends, the body can neither go live nor run a tool."""

    def __init__(self, recording: Recording, kept: KeptOptions, *, is_a_turn: bool = False) -> None:
        """A turn of a session runs in this process if it can, after the turns before it."""
        super().__init__(recording, kept.options)
        self._kept, self._is_a_turn = kept, is_a_turn
        self._ended = False
        self._files: Mapping[str, bytes | None] | None = None
        is_a_command = kept.command or semconv.RUN_COMMAND in recording.root.attributes
        may_restart = (
            is_a_command or recording.is_inbound or is_a_turn or self._may_restart_for_seed
        )
        self._fixtures_fakes = fakes.active_patches() if may_restart else {}

    @property
    def report(self) -> Report:
        self._end(None)
        return super().report

    def run(self, function: Callable[..., Any] | None = None) -> Any:
        with self._kept.in_place():
            function = function or self.entry_point()
        return super().run(function)

    def rerun(self) -> Any:
        if self._ended or len(self._state.matching.index.used) > 1:
            raise PlayheadError("rerun() is the whole replay. Call it once, and no agent before.")
        command = command_of(self.recording, self._kept)
        if command or self.recording.is_inbound:
            self._require_no_fakes()
        elif not self._may_restart_for_seed or self._is_a_turn or self._may_be_faked():
            return call_in_project(self._kept, self.run, self._after)
        if self._state.finding is not None:
            self._end(None)
        result = self._in_a_process(command)
        return result if running_loop() is None else asyncio.sleep(0, result)

    @property
    def _may_restart_for_seed(self) -> bool:
        """Whether to allow a new process, to get the recorded hash seed.

        Not if calls may go live, since the new process would lack the test's mocks.
        """
        seed = self.recording.root.attributes.get(semconv.RUN_HASH_SEED)
        return seed not in (None, run_metadata.hash_seed()) and not self._may_go_live

    def _may_be_faked(self) -> bool:
        """Return whether the agent may be mocked: its module is imported, or a patch is active."""
        module = str(self.recording.root.attributes.get(semconv.RUN_ENTRY_POINT)).partition(":")[0]
        return module in sys.modules or bool(self._fixtures_fakes or fakes.active_patches())

    def _diverged_only_by_seed(self) -> bool:
        finding = self._state.finding
        is_reordered = finding is not None and ONLY_REORDERED in finding.text()
        return is_reordered and self._may_restart_for_seed and not self._fakes_lost_on_restart()

    def _may_retry_alone(self) -> bool:
        """Return whether to replay a turn again in a new process, without the state of the others.

        In the recording, another worker may have taken it, with caches of its own.
        """
        return self._is_a_turn and not (self._may_go_live or self._fakes_lost_on_restart())

    def _fakes_lost_on_restart(self) -> list[str]:
        """Return the mocks that a new process would lack. If nothing is live, omit fixtures'."""
        spared = {} if self._may_go_live else self._fixtures_fakes
        return [label for key, label in fakes.active_patches().items() if key not in spared]

    def _require_no_fakes(self) -> None:
        if (labels := self._fakes_lost_on_restart()) and self.recording.is_inbound:
            raise PlayheadError(
                f"This test replaces {first_few(labels, 3)}, but rerun() starts the application in "
                "a process of its own, which would use the real thing. Nothing was run. Call run() "
                "in place of rerun()."
            )
        if labels:
            raise PlayheadError(
                f"This test replaces {first_few(labels, 3)}, but its recording is a whole command, "
                "which runs in a process of its own and would use the real thing. Nothing was run. "
                "Call the program's main function in the test in place of rerun(), or record it "
                "with `playhead record --per-agent`."
            )

    @property
    def _may_go_live(self) -> bool:
        options = self._kept.options
        return bool(options.live or options.fallback or options.allow_hosts)

    @property
    def files(self) -> Mapping[str, bytes | None]:
        return super().files if self._files is None else self._files

    def _after(self, error: BaseException | None) -> Recording:
        """End an in-process rerun that raised `error`, if any. Return its result, or raise."""
        stopped = isinstance(error, KeyboardInterrupt | PlayheadError)
        recorded = type(error).__name__ in self.recording.root.error_text.partition(":")[0]
        if error is not None and stopped and not recorded:
            raise error
        divergence = self.close(error)
        if divergence is not None and (self._diverged_only_by_seed() or self._may_retry_alone()):
            return self._in_a_process(())
        _raise(divergence, error)
        if error is not None and self.report.result is None:
            raise error
        return require_no_new_failure(self.recording, self.result, error)

    def _in_a_process(self, command: tuple[str, ...]) -> Recording:
        self.close(None)  # The other process decides the outcome.
        with inside(NULL_SCOPE), self._kept.in_place():
            replayed = replay_command(self.recording, self._kept.options, command, with_files=True)
        self._report, self._files = replayed.report, replayed.files
        if replayed.divergence is not None:
            raise replayed.divergence
        return require_no_new_failure(self.recording, self.result, None)

    def _end(self, error: BaseException | None) -> None:
        _raise(self.close(error), error)

    def close(self, error: BaseException | None) -> Divergence | None:
        if self._ended:
            return None
        self._ended = True
        return super().close(error)

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        __tracebackhide__ = True
        diverged = self._state.finding is not None
        try:
            super().__exit__(kind, error, traceback)
        except Divergence as divergence:
            if error is None:
                raise
            if diverged:
                raise divergence.with_traceback(traceback) from divergence.__cause__
            # The test failed or was skipped, which explains why it did not finish the recording.


def _raise(divergence: Divergence | None, error: BaseException | None) -> None:
    if divergence is None:
        return
    if error is not None and is_unwinding(error):
        raise divergence.with_traceback(error.__traceback__) from None
    raise divergence from error


def command_of(recording: Recording, kept: KeptOptions) -> tuple[str, ...]:
    """Return the command to run in a new process, or () if the agent can be called directly."""
    if kept.command or not (stored := recording.root.attributes.get(semconv.RUN_COMMAND)):
        return kept.command
    entry_points.require_trust(recording)
    return in_this_environment(stored)


def call_in_project(kept: KeptOptions, run: Callable[[], Any], after: After) -> Any:
    """Call `run` in the project's folder, and return `after(error or None)`. Await it if async."""
    if running_loop() is not None:
        return _awaited(kept, run, after)
    try:
        with kept.in_place():
            run()
    except BaseException as error:
        return after(error)
    return after(None)


async def _awaited(kept: KeptOptions, run: Callable[[], Any], after: After) -> Recording:
    try:
        with kept.in_place():
            if inspect.isawaitable(output := run()):
                await output
    except BaseException as error:
        return after(error)
    return after(None)
