"""The stub of a child program: it serves the recorded events, and compares the child's input."""

from __future__ import annotations

import sys
import time
from dataclasses import replace
from typing import Any

from playhead.boundary.real_time import monotonic
from playhead.envelope.difference import Difference, first_difference
from playhead.envelope.node import Mark, State
from playhead.envelope.process import CLOSED, ProcessEvent
from playhead.recorder.capture import process_output
from playhead.recorder.capture.output import Output
from playhead.recorder.open_node import OpenNode
from playhead.replayer.divergence import Finding
from playhead.replayer.matching import generated_ids
from playhead.replayer.matching.call_matcher import Substitute
from playhead.replayer.matching.live_model_ids import replace_texts
from playhead.replayer.matching.masks import fits_mask
from playhead.replayer.messages import stopped_at
from playhead.replayer.state import ReplayState, is_being_debugged
from playhead.replayer.stubs.recorded import SubstituteStub
from playhead_exporter.redact import MARKER, Redactor

_IDLE_SECONDS = 3.0


class ProcessStub(SubstituteStub):
    """Plays back a child program from a `Substitute`: its recorded node, an override or a fault."""

    streaming, unread = True, False

    def __init__(
        self, state: ReplayState, node: OpenNode, substitute: Substitute, arguments: dict[str, Any]
    ) -> None:
        super().__init__(state, node, substitute, arguments)
        played = self.recorded
        marks = played.chunk_marks or [None] * len(played.chunks)
        self._events: list[tuple[ProcessEvent, Any]] = list(zip(played.chunks, marks, strict=False))
        # A tool that is now stubbed does not talk to this child, so its events are dropped.
        stubbed = {event.tool for event, _ in self._events} - state.matching.plan.live_ids - {""}
        for event, mark in self._events:
            if event.tool in stubbed and (slot := state.schedule.slot(mark)) is not None:
                slot.passed = True
        self._events = [each for each in self._events if each[0].tool not in stubbed]
        self._expected = b""
        """The recorded input that has yet to be compared."""
        self._is_closed = False
        self._due = monotonic() + self._substitute.delay
        self._cpu = monotonic(), time.process_time()
        self.polls: int | None = played.stream.get("polls")
        state.schedule.threaded = True

    def start(self) -> None:
        if self.recorded.state == "raised":
            if (turn := self.turn()) is not None:
                turn.wait()
            self.advance()
        elif self.recorded.state == "open":
            self._state.diverge(stopped_at(self.recorded, self._node.site))
        else:
            self._require_answer()

    def peek(self) -> ProcessEvent | None:
        return self._events[self._position][0] if self._position < len(self._events) else None

    def has_input(self, received: bytearray, is_closed: bool) -> bool:
        """Whether the stdin for the next event has come. Counts lines: redaction alters sizes."""
        expected, ends = self._expected, False
        for event, _ in self._events[self._position : self._position + 10_000]:
            if event.name != "stdin":
                break
            expected, ends = expected + event.data, event.number == CLOSED
        if is_closed or ends:
            return is_closed
        lines, rest = expected.count(b"\n"), expected.rpartition(b"\n")[2]
        if received.count(b"\n") != lines:
            return received.count(b"\n") > lines
        return len(received.rpartition(b"\n")[2]) >= (1 if b"REDACTED" in rest else len(rest))

    def is_delayed_by_fault(self) -> bool:
        return monotonic() < (self._due or 0) and not self.is_over()

    def wait_turn(self) -> None:
        self._wait_for(self._events[self._position][1])

    def _wait_for(self, mark: Mark | None) -> None:
        if (turn := self._state.pacer.turn(mark, in_flight=True)) is not None:
            turn.wait()

    def stop_waiting(self) -> None:
        with self._state.schedule.lock:
            self._state.schedule.drop(self.recorded)

    def take(self, received: bytearray) -> ProcessEvent:
        self._state.check()
        event, mark = self._events[self._position]
        self._position += 1
        if event.name == "stdin":
            self._expected += event.data
            self._is_closed = event.number == CLOSED
            if (following := self.peek()) is None or following.name != "stdin":
                self._compare(received, is_all=self._is_closed)
        self._state.effects.reach(mark)
        self._node.mark_chunk()
        if event.name == "stdin" or not event.data:
            return event
        text = event.data.decode("utf-8", "surrogateescape")
        text = replace_texts(self._bindings.restore(text), self._state.matching.index.generated_ids)
        return event._replace(data=text.encode("utf-8", "surrogateescape"))

    def should_give_up(self, since: float) -> bool:
        """Whether to stop waiting for the parent to act. A busy or debugged one gets longer."""
        state, now = self._state, monotonic()
        if state.finding is not None:
            return True
        waited = state.schedule.idle_seconds(since)
        if now - self._cpu[0] < _IDLE_SECONDS:
            return False
        (began, cpu), self._cpu = self._cpu, (now, time.process_time())
        is_idle = self._cpu[1] - cpu < 0.3 * (now - began) and sys.gettrace() is None
        is_held = state.live_nodes or is_being_debugged()
        return is_idle and waited > state.schedule.recorded_seconds + _IDLE_SECONDS and not is_held

    def missed(self, received: bytearray) -> None:
        self._state.check()
        event = self.peek()
        assert event is not None
        if event.name == "stdin" and event.number != CLOSED:
            self._expected += event.data
            self._events[self._position] = event._replace(data=b""), None
            self._compare(received, is_all=True)
        elif event.name != "stdin":
            what = "stop it" if event.name == "signal" else "give up waiting for it"
            self._cannot_serve(f"In the recording the program went on to {what}. Now it does not.")

    def end(self, received: bytearray) -> None:
        recorded = self.recorded
        # A child that exits without reading all its input was sent more than was recorded.
        if self._substitute.is_recorded and "stdin" in recorded.output_data:
            self._compare(received, is_all=self._is_closed, is_last=True)
        elif self._substitute.is_recorded and received:
            self._compare(received, is_all=True)
        if recorded.state == "returned":
            self._wait_for(recorded.end)
        self.ended_as_recorded = True
        self._node.finish(recorded.state, None, None)

    def abandon(self) -> None:
        self._node.finish("cancelled", None, None)

    def is_over(self) -> bool:
        return self._state.schedule.abandoned

    def check(self) -> None:
        if not self._state.closed:
            self._state.check()

    def output(self, state: State, result: object, redactor: Redactor) -> Output:
        recorded = self.recorded
        if not self.ended_as_recorded:
            return Output(partial=True)
        return Output(recorded.output_data, dict(recorded.stream), recorded.partial)

    def _compare(self, received: bytearray, *, is_all: bool, is_last: bool = False) -> None:
        """Compare the child's input with the recorded one: only whole lines, unless `is_all`."""
        expected, sent = self._expected, bytes(received)
        if not is_all:
            *lines, rest = expected.split(b"\n")
            sent = b"".join(each + b"\n" for each in sent.split(b"\n")[: len(lines)])
            sent = bytes(received[: len(sent) + len(rest) * is_last])
            expected = expected if is_last else expected[: len(expected) - len(rest)]
        self._expected = self._expected[len(expected) :]
        del received[: len(sent)]
        if sent == expected:
            return
        state = self._state
        old = expected.decode("utf-8", "surrogateescape")
        sent = sent.replace(state.isolation.overlay.root.encode(), b"")
        # Look for a password only if one was redacted here, as these may be later lines of stdin.
        command = self.recorded.input_data.get("args") if MARKER.search(old) else None
        new = process_output.redacted(sent, state.run.redactor, command or ())
        new = new if isinstance(new, str) else new.decode("utf-8", "surrogateescape")
        new = self._bindings.align(old, new)
        lines = generated_ids.as_recorded(
            old.split("\n"), new.split("\n"), state.matching.index.generated_ids
        )
        if first_difference(old.split("\n"), lines, fits_mask) is not None:
            self._on_difference(Difference(("stdin",), old, "\n".join(lines)))

    def _on_difference(self, difference: Difference) -> None:
        state, recorded = self._state, self.recorded
        ignore, sent = state.matching.ignore, {"stdin": ""}
        is_compared = ignore.input(sent, recorded.kind, recorded.name, recorded) == sent
        if not is_compared or recorded.id in ignore.ignored_ids:
            return
        spell, lines = state.options.spell, state.matching.explain.differs(difference, "stdin")
        advice = (
            state.matching.explain.advise_serving(),
            f"To start the program for real, pass {spell('live', recorded.selector)}.",
        )
        finding = Finding(
            recorded.selector, recorded.title, (*lines,), advice, self._node.site, "stdin"
        )
        if state.options.match != "order":
            state.diverge(replace(finding, unrecorded=True))
        state.matching.comparison.changes.append(finding.text())
        self._node.source = "stale"
