"""A PostgreSQL server for one connection, in a thread. It sends the answers that it is given."""

from __future__ import annotations

import _socket
import _thread
import contextlib
import os
import re
import socket
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping

from playhead.boundary.scope import NULL_SCOPE, inside
from playhead.integrations.databases.postgres import messages
from playhead.integrations.databases.postgres.libpq.answers import Answer
from playhead.integrations.databases.postgres.messages import message
from playhead.integrations.databases.postgres.results import Result

BEGINS = re.compile(r"\s*(BEGIN|START\s+TRANSACTION)\b[^;]*;?\s*\Z", re.I)
ENDS = re.compile(
    r"\s*(COMMIT|END|ABORT|ROLLBACK|PREPARE\s+TRANSACTION)\b(?![^;]*\b(TO|AND\s+CHAIN)\b)", re.I
)
NEEDS_NO_ANSWER = re.compile(rf"{BEGINS.pattern}|DEALLOCATE (ALL|_pg3_\d+)\Z", re.I)
"""The statements that are not nodes, since whether they are sent depends on the connection."""

# psycopg2 sends these from C, when a connection is configured or reset, or a cursor closed.
_DRIVERS_OWN = re.compile(r"(SET|RESET|DISCARD|ABORT|CLOSE)\b|SELECT 1 FROM pg_catalog.pg_cursors")
_UNANSWERED = "In a replay, Playhead cannot answer a statement that is sent past the driver's API."
_CONNECT_SECONDS = 60


class Responder:
    """Listens at `address`, which holds libpq's connection parameters, for one connection.

    Args:
        settings: What the server reports as a connection starts, such as its version.
        status: The status of the transaction at the start, as in `messages.ready_for_query`.
        on_begin: Called with each BEGIN that the driver sends.
        on_close: Called when the connection has ended.
    """

    def __init__(
        self,
        settings: Mapping[str, str],
        status: bytes,
        on_begin: Callable[[str], None],
        on_close: Callable[[], None],
    ) -> None:
        self.answers: deque[Answer] = deque()
        """The answers to the next statements. Each must be here before its statement is sent."""
        self._settings, self._status = settings, status
        self._on_begin, self._on_close = on_begin, on_close
        self._statement, self._is_skipping, self._is_lost = "", False, False
        listener, host, port = _listen()
        # Each of these would otherwise be taken from the environment.
        self.address = {
            "host": host,
            "port": str(port),
            "hostaddr": "",
            "password": "none",
            **dict.fromkeys(("sslmode", "gssencmode", "channel_binding"), "disable"),
            "target_session_attrs": "any",
        }
        _thread.start_new_thread(self._serve, (listener,))

    def _serve(self, listener: _socket.socket) -> None:
        with inside(NULL_SCOPE), contextlib.suppress(OSError):
            try:
                with contextlib.closing(listener):
                    descriptor, _ = listener._accept()  # type: ignore[attr-defined]
                with contextlib.closing(_socket.socket(fileno=descriptor)) as client:
                    client.settimeout(None)
                    self._converse(client)
            finally:
                self._on_close()

    def _converse(self, client: _socket.socket) -> None:
        buffer = bytearray(b"\0")  # The first message has no byte for its kind.
        held: list[tuple[bytes, bytes]] = []
        while not self._is_lost and (data := client.recv(1 << 16)):
            buffer += data
            for kind, body in messages.take_messages(buffer):
                held.append((kind, body))
                # A pipeline's answers are given only when the driver asks for its results.
                if kind in b"\0QSH":
                    client.sendall(b"".join(part for each in held for part in self._reply(*each)))
                    held.clear()

    def _reply(self, kind: bytes, body: bytes) -> Iterator[bytes]:
        if self._is_lost:
            return
        if kind == b"\0":
            yield message(b"R", bytes(4)) + message(b"K", b"\0\0\0\1" * 2)
            yield from (messages.parameter_status(*each) for each in self._settings.items())
        elif kind == b"Q":
            self._statement = body[:-1].decode(errors="replace")
            yield from self._answer(self._next_answer(), no_columns=b"")
        elif kind == b"P":
            self._statement = messages.read_parse(body)[1].decode(errors="replace")
        elif kind == b"E" or (kind == b"D" and body != b"P\0"):
            answer = self._next_answer() if kind == b"E" else self.answers.popleft()
            if not self._is_skipping:
                yield from self._answer(answer, message(b"n"), describes=kind == b"D")
        if kind in b"PBC" and not self._is_skipping:
            yield message({b"P": b"1", b"B": b"2", b"C": b"3"}[kind])
        if kind in b"\0QS" and not self._is_lost:
            self._is_skipping = False
            yield messages.ready_for_query(self._status)

    def _next_answer(self) -> Answer:
        statement = self._statement
        if BEGINS.match(statement):
            self._on_begin(statement)
        if self.answers and not NEEDS_NO_ANSWER.match(statement):
            return self.answers.popleft()
        if NEEDS_NO_ANSWER.match(statement) or _DRIVERS_OWN.match(statement):
            verb = statement.replace(";", " ").split()[0].upper()
            return Answer([Result(None, [], {"START": "START TRANSACTION"}.get(verb, verb))])
        return Answer(error=RuntimeError(_UNANSWERED))

    def _answer(
        self, answer: Answer, no_columns: bytes, *, describes: bool = False
    ) -> Iterator[bytes]:
        yield from (messages.parameter_status(*each) for each in answer.settings.items())
        yield from (messages.error_response(each, answer.encoding, b"N") for each in answer.notices)
        if answer.error is not None:
            yield self._fail(answer.error, answer.encoding)
            return
        for columns, rows, tag in answer.results:
            yield (
                no_columns
                if columns is None
                else messages.row_description(columns, answer.encoding)
            )
            if not describes:
                yield from map(messages.data_row, rows)
                yield messages.command_complete(tag)
                self._follow(tag, is_alone=len(answer.results) == 1)

    def _follow(self, tag: str, *, is_alone: bool) -> None:
        """Set the status of the transaction, as a server does after a statement with this tag."""
        if tag in ("BEGIN", "START TRANSACTION"):
            self._status = b"T"
        elif ENDS.match(tag):
            # The tag of a rollback to a savepoint is ROLLBACK too.
            parts = [self._statement] if is_alone else self._statement.split(";")
            stays = any(re.search(r"\b(ROLLBACK[\w\s]*\bTO|AND CHAIN)\b", p, re.I) for p in parts)
            self._status = b"T" if stays else b"I"

    def _fail(self, error: Exception, encoding: str) -> bytes:
        self._is_skipping, self._is_lost = True, getattr(error, "connection_lost", False)
        fields = getattr(error, "diagnostics", None)
        if fields != {}:  # Otherwise the driver raised it by itself, and the server knew nothing.
            is_begun = self._status != b"I" or BEGINS.match(self._statement.partition(";")[0])
            self._status = b"E" if is_begun and not ENDS.match(self._statement) else b"I"
        if self._is_lost and not fields:
            return b""
        text = str(error).replace("\0", "")
        made_up = {"severity": "ERROR", "sqlstate": "XX000", "message_primary": text}
        return messages.error_response(fields or made_up, encoding)


def _listen() -> tuple[_socket.socket, str, int]:
    """Return a listening socket, with its host and port as libpq takes them."""
    if sys.platform == "linux":
        # It needs no file and no network. The kernel filter allows names that begin like this.
        host, port = f"@listener-playhead-{os.urandom(12).hex()}", 5432
        listener = _socket.socket(socket.AF_UNIX)
        listener.bind(f"\0{host[1:]}/.s.PGSQL.{port}")
    else:
        listener = _socket.socket()
        listener.bind(("127.0.0.1", 0))
        host, port = listener.getsockname()
    listener.settimeout(_CONNECT_SECONDS)
    listener.listen(1)
    return listener, host, port
