"""Records or serves one exchange with Redis: a command, or all the commands of a pipeline.

What is stored is the parser's reply. In a replay redis-py reads it from a `ServedConnection`, and
makes its own result from it with its own callbacks.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Literal

from playhead.boundary import seam
from playhead.boundary.database import Query, QueryResult
from playhead.boundary.http import TransportFailure
from playhead.boundary.scope import Call, MutedScope, inside
from playhead.integrations.databases.queries import require_whole
from playhead.integrations.databases.redis import stored
from playhead.integrations.databases.redis.stored import Command
from playhead.integrations.databases.scopes import current_scope, muted

Batch = Literal["MULTI", "PIPELINE"]


class ReplyCollector(MutedScope):
    """The scope of a client's work for one node. It keeps a copy of each reply that is parsed."""

    def __init__(self) -> None:
        super().__init__(current_scope())
        self.replies: list[Any] = []
        self.size = 0
        self.fell_back = False

    def add(self, reply: Any, connection: Any) -> None:
        self.replies.append(self._copy(reply))
        self.fell_back = getattr(connection, "_resp2_fallback", False)

    def _copy(self, reply: Any) -> Any:
        """Copy what redis-py or the program may change in place, and add up the size."""
        if isinstance(reply, bytes | str):
            self.size += len(reply)
            return reply
        self.size += 8
        if isinstance(reply, list):
            return [self._copy(each) for each in reply]
        if isinstance(reply, dict):
            return {self._copy(key): self._copy(reply[key]) for key in reply}
        return copy.copy(reply) if isinstance(reply, Exception) else reply


class TappedConnection:
    """Wraps the connection that `parse_response` reads from, and hands its reply to a collector."""

    def __init__(self, connection: Any, collector: ReplyCollector) -> None:
        self._connection, self._collector = connection, collector

    def __getattr__(self, name: str) -> Any:
        return getattr(self._connection, name)

    def read_response(self, *args: Any, **kwargs: Any) -> Any:
        try:
            reply = self._connection.read_response(*args, **kwargs)
        except Exception as error:
            self._collector.add(error, self._connection)
            raise
        self._collector.add(reply, self._connection)
        return reply


class AsyncTappedConnection(TappedConnection):
    async def read_response(self, *args: Any, **kwargs: Any) -> Any:
        try:
            reply = await self._connection.read_response(*args, **kwargs)
        except Exception as error:
            self._collector.add(error, self._connection)
            raise
        self._collector.add(reply, self._connection)
        return reply


class ServedConnection:
    """Stands in for a connection, for one node. It sends nothing, and is never in a pool."""

    def __init__(self, replies: Iterable[Any], encoder: Any, *, fell_back: bool) -> None:
        self._replies, self.encoder, self._resp2_fallback = iter(replies), encoder, fell_back

    def pack_commands(self, commands: Any) -> list[bytes]:
        return []

    def send_packed_command(self, *args: Any, **kwargs: Any) -> Any:
        """Send nothing."""

    def disconnect(self, *args: Any, **kwargs: Any) -> Any:
        """There is nothing to close."""

    def read_response(self, disable_decoding: bool = False) -> Any:
        if isinstance(reply := next(self._replies), Exception):
            raise reply
        decodes = self.encoder.decode_responses and not disable_decoding
        return stored.as_parsed(reply, self.encoder if decodes else None)


class AsyncServedConnection(ServedConnection):
    async def send_packed_command(self, *args: Any, **kwargs: Any) -> None:
        """Send nothing."""

    async def disconnect(self, *args: Any, **kwargs: Any) -> None:
        """There is nothing to close."""

    async def read_response(self, disable_decoding: bool = False) -> Any:
        return super().read_response(disable_decoding)


class Exchange:
    """The commands that `client` sends for one node. `batch` says how a pipeline sends them."""

    def __init__(
        self,
        client: Any,
        commands: Iterable[Command],
        batch: Batch | None = None,
        *,
        raises: bool = True,
    ) -> None:
        self._client, self._batch, self._raises = client, batch, raises
        self._commands = [_unchanging(each) for each in commands]

    def run(self, send: Callable[[], Any], parse: Callable[[ServedConnection], Any]) -> Any:
        """Return `send()` and record it, or return what `parse` makes of the recorded replies."""

        def perform() -> QueryResult:
            with inside(collector := ReplyCollector()):
                return self._result(collector, send())

        answer = seam.cross(self._call(), perform)
        if isinstance(answer, QueryResult):
            return answer.native
        with muted():
            return parse(self._served(ServedConnection, answer))

    async def run_async(
        self, send: Callable[[], Awaitable[Any]], parse: Callable[[ServedConnection], Any]
    ) -> Any:
        async def perform() -> QueryResult:
            with inside(collector := ReplyCollector()):
                return self._result(collector, await send())

        answer = await seam.across(self._call(), perform)
        if isinstance(answer, QueryResult):
            return answer.native
        with muted():
            return await parse(self._served(AsyncServedConnection, answer))

    def _call(self) -> Call:
        statement = self._batch or stored.verb_of(self._commands[0])
        if not self._raises:
            statement += " (errors are returned)"
        query = Query("redis", statement, self._read_parameters, _failure)
        return Call("db", "redis", query, rebuild=self._check_protocol)

    def _check_protocol(self, output: Any) -> Any:
        """Refuse a reply in the other protocol's shapes, which the client would misread."""
        output, now = require_whole(output), _protocol_of(self._client)
        if (recorded := output.get("protocol", now)) != now:
            raise ValueError(f"The client spoke RESP{recorded}, and now speaks RESP{now}.")
        return output

    def _read_parameters(self) -> list[Any]:
        if self._batch is None:
            return stored.arguments_of(self._commands[0])
        return [[stored.verb_of(each), *stored.arguments_of(each)] for each in self._commands]

    def _result(self, collector: ReplyCollector, native: Any) -> QueryResult:
        protocol = _protocol_of(self._client)

        def read() -> dict[str, Any]:
            # Earlier replies are those to a failed attempt, or to the loading of a script.
            replies = collector.replies[-len(self._commands) :]
            if self._batch == "MULTI":
                replies = collector.replies[-1]
            pairs = zip(self._commands, replies, strict=True)
            reply = [stored.reply_as_stored(*pair) for pair in pairs]
            output = {"reply": reply if self._batch else reply[0], "protocol": protocol}
            return {**output, "fell_back_to_resp2": True} if collector.fell_back else output

        return QueryResult(collector.size, read, native)

    def _served(self, kind: type[ServedConnection], answer: Any) -> ServedConnection:
        output = answer if isinstance(answer, dict) and "reply" in answer else {"reply": answer}
        fell_back = bool(output.get("fell_back_to_resp2"))
        protocol = 2 if fell_back else _protocol_of(self._client)
        given = output["reply"] if self._batch else [output["reply"]]
        if given is not None:
            given = [*given, *[None] * len(self._commands)]  # An override may give too few.
            pairs = zip(self._commands, given, strict=False)
            given = [stored.reply_from_stored(*pair, protocol) for pair in pairs]
        if self._batch == "MULTI":
            given = ["OK", *["QUEUED"] * len(self._commands), given]
        encoder = self._client.connection_pool.get_encoder()
        return kind(given or [None] * len(self._commands), encoder, fell_back=fell_back)


def _unchanging(command: Command) -> Command:
    """Copy the buffers among a command's arguments, which are read only later."""
    return [bytes(each) if isinstance(each, bytearray | memoryview) else each for each in command]


def _protocol_of(client: Any) -> int:
    default = getattr(sys.modules["redis.connection"], "DEFAULT_RESP_VERSION", 2)
    options = getattr(client.connection_pool, "connection_kwargs", {})
    return {"2": 2, "3": 3}.get(str(options.get("protocol")), default)


def _failure(how: TransportFailure) -> Exception:
    redis = sys.modules["redis.exceptions"]
    if how == "timeout":
        return redis.TimeoutError("Timeout reading from the server")  # type: ignore[no-any-return]
    return redis.ConnectionError("Connection closed by server.")  # type: ignore[no-any-return]
