"""Brings into urllib3's exchange what it does with a proxy before and after."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.seam import is_wanted

# The pool blames the proxy for an error unless the connection says that it got past it. A replay
# connects to nothing, so that fact travels with the error, as far as the pool.
_PAST_PROXY = "_playhead_past_proxy"

_unopened: weakref.WeakSet[Any] = weakref.WeakSet()


def install(patches: Patches, pools: ModuleType) -> None:
    @patches.around(pools.HTTPSConnectionPool, "_prepare_proxy")
    def prepare_proxy(original: Any, pool: Any, conn: Any) -> Any:
        """Set the tunnel up, but leave it to the exchange to open it."""
        if not is_wanted() or "connect" in vars(conn):
            return original(pool, conn)
        conn.connect = lambda: _unopened.add(conn)
        try:
            return original(pool, conn)
        finally:
            del conn.connect


@contextmanager
def attempt(pool: Any, conn: Any) -> Iterator[None]:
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
    past = vars(error).pop(_PAST_PROXY, False)
    if getattr(conn, "proxy", None):
        conn._has_connected_to_proxy = past


def _open_tunnel(pool: Any, conn: Any) -> None:
    try:
        conn.connect()
    except OSError as error:
        pool._raise_timeout(err=error, url=pool.proxy.url, timeout_value=conn.timeout)
        raise
