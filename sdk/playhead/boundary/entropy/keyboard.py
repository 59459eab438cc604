"""`input()`. A replay shows the prompt, and never reads standard input."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from playhead.boundary.entropy import fakes, references
from playhead.boundary.entropy.lasting import lasting
from playhead.boundary.entropy.readers import Reader, reader, switch_on
from playhead.boundary.entropy.stand_ins import StandIn
from playhead.boundary.patching import Patches
from playhead.boundary.scope import Muted, inside

_END = {"raised": "EOFError"}
_INTERRUPTED = {"raised": "KeyboardInterrupt"}


def install(patches: Patches, builtins: ModuleType) -> None:
    switch_on(patches, "input")
    references.substitute(patches, builtins, [_stand_in(builtins)])


@functools.cache
def _stand_in(builtins: ModuleType) -> StandIn:
    original = fakes.real_functions(builtins, ["input"])["input"]

    def hook(*args: Any) -> str:
        if len(args) > 1 or (found := reader("input")) is None:
            line: str = original(*args)
            return line
        if found[0].offline:
            print(*args, end="", flush=True)
            return _served(found)
        # On a terminal the prompt does not pass through `sys.stdout`.
        found[0].printed("".join(map(str, args)).encode("utf-8", "replace"), "flushed")
        with inside(Muted(found[0])):
            return _recorded(found, functools.partial(original, *args))

    return StandIn(original, lasting(hook))


def _read(found: Reader, outcome: Any) -> Any:
    return found[0].read("input", found[1], lambda: outcome, clock=False)


def _recorded(found: Reader, ask: Callable[[], str]) -> str:
    try:
        line = ask()
    except (EOFError, KeyboardInterrupt) as error:  # Either is how a user leaves a chat.
        _read(found, _END if isinstance(error, EOFError) else _INTERRUPTED)
        raise
    _read(found, line)
    return line


def _served(found: Reader) -> str:
    outcome = _read(found, _END)
    if isinstance(outcome, str):
        return outcome
    raise KeyboardInterrupt if outcome == _INTERRUPTED else EOFError("EOF when reading a line")
