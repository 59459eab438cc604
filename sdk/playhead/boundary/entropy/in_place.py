"""Hooks a Python function by replacing its code object, which affects every reference to it."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

from playhead.boundary.entropy.builtin_hooks import shutdown_safe
from playhead.boundary.patches import Patches

CALLER_DEPTH = 2
"""The `depth` for an in-place hook to pass to `reader`: `_relay` adds one stack frame."""


def _relay(*args: Any, _playhead_hook: Any, **kwargs: Any) -> Any:
    return _playhead_hook(*args, **kwargs)


def hook(
    patches: Patches, function: Any, make: Callable[[Callable[..., Any]], Callable[..., Any]]
) -> None:
    """Make `function` run `make(original)`, where `original` is a copy of it as it was."""
    code, defaults = function.__code__, function.__defaults__
    keyword_defaults = function.__kwdefaults__
    original = FunctionType(code, function.__globals__, function.__name__, defaults)
    original.__kwdefaults__ = keyword_defaults

    def restore() -> None:
        function.__defaults__ = defaults
        function.__code__ = code
        function.__kwdefaults__ = keyword_defaults
        del function.__wrapped__

    instead = shutdown_safe(make(original))
    function.__wrapped__ = original  # For `inspect.signature`.
    function.__kwdefaults__ = {**(keyword_defaults or {}), "_playhead_hook": instead}
    function.__code__ = _relay.__code__.replace(co_name=code.co_name, co_qualname=code.co_qualname)
    function.__defaults__ = None  # SQLAlchemy subtracts them from the parameters, to count those.
    patches.on_undo(restore)
