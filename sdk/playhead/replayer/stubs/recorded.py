"""The stubs that serve one call's answer: its chunks, then its result or its error."""

from __future__ import annotations

import base64
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from playhead.boundary.lanes import current_lane
from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import Thrown, Unwind, Waitable
from playhead.envelope import values
from playhead.envelope.difference import first_difference
from playhead.envelope.node import GENERATOR_SHAPES, Node, Shape, State
from playhead.envelope.values import Json
from playhead.recorder.capture.output import Output, encode_sent
from playhead.recorder.open_node import OpenNode
from playhead.replayer.http_response import as_served, response_head
from playhead.replayer.matching.call_matcher import Substitute
from playhead.replayer.matching.masks import fits_mask
from playhead.replayer.messages import both_sides, stopped_at
from playhead.replayer.scheduler.waits import Delay, WaitUntil
from playhead.replayer.state import ReplayState
from playhead.replayer.stubs.argument_changes import repeat
from playhead_exporter.redact import Redactor


class RecordedStub:
    """The `Stub` that answers the call `node` from the node `recorded`.

    It repeats the recorded changes to `arguments`, the call's mutable arguments. It is also the
    node's `OutputCollector`, and reports as much of the recorded output as the program has read.
    """

    def __init__(
        self, state: ReplayState, node: OpenNode, recorded: Node, arguments: dict[str, Any]
    ) -> None:
        self._state, self._node, self.recorded, self._arguments = state, node, recorded, arguments
        self._bindings = self._state.privacy.bindings
        self._chunks: list[Any] = []
        self._reply: list[Any] = []
        """The head and chunks of an HTTP response, with the program's own personal data in them."""
        if recorded.shape in GENERATOR_SHAPES:
            self._chunks = recorded.output_data or []
        elif recorded.shape == "exchange" and recorded.output_data is not None:
            self._chunks = [response_head(recorded), *recorded.chunks]
            head, chunks = as_served(recorded, self._bindings)
            self._reply = [head, *chunks]
        self._position = 0
        self._ended_early = False
        self._absorbs = recorded.absorbed_cancel
        self.ended_as_recorded = False

    @property
    def shape(self) -> Shape:
        # A node that never ended may not have shown its shape either.
        return self._node.shape if self.recorded.state == "open" else self.recorded.shape

    @property
    def streaming(self) -> bool:
        return self.shape in GENERATOR_SHAPES or self._position > 0

    @property
    def unread(self) -> bool:
        return self.streaming and self._position == (1 if self.shape == "exchange" else 0)

    def first_error(self) -> BaseException | None:
        return self._error(None) if self.recorded.state == "raised" and not self._chunks else None

    def absorbs_cancel(self) -> bool:
        absorbs, self._absorbs = self._absorbs, False
        return absorbs

    def unwinding(self) -> Waitable | None:
        on_time = self.recorded.state == "cancelled" and self._ends_soon()
        return self._state.pacer.turn(self.recorded.end) if on_time else None

    def is_about_to_end(self) -> bool:
        return self._has_outcome and self._ends_soon()

    def _ends_soon(self) -> bool:
        schedule = self._state.schedule
        with schedule.lock:
            slot = schedule.slot(self.recorded.end)
            return slot is not None and schedule.is_imminent(slot)

    def _skip_chunks_read_by(self, reader: Node) -> None:
        """Skip this stream's chunks that the now stubbed call `reader` read in the recording."""
        recorded, began, ended = self.recorded, reader.start, reader.end
        if not (self.streaming and began and ended):
            return
        for mark in recorded.chunk_marks[self._position : len(self._chunks)]:
            if not began < mark < ended:
                return
            self._position += 1
            self._node.mark_chunk()
        if recorded.end and began < recorded.end < ended:
            self.ended_as_recorded = True
            self._node.finish(recorded.state, None, None)

    def end_early(self) -> None:
        """End the node as recorded, although a background reader has not yet read that far."""
        self._ended_early = self.ended_as_recorded = True
        self._node.finish(self.recorded.state, None, None)

    def turn(self) -> Waitable | None:
        recorded = self.recorded
        if self._position < len(self._chunks):
            marks = recorded.chunk_marks[self._position : self._position + 1]
            return self._state.pacer.turn(marks[0], in_flight=True) if marks else None
        if self._has_outcome:
            return self._state.pacer.turn(recorded.end, in_flight=True)
        began = monotonic()
        return WaitUntil(self._state.schedule, lambda: self._has_waited_enough(began))

    def advance(self, sent: object = None) -> tuple[bool, Any]:
        node, recorded = self._node, self.recorded
        self._state.check()
        if not self._position:
            self._require_answer()
        if recorded.shape in GENERATOR_SHAPES:
            self._compare_sent(sent)
        if self._position < len(self._chunks) and (self._ended_early or not node.ended):
            if recorded.shape == "exchange":
                chunk = self._reply[self._position]
            else:
                chunk = self._decode(self._chunks[self._position], node.rebuild)
            if marks := recorded.chunk_marks[self._position : self._position + 1]:
                self._state.effects.reach(marks[0])
            self._position += 1
            node.mark_chunk()
            return True, chunk
        if not self._has_outcome or self._position < len(self._chunks):
            self._no_answer()
        error, result = None, None
        if recorded.state == "raised":
            error = self._error(sent)
        elif recorded.shape in GENERATOR_SHAPES:
            result = self._decode(recorded.stream.get("returned"), None)
        elif recorded.shape != "exchange":
            result = self._decode(recorded.output_data, node.rebuild)
        may_have_read_streams = len(node.run.open) > 2 and recorded.shape != "exchange"
        if may_have_read_streams and values.opaque_types(recorded.input_data):
            for other in list(node.run.open.values()):
                if isinstance(other.stub, RecordedStub) and other is not node:
                    other.stub._skip_chunks_read_by(recorded)
        if changed := recorded.stream.get("changed"):
            self._repeat_changes(self._bindings.restore(changed))
        self.ended_as_recorded = True
        node.finish(recorded.state, None, None)
        if error is not None:
            raise error
        return False, result

    def add(self, chunk: Any) -> None:
        raise TypeError("a stub is given no chunks")

    def output(self, state: State, result: object, redactor: Redactor) -> Output:
        recorded = self.recorded
        if self.ended_as_recorded or (self._position == len(self._chunks) and self.streaming):
            whole = self.ended_as_recorded or state == recorded.state
            stream = {k: v for k, v in recorded.stream.items() if whole or k != "returned"}
            return Output(recorded.output_data, stream, recorded.partial)
        if self.shape in GENERATOR_SHAPES:
            return Output(self._chunks[: self._position], partial=True)
        if not self._position:
            return Output()
        read = self._chunks[1 : self._position]
        content = {"base64": base64.b64encode(b"".join(read)).decode()}
        data = {"status": self._chunks[0].status, **content}
        return Output(data, {"sizes": list(map(len, read))}, partial=True)

    @property
    def _has_outcome(self) -> bool:
        state = self.recorded.state
        return state in ("returned", "raised") or (state == "closed" and not self.recorded.partial)

    def _has_waited_enough(self, began: float) -> bool:
        """Whether to stop waiting for the caller to cancel a call that has no recorded end."""
        state, recorded = self._state, self.recorded
        schedule = state.schedule
        if schedule.abandoned:
            return True
        if recorded.state == "closed" and state.is_foreground(self._node.lane):
            return True
        with schedule.lock:
            if recorded.state == "open" and not recorded.late and schedule.head is None:
                return True
        waited = schedule.idle_seconds(began)
        return waited > schedule.recorded_seconds + 1 and not (state.live_nodes or schedule.delayed)

    def _require_answer(self) -> None:
        if self._state.privacy.was_withheld(self.recorded):
            self._cannot_serve("Its answer was withheld, so there is none to serve.")

    def _no_answer(self) -> NoReturn:
        """Stop the program, because it waits for a chunk or a result that was not recorded."""
        recorded, site, explain = self.recorded, self._node.site, self._state.matching.explain
        if recorded.state == "open" and not recorded.late:
            self._state.diverge(stopped_at(recorded, site))
        if recorded.late and self._state.closed:
            raise Unwind  # It was left behind in the recording too.
        if recorded.state == "cancelled":
            line = "It was cancelled in the recording, so it has no result. Now nothing cancels it."
        elif recorded.state == "open":
            line = "This call was still at work when the recorded run ended, and has no result."
        else:
            count = self._position - (recorded.shape == "exchange")
            line = f"The program reads further into this stream than the {count} chunks recorded."
            if self._node.run.ended:
                line += " A stream that is partly read when its run ends is recorded only that far."
        finding = replace(explain.cannot_serve(recorded, line, site=site), unrecorded=True)
        self._state.refuse(finding, current_lane())

    def _compare_sent(self, sent: object) -> None:
        """Diverge if a generator is sent another value than in the recording."""
        recorded = self.recorded.stream.get("sent", {}).get(str(self._position))
        now = None if sent is None else self._node.run.redactor.data(encode_sent(sent))
        proposal = self._bindings.by_position(recorded, now := self._bindings.apply(now))
        self._bindings.bind(proposal, self.recorded, "input")
        now = self._bindings.apply(now)
        if (difference := first_difference(recorded, now, fits_mask)) is not None:
            self._cannot_serve("The generator was sent another value:", *both_sides(difference))

    def _decode(self, data: Json, rebuild: Callable[[Any], Any] | None) -> Any:
        try:
            data = self._bindings.restore(data)
            if self.recorded.kind == "db":
                data = self._state.variables.with_secrets(data, self._node.run.redactor)
            value = values.decode(data, imports=self.recorded.trusted)
            return value if rebuild is None else rebuild(value)
        except Exception as error:
            self._cannot_serve(f"Its recorded output cannot be rebuilt. {error}")

    def _repeat_changes(self, changed: Json) -> None:
        """Change the call's arguments in place, as the recorded call did."""
        decode = partial(values.decode, imports=self.recorded.trusted, strict=False)
        for name, live in self._arguments.items():
            if name not in changed["after"]:
                continue
            try:
                now = repeat(live, changed["before"][name], changed["after"][name], decode)
            except Exception:
                now = None
            if now is not live:
                self._cannot_serve(
                    f"It changed its argument {name}, and a stub cannot do the same."
                )

    def _error(self, sent: object) -> BaseException:
        data = self._bindings.restore(self.recorded.error_data)
        try:
            error = values.decode_error(data, imports=self.recorded.trusted)
        except values.DecodeError as problem:
            self._cannot_serve(f"Its recorded error cannot be rebuilt. {problem}")
        # `contextmanager` knows its own exception by identity.
        return sent.error if type(sent) is Thrown and type(sent.error) is type(error) else error

    def _cannot_serve(self, *lines: str) -> NoReturn:
        explain = self._state.matching.explain
        self._state.diverge(explain.cannot_serve(self.recorded, *lines, site=self._node.site))


class SubstituteStub(RecordedStub):
    """The stub that serves an override or a fault, after its delay if it has one."""

    def __init__(
        self, state: ReplayState, node: OpenNode, substitute: Substitute, arguments: dict[str, Any]
    ) -> None:
        super().__init__(state, node, substitute.node, arguments)
        self._substitute = substitute
        self._due: float | None = None

    def turn(self) -> Waitable | None:
        if self._due is None:
            self._due = monotonic() + self._substitute.delay
        if monotonic() < self._due:
            return Delay.until(self._state.schedule, self._due)
        return super().turn()

    def _compare_sent(self, sent: object) -> None:
        if self._substitute.is_recorded:
            super()._compare_sent(sent)

    def _decode(self, data: Json, rebuild: Callable[[Any], Any] | None) -> Any:
        if (given := self._substitute.values) is None:
            return super()._decode(data, rebuild)
        return given[self._position] if self._position < len(given) else None

    def _error(self, sent: object) -> BaseException:
        error = self._substitute.error
        return super()._error(sent) if error is None else error
