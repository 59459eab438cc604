"""Makes urllib3's proxy tunnels and proxy errors part of the exchange, so that they replay."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.seam import is_listening

# The pool blames the proxy for an error unless the connection got past the proxy. A replay makes no
# connection, so that fact is recorded as this mark on the error.
_PAST_PROXY = "_playhead_past_proxy"

_unopened: weakref.WeakSet[Any] = weakref.WeakSet()


def install(patches: Patches, pools: ModuleType) -> None:
    @patches.around(pools.HTTPSConnectionPool, "_prepare_proxy")
    def prepare_proxy(original: Any, pool: Any, conn: Any) -> Any:
        """Configure the tunnel, but defer opening it until the exchange really sends."""
        if not is_listening() or "connect" in vars(conn):
            return original(pool, conn)
        conn.connect = lambda: _unopened.add(conn)
        try:
            return original(pool, conn)
        finally:
            del conn.connect


@contextmanager
def attempt(pool: Any, conn: Any) -> Iterator[None]:
    """Wrap a real request: open a deferred tunnel, and mark errors from beyond the proxy."""
    try:
        if conn in _unopened:
            _unopened.discard(conn)
            _open_tunnel(pool, conn)
        yield
    except Exception as error:
        if pool.proxy is not None and conn.has_connected_to_proxy:
            vars(error)[_PAST_PROXY] = True
        raise


def restore_progress(conn: Any, error: Exception) -> None:
    """Move the mark from `error` to the connection, where the pool looks for it."""
    past = vars(error).pop(_PAST_PROXY, False)
    if getattr(conn, "proxy", None):
        conn._has_connected_to_proxy = past


def _open_tunnel(pool: Any, conn: Any) -> None:
    try:
        conn.connect()
    except OSError as error:
        pool._raise_timeout(err=error, url=pool.proxy.url, timeout_value=conn.timeout)
        raise
