"""The stand-in for a connection in a replay, which finds the answer to each statement."""

from __future__ import annotations

import asyncio
import contextlib
import json
import operator
import re
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Generator, Mapping
from typing import Any, NamedTuple, TypeVar

from playhead.boundary import seam, waits
from playhead.boundary.scope import (
    NULL_SCOPE,
    MutedScope,
    ProcessState,
    Scope,
    active_scope,
    inside,
)
from playhead.boundary.system.connections import report_connection
from playhead.integrations.databases.postgres.libpq import answers, responder, statements
from playhead.integrations.databases.postgres.libpq.answers import Answer
from playhead.integrations.databases.postgres.libpq.statements import Outcome, Statement
from playhead.integrations.drivers import servers
from playhead.integrations.drivers.targets import Host

T = TypeVar("T")
Steps = Generator[Any, Any, T]
"""Code that is shared by threads and tasks. It yields a `Step` wherever it has to wait."""

_SAVEPOINT = re.compile(r"\s*(SAVEPOINT|RELEASE|ROLLBACK|COMMIT)\b", re.I)
_PING = re.compile(r"\s*SELECT 1;?\s*\Z", re.I)


class Step(NamedTuple):
    in_thread: Callable[..., Any]
    in_task: Callable[..., Awaitable[Any]]
    args: tuple[Any, ...]


def run(steps: Steps[T], otherwise: Callable[[Any], Any] = bool) -> T:
    """Take each step. `otherwise` is given anything else that the generator yields."""
    resume: Callable[[Any], Any] = steps.send
    value: Any = None
    while True:
        try:
            step = resume(value)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            resume = steps.send
            value = step.in_thread(*step.args) if isinstance(step, Step) else otherwise(step)
        except BaseException as error:
            resume, value = steps.throw, error


async def run_async(steps: Steps[T], otherwise: Callable[[Any], Any]) -> T:
    resume: Callable[[Any], Any] = steps.send
    value: Any = None
    while True:
        try:
            step = resume(value)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            resume = steps.send
            value = await step.in_task(*step.args) if isinstance(step, Step) else otherwise(step)
        except BaseException as error:
            resume, value = steps.throw, error


async def _in_another_thread(function: Callable[..., T], *args: Any) -> T:
    with inside(NULL_SCOPE):
        return await asyncio.to_thread(function, *args)


def is_any_replay_open() -> bool:
    """Return whether a stand-in may still be needed. If not, it has to look closed."""
    scopes = (active_scope(), ProcessState.scope)
    return bool(ProcessState.watchers) or any(each and each.replay for each in scopes)


def recorded_settings(replay: Scope) -> dict[str, str]:
    try:
        stored = json.loads(replay.recorded_variable(statements.SETTINGS_VARIABLE) or "{}")
    except ValueError:
        stored = {}
    return statements.read_settings(stored.get)


def report(options: Mapping[str, Any], client: str, scope: Scope | None = None) -> None:
    """Report the use of a real server. A recording lists it, and a replay may refuse it."""
    try:
        with inside(NULL_SCOPE):
            hosts = list(servers.libpq(options))
    except (LookupError, ValueError):
        hosts = [Host(client)]
    for each in hosts:
        report_connection(scope or active_scope() or NULL_SCOPE, each.host, each.port, client)


class StandIn(ABC):
    """Answers one connection's statements, from the recording or from a real connection.

    The real one is opened with `options` when a statement is first to run live. It is then told of
    the transaction that the program is in, and follows that to its COMMIT or ROLLBACK.
    """

    client: str

    def __init__(
        self, options: Mapping[str, Any], settings: Mapping[str, str], status: bytes = b"I"
    ) -> None:
        self.options = options
        self.real: Any = None
        self._lock, self._is_used = threading.Lock(), False
        self._owed: list[tuple[bool, str | Callable[[Any], object]]] = []
        """What was served but must precede a live statement, and whether it outlasts a COMMIT."""
        # The responder's thread must not keep a dropped connection open.
        on_begin, on_close = _weakly(self._owe_text), _weakly(self._on_close)
        self.responder = responder.Responder(settings, status, on_begin, on_close)
        names = {name: options[name] for name in ("dbname", "user") if options.get(name)}
        self.address = {**names, **self.responder.address}

    @property
    @abstractmethod
    def encoding(self) -> str: ...

    @abstractmethod
    def connect(self) -> Any:
        """Open the real connection. It must send no BEGIN of its own."""

    @abstractmethod
    def execute(self, real: Any, statement: str) -> object: ...

    @abstractmethod
    def is_lost(self) -> bool:
        """Return whether the real connection is closed, or could not be opened."""

    @abstractmethod
    def disconnect(self) -> None: ...

    def start(self, statement: Statement) -> Steps[None]:
        """Match the statement, and wait for its turn to start. It may get no node."""
        if statements.LISTENS.match(statement.query.statement):
            report(self.options, f"{self.client}'s LISTEN")
        elif (node := statement.enter()) is not None:
            yield Step(seam.start, seam.start_async, (node,))

    def is_live(self, statement: Statement) -> bool:
        if statement.node is None:
            return not isinstance(active_scope(), MutedScope)
        return statement.node.stub is None

    def answer(self, statement: Statement, *, waits_for_end: bool = True) -> Steps[Answer]:
        """Return the answer to a statement that has started, and end its node."""
        text, node = statement.query.statement, statement.node
        if self.is_live(statement):
            return (yield from self._answer_live(statement))
        stored: Any = {"rows": [{"?column?": 1}]} if _PING.match(text) else {}
        try:
            if node is not None and node.stub is not None:
                step = Step(waits.advance, waits.advance_async, (node, node.stub))
                _, stored = (yield step) if waits_for_end else node.stub.advance()
            answer = answers.from_stored(stored, text, self.encoding)
        except Exception as error:
            answer = Answer(encoding=self.encoding, error=error)
            self._owe_text("SELECT 1 / 0")  # The real transaction must fail too.
        self._follow(statement)
        return answer

    def serve(self, statement: Statement) -> Steps[Answer]:
        yield from self.start(statement)
        return (yield from self.answer(statement))

    def catch_up(self) -> Any:
        """Return the real connection, once it is in the state that the program expects."""
        with inside(NULL_SCOPE):
            if self.real is None:
                self.real = self.connect()
            owed, self._owed, self._is_used = self._owed, [], True
            for _, each in owed:
                with contextlib.suppress(Exception):  # The next statement will show a failure.
                    self.execute(self.real, each) if isinstance(each, str) else each(self.real)
            return self.real

    def _answer_live(self, statement: Statement) -> Steps[Answer]:
        node = statement.node
        try:
            if statement.perform is statements.cannot_perform:
                outcome = statement.perform(None)
            else:
                report(self.options, self.client, node)
                outcome = yield Step(operator.call, _in_another_thread, (self._perform, statement))
        except BaseException as error:
            is_lost = isinstance(error, Exception) and self.is_lost()
            stored = answers.storable_error(error, connection_lost=is_lost)
            if node is not None:
                yield Step(waits.end, waits.end_async, (node, None, stored))
            if not isinstance(stored, Exception):
                raise
            return Answer(encoding=self.encoding, error=stored)
        if node is not None:
            yield Step(waits.end, waits.end_async, (node, statement.result(outcome)))
        return outcome.read()

    def _perform(self, statement: Statement) -> Outcome:
        with self._lock, inside(NULL_SCOPE):
            try:
                return statement.perform(self.catch_up())
            finally:
                self._is_used = not responder.ENDS.match(statement.query.statement)

    def _follow(self, statement: Statement) -> None:
        """Note what a statement that was served would have done to the real connection."""
        text = statement.query.statement
        if answers.changes_settings(text):
            self._owed.append((not re.search(r"\bLOCAL\b|\btrue\b", text, re.I), statement.perform))
        elif not responder.ENDS.match(text):
            if _SAVEPOINT.match(text):
                self._owe_text(text)
        elif self._is_used:
            self._owe_text(text)
            with self._lock:
                self.catch_up()
                self._is_used = False
        else:
            self._owed = [each for each in self._owed if each[0]]

    def _owe_text(self, statement: str) -> None:
        self._owed.append((False, statement))

    def _on_close(self) -> None:
        with self._lock:
            if self.real is not None:
                self.disconnect()


def _weakly(method: Callable[..., None]) -> Callable[..., None]:
    reference = weakref.WeakMethod(method)

    def call(*args: Any) -> None:
        if (found := reference()) is not None:
            found(*args)

    return call
