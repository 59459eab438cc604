"""Playhead with parts of its work taken out. None of these is safe to use."""

import os
from typing import Any
from unittest import mock

from benchmarks.peers.contenders import Bare, Playhead


def _replace(target: str, new: Any) -> None:
    mock.patch(target, new).start()  # It raises if the target has gone.


class Unlogged(Playhead):
    def install(self) -> None:
        super().install()
        _replace("playhead_exporter.log.writer.Writer._write", lambda *_: [])


class Unencoded(Playhead):
    def install(self) -> None:
        super().install()
        for method in "add", "opened":
            _replace(f"playhead.recorder.sinks.log.LogSink.{method}", lambda *_: None)


class Unredacted(Unencoded):
    def install(self) -> None:
        super().install()
        redactor = "playhead.recorder.redaction.RunRedactor"
        _replace(f"{redactor}._guarded", lambda self, method, value, withheld: value)
        _replace(f"{redactor}.learn_headers", lambda *_: None)


class Off(Playhead):
    def record(self, number: int, name: str) -> None:
        with self._playhead.off():
            self.agent.converse(number)


STAGES: dict[str, type[Bare]] = {
    "Hooks and decorators, with recording off": Off,
    "Copying, parsing, hashing and ordering": Unredacted,
    "Redacting credentials": Unencoded,
    "Writing the journal, and encoding spans": Unlogged,
    "Compressing, signing and committing": Playhead,
}
"""Each does the work of those before it, and what its name says."""

ISOLATION_HOOKS = ("files", "environment", "programs", "http.client")
WITHOUT_ISOLATION = "without isolation"


class WithoutIsolation(Playhead):
    def install(self) -> None:
        os.environ["PLAYHEAD_DISABLE"] = ",".join(ISOLATION_HOOKS)
        super().install()


ABLATED = STAGES | {WITHOUT_ISOLATION: WithoutIsolation}
