"""Checks a replay's connections and DNS lookups by an audit hook, which sees every Python socket.

An audit hook slows every `open`, so only a replay has one. The hooks that a recording has too
are in `boundary/system/sockets.py` and `integrations/drivers/`.
"""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import ProcessState, current
from playhead.boundary.system.connections import GuardState, check_address, check_name, check_peer

_ADDRESSED = frozenset({"socket.connect", "socket.sendto", "socket.sendmsg"})
_LOOK_UPS = frozenset({"socket.getaddrinfo", "socket.gethostbyname"})
_WATCHED = _ADDRESSED | _LOOK_UPS


def install(patches: Patches, _: ModuleType) -> None:
    # The hook outlives this module, whose names are None at the very end of the process.
    watched, context, process = _WATCHED, current, ProcessState

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event in watched and patches.active:
            if not _WATCHED:
                # No scope can be asked any more, so a replay allows nothing.
                if (scope := context.get() or process.scope) and scope.offline:
                    raise ConnectionRefusedError("replay has no network while Python shuts down")
            elif event in _LOOK_UPS:
                check_name(*args[:2])
            elif args[1] is None:
                check_peer(args[0])
            else:
                check_address(args[1])

    sys.addaudithook(audit)
    GuardState.installed = True


def install_for_interpreters(patches: Patches, module: ModuleType) -> None:
    """Guard `InterpreterPoolExecutor` as if it were a host, since no hook works inside it."""

    @patches.around(module.InterpreterPoolExecutor, "submit")
    def submit(original: Any, self: Any, /, *args: Any, **kwargs: Any) -> Any:
        check_address(("subinterpreter", None))
        return original(self, *args, **kwargs)
