"""Hooks `http.client`, and with it `urllib`, `httplib2` and `xmlrpc.client`.

A request is written in pieces, and a separate call fetches its response. The exchange begins as
soon as the whole request is known. While recording, each piece goes out when the program sends it.
A replay buffers the pieces until it knows whether the call is live.

The hooks are here, and `requests` has the logic. `body` records responses and decodes chunked
bodies, and `sockets` has the fake socket of a replay.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import NULL_SCOPE, active_scope
from playhead.boundary.seam import is_listening
from playhead.integrations.base.subclasses import for_each_subclass
from playhead.integrations.http.exchange import Exchange, unobserved
from playhead.integrations.http.http_client.requests import (
    ConnectRequest,
    PendingRequest,
    as_bytes,
    pending,
)
from playhead.integrations.http.http_client.sockets import UnopenedSocket

_unused: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
"""Maps each connection that is open but has had no request to the node that opened it."""


def install(patches: Patches, module: ModuleType) -> None:
    base = module.HTTPConnection

    def hook_connect(cls: type) -> None:
        if isinstance(vars(cls).get("connect"), FunctionType) and not _is_urllib3(cls):
            patches.around(cls, "connect")(_connect)

    hook_connect(base)
    for_each_subclass(patches, base, hook_connect)
    patches.around(base, "_send_output")(_send_output)
    patches.around(base, "send")(_send)
    patches.around(base, "getresponse")(_getresponse)
    patches.around(base, "close")(_close)


def _is_watched(connection: Any) -> bool:
    return (
        is_listening()
        and (active_scope() or NULL_SCOPE).format >= 2
        and not _is_urllib3(type(connection))
        and "_playhead_own" not in vars(connection)
        and type(connection).__hash__ is not None
    )


def _is_urllib3(cls: type) -> bool:
    """Return whether a connection class belongs to urllib3, which has its own hook."""
    return any("urllib3" in each.__module__ for each in cls.__mro__)


def _request_on(connection: Any) -> PendingRequest | None:
    """Return the connection's pending request, or None during a real send, as to a proxy."""
    request = pending.get(connection) if type(connection).__hash__ is not None else None
    return None if request is None or request.busy else request


def _connect(original: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
    """Hook `connect()`, which is a node only if it fails or no request ever uses the connection."""
    connect = partial(original, connection, *args, **kwargs)
    if not _is_watched(connection) or (connection in pending and pending[connection].busy):
        return connect()
    scope, result = active_scope() or NULL_SCOPE, None
    if not scope.offline:
        try:
            with unobserved():
                result = connect()
        except Exception as error:
            _as_node(connection, partial(_raise, error))
            raise
    elif Exchange(ConnectRequest(connection)).failed_when_recorded():
        return _as_node(connection, connect)
    else:
        connection.sock = UnopenedSocket(connection)
    if scope.node is not None:
        _unused[connection] = weakref.ref(scope.node)
    return result


def _as_node(connection: Any, connect: Callable[[], Any]) -> None:
    exchange = Exchange(ConnectRequest(connection))
    exchange.begin()
    exchange.response(connect)


def _raise(error: Exception) -> None:
    raise error


def _close(original: Any, connection: Any) -> Any:
    opened_in = None
    if (request := _request_on(connection)) is not None:
        request.abandon()
    elif _is_watched(connection):
        opened_in = _unused.pop(connection, None)
    try:
        node = None if opened_in is None else opened_in()
        if node and node is (active_scope() or NULL_SCOPE).node:
            sock = connection.sock
            with contextlib.suppress(OSError):  # If it really connects, there may be no server.
                _as_node(connection, sock.open if type(sock) is UnopenedSocket else lambda: None)
    finally:
        original(connection)


def _send_output(
    original: Any, connection: Any, message_body: Any = None, encode_chunked: bool = False
) -> Any:
    if _is_watched(connection) and (connection.sock is not None or connection.auto_open):
        _unused.pop(connection, None)
        pending[connection] = request = PendingRequest(connection)
        request.add_trace_headers()
        request.expect(message_body, is_content=encode_chunked)
    return original(connection, message_body, encode_chunked=encode_chunked)


def _send(original: Any, connection: Any, data: Any) -> Any:
    if (request := _request_on(connection)) is None:
        return original(connection, data)
    for piece in _pieces(connection, data):
        request.write(piece, partial(original, connection))
    return None


def _pieces(connection: Any, data: Any) -> Iterator[bytes]:
    """Yield the byte strings that `HTTPConnection.send` would write for `data`."""
    source: Iterable[Any] = (data,)
    if hasattr(data, "read"):
        source = connection._read_readable(data)
    elif as_bytes(data) is None and isinstance(data, Iterable):
        source = data
    return (each if type(each) is bytes else bytes(memoryview(each)) for each in source)


def _getresponse(original: Any, connection: Any) -> Any:
    earlier = getattr(connection, "_HTTPConnection__response", None)
    if (request := _request_on(connection)) is not None and (not earlier or earlier.isclosed()):
        return request.response(partial(original, connection))
    response = original(connection)
    if _is_watched(connection):
        (active_scope() or NULL_SCOPE).unsupported("http.client, to read a response after an error")
    return response
