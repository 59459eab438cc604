"""Hooks `input()` and `getpass()`. A replay shows the prompt, and never reads standard input.

A password or key that is typed is stored as a marker, and redacted wherever it turns up later.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

from playhead.boundary.entropy import fakes, references
from playhead.boundary.entropy.builtin_hooks import StandIn, shutdown_safe
from playhead.boundary.entropy.readers import Reader, reader, switch_on
from playhead.boundary.patches import Patches
from playhead.boundary.scope import MutedScope, inside
from playhead_exporter.redact.markers import CREDENTIAL
from playhead_exporter.redact.secrets.typed import is_secret_answer, remember_typed

_END = {"raised": "EOFError"}
_INTERRUPTED = {"raised": "KeyboardInterrupt"}
# These modules print the prompt themselves, and hold it in a local variable of this name.
_PROMPT_NAMES = {"click.termui": "text", "typer._click.termui": "text", "rich.console": "prompt"}


def install(patches: Patches, builtins: ModuleType) -> None:
    switch_on(patches, "input")
    references.substitute(patches, builtins, [_input_wrapper(builtins)])


def install_for_getpass(patches: Patches, getpass: ModuleType) -> None:
    switch_on(patches, "input")
    references.substitute(patches, getpass, [_getpass_wrapper(getpass.getpass)])


@functools.cache
def _input_wrapper(builtins: ModuleType) -> StandIn:
    original = fakes.real_functions(builtins, ["input"])["input"]

    def hook(*args: Any) -> str:
        ask = functools.partial(original, *args)
        is_secret = functools.partial(_is_secret, args, sys._getframe().f_back)
        if len(args) > 1 or (found := reader("input")) is None:
            return _ask(ask, is_secret)[0]
        if found[0].offline:
            print(*args, end="", flush=True)
            return _replay(found)
        # On a terminal the prompt does not pass through `sys.stdout`.
        found[0].printed("".join(map(str, args)).encode("utf-8", "replace"), "flushed")
        with inside(MutedScope(found[0])):
            return _record(found, ask, is_secret)

    return StandIn(original, shutdown_safe(hook))


@functools.cache
def _getpass_wrapper(original: Callable[..., str]) -> Any:
    @functools.wraps(original)
    def hook(*args: Any, **kwargs: Any) -> str:
        ask = functools.partial(original, *args, **kwargs)
        # Recordings of format 1 hold no `getpass` answers.
        if (found := reader("input")) is None or found[0].format == 1:
            return _ask(ask, lambda _: True)[0]
        if found[0].offline:
            print(args[0] if args else kwargs.get("prompt", "Password: "), file=sys.stderr)
            return _replay(found)
        with inside(MutedScope(found[0])):
            return _record(found, ask, lambda _: True)

    return shutdown_safe(hook)


def _is_secret(args: tuple[Any, ...], caller: FrameType | None, line: str) -> bool:
    prompt = args[0] if args else ""
    if caller and (variable := _PROMPT_NAMES.get(str(caller.f_globals.get("__name__")))):
        prompt = caller.f_locals.get(variable, prompt)
    return is_secret_answer(str(prompt), line)


def _ask(ask: Callable[[], str], is_secret: Callable[[str], bool]) -> tuple[str, str]:
    """Ask the user. Return the answer, and the form in which it may be stored."""
    line = ask()
    if isinstance(line, str) and line.strip() and is_secret(line):
        remember_typed(line)
        return line, CREDENTIAL
    return line, line


def _read(found: Reader, outcome: Any) -> Any:
    return found[0].read("input", found[1], lambda: outcome, clock=False)


def _record(found: Reader, ask: Callable[[], str], is_secret: Callable[[str], bool]) -> str:
    try:
        line, stored = _ask(ask, is_secret)
    except (EOFError, KeyboardInterrupt) as error:  # Either is how a user leaves a chat.
        _read(found, _END if isinstance(error, EOFError) else _INTERRUPTED)
        raise
    _read(found, stored)
    return line


def _replay(found: Reader) -> str:
    outcome = _read(found, _END)
    if isinstance(outcome, str):
        return outcome
    raise KeyboardInterrupt if outcome == _INTERRUPTED else EOFError("EOF when reading a line")
