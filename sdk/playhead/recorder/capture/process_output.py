"""Captures the streams and exit status of a child program as its node's output."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise
from os.path import commonpath
from typing import Any

from playhead.envelope import values
from playhead.envelope.node import State
from playhead.envelope.process import CLOSED, STREAMS, ProcessEvent
from playhead.envelope.values import Json
from playhead.recorder.capture.compression import MAX_BYTES
from playhead.recorder.capture.output import Output
from playhead_exporter.errors import PlayheadError
from playhead_exporter.redact import Redactor

# A command with these words may print a bare secret, which no redaction rule would recognise.
_ASKS_FOR_A_SECRET = re.compile(
    r"token|secret|passw|credential|api[-_]?key|(^|[ /])(pass|gopass|op|keyring|vault|bw) ", re.I
)


class ProcessCollector:
    """The `OutputCollector` of a child program. Its chunks are `ProcessEvent`s."""

    unread, streaming = False, True

    def __init__(self, args: Json) -> None:
        self._args = list(args or ())
        self._command = " ".join(map(str, args or ()))
        self._events: list[ProcessEvent] = []
        self._size = 0

    def add(self, chunk: Any) -> None:
        self._size += len(chunk.data)
        if self._size > MAX_BYTES:
            self._events.clear()
            raise PlayheadError(f"a child program's streams are over {MAX_BYTES >> 20} MiB")
        self._events.append(chunk)

    def output(self, state: State, result: object, redactor: Redactor) -> Output:
        """Return the redacted streams and exit status. `result` counts `poll`s before the exit."""
        if state == "raised":
            return Output()
        events = self._events
        status = next((each.number for each in events if each.name == "exit"), None)
        data: dict[str, Json] = {"status": status}
        sizes = {}
        for name in STREAMS:
            pieces = [each.data for each in events if each.name == name and each.number != CLOSED]
            whole = b"".join(pieces)
            clean = redacted(whole, redactor, self._args if name == "stdin" else ())
            if name == "stdout" and self._is_a_secret(whole):
                word = whole.decode().strip()
                clean = whole.decode().replace(word, redactor.data({"secret": word})["secret"])
            if pieces or name != "stdin":
                data[name] = values.encode(clean)
            sizes[name] = iter(_resized(list(map(len, pieces)), whole, _as_bytes(clean)))

        def stored(event: ProcessEvent) -> list[Json]:
            number: int | None = event.number
            if event.name in STREAMS:
                number = None if event.number == CLOSED else next(sizes[event.name])
            return [event.name, number, *filter(None, [event.tool])]

        stream: dict[str, Json] = {"events": list(map(stored, events))}
        if result is not None:
            stream["polls"] = result
        return Output(data, stream, partial=status is None)

    def _is_a_secret(self, output: bytes) -> bool:
        is_one_word = re.fullmatch(rb"[!-~]{6,4096}\r?\n?", output) and b"/" not in output[:1]
        return bool(is_one_word and _ASKS_FOR_A_SECRET.search(self._command))


def redacted(data: bytes, redactor: Redactor, sent_to: Sequence[Json] = ()) -> str | bytes:
    """Redact a stream, as text if it is UTF-8. For standard input, `sent_to` is the command."""
    try:
        return redactor.body(redactor.command_input(sent_to, data.decode()))
    except UnicodeDecodeError:
        return redactor.binary(data)


def _as_bytes(content: str | bytes) -> bytes:
    return content if isinstance(content, bytes) else content.encode()


def _resized(sizes: list[int], old: bytes, new: bytes) -> list[int]:
    """Return the sizes of a stream's pieces after redaction has turned `old` into `new`.

    Each piece ends as far from the end of its line as before, so one that ended in a prompt still
    does.
    """
    if old == new or not sizes:
        return sizes
    same = len(commonpath([old, new]))
    old_ends, new_ends = (
        [*accumulate(len(x) + 1 for x in each.split(b"\n"))] for each in (old, new)
    )
    ends, line = [0], 0
    for end in accumulate(sizes[:-1]):
        while old_ends[line] < end:
            line += 1
        # Counted from the last line, since a key of many lines becomes one.
        twin = new_ends[max(line + len(new_ends) - len(old_ends), 0)]
        ends.append(
            min(max(end if end <= same else twin - (old_ends[line] - end), ends[-1]), len(new))
        )
    return [stop - start for start, stop in pairwise([*ends, len(new)])]
