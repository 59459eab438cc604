"""Decides whether a clock or random read is recorded, and under which node and function."""

from __future__ import annotations

import enum
import sys
from functools import lru_cache
from types import CodeType, FrameType

from playhead.boundary import callers
from playhead.boundary.lanes import current_lane
from playhead.boundary.patches import Patches
from playhead.boundary.scope import CallScope, active_node

Reader = tuple[CallScope, str]
"""The node that stores a value, and the name of the function that reads it."""


class _Role(enum.Enum):
    RELAY = enum.auto()
    """A library that reads for its caller, as `random` does. The read counts as the caller's."""
    FACTORY = enum.auto()
    """A library that fills in an object's defaults. The read counts as the object's creator's."""
    DELEGATE = enum.auto()
    """A library whose own reads steer the program, as retry jitter does. They get its name."""
    FRAMEWORK = enum.auto()
    """A library whose reads go into queries and responses. They count as the application's do."""


# Where frameworks make the program's own pydantic models, whose default factories read entropy.
_VALIDATORS = (
    "agents.tool",
    "agents.util._json",
    "fastapi._compat",
    "langchain.agents.structured_output",
    "langchain_core.output_parsers.openai_tools",
    "langchain_core.output_parsers.pydantic",
    "llama_index.core.output_parsers.pydantic",
    "pydantic_ai._function_schema",
    "pydantic_ai._output",
    "pydantic_ai.tool_manager",
)

# A module has the role of the nearest package above it that is listed.
_ROLES: dict[str, _Role | None] = {
    **dict.fromkeys(("random", "statistics"), _Role.RELAY),
    **dict.fromkeys(("arrow", "pendulum", "django.utils.timezone"), _Role.RELAY),
    **dict.fromkeys(("click.termui", "rich.prompt", "typer._click.termui"), _Role.RELAY),
    **dict.fromkeys(("pydantic", "dataclasses", "attr", "attrs"), _Role.FACTORY),
    **dict.fromkeys(("tenacity", "backoff", "stamina"), _Role.DELEGATE),
    # The tokens and deadlines of locks, and the ids and times of jobs.
    **dict.fromkeys(("redis.lock", "redis.asyncio.lock"), _Role.DELEGATE),
    **dict.fromkeys(("rq", "celery.canvas", "celery.app.task"), _Role.DELEGATE),
    "celery.utils.time": _Role.DELEGATE,  # The jitter of a retry.
    "kombu.utils.uuid": _Role.RELAY,
    "smolagents.local_python_executor": _Role.DELEGATE,  # It runs the code that a model wrote.
    **dict.fromkeys(("jwt.api_jwt", "jose.jwt", "itsdangerous.timed"), _Role.DELEGATE),  # Expiry.
    **dict.fromkeys(_VALIDATORS, _Role.DELEGATE),
    **dict.fromkeys(("sqlalchemy.sql.schema", "sqlalchemy.orm", "sqlmodel"), _Role.DELEGATE),
    "django": _Role.FRAMEWORK,
    # What these read depends on the age of a connection, a cache or the process.
    **dict.fromkeys(("django.db.backends", "django.core.cache.backends.locmem"), None),
    **dict.fromkeys(("django.core.servers", "django.utils.autoreload"), None),
}
_SINCE_FORMAT_2 = ("redis", "rq", "celery")

_APPLICATION = callers.CodeOrigin.APPLICATION

_switched_on: set[str] = set()


def switch_on(patches: Patches, switch: str) -> None:
    """Make the hooks of the group `switch`, such as "clock", record until `patches` is undone."""
    _switched_on.add(switch)
    patches.on_undo(lambda: _switched_on.discard(switch))


def reader(switch: str, depth: int = 1) -> Reader | None:
    """Return the node and function to record a read under, or None if it is not recorded.

    `switch` is the name given to `switch_on`. The reading code is `depth` frames above the hook.
    """
    try:
        file = (frame := sys._getframe(depth + 1)).f_code.co_filename
        if file in callers.unrecorded_readers:
            return None
        if callers.origin_of(frame) is not _APPLICATION and _has_no_role(frame):
            callers.unrecorded_readers.add(file)
            return None
        node = active_node()
        if node is None or switch not in _switched_on:
            return None
        function = _function(frame, switch)
    except Exception:
        return None  # No Python code is calling, or the interpreter is shutting down.
    if function is None or (node.format == 1 and function in _SINCE_FORMAT_2):
        return None
    return node, function


def _has_no_role(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    is_special = module.startswith(("rich.", "litellm.")) or frame.f_code.co_filename[:1] == "<"
    return not is_special and _role(module) is None


def _function(frame: FrameType | None, switch: str) -> str | None:
    suffix = ""
    while frame is not None:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        role: _Role | None
        if code.co_name == "__init__" and code.co_filename.startswith("<"):
            role = _Role.FACTORY  # Generated, by dataclasses or attrs.
        elif callers.origin(module, code.co_filename) is callers.CodeOrigin.APPLICATION:
            return callers.function_name(frame) + suffix
        elif switch == "input" and module == "rich.console":
            role = _Role.RELAY  # Not for its clock, which it reads only on a terminal.
        elif switch == "clock" and module.startswith("litellm.") and _sets_created_time(code):
            return litellm_function()
        elif (role := _role(module)) is None:
            return None
        if role is _Role.FRAMEWORK:
            return f"{module}:{code.co_qualname}"
        if role is _Role.DELEGATE:
            return module.partition(".")[0]
        if role is _Role.FACTORY:
            # A separate key, since a library's factory may be hooked in only some processes.
            suffix = " (defaults)"
        frame = frame.f_back
    return None


def litellm_function() -> str:
    """Return the function name to record litellm's reads under. Each lane gets its own."""
    return f"litellm{current_lane().path}"


@lru_cache(maxsize=1024)
def _sets_created_time(code: CodeType) -> bool:
    """Return whether this litellm function sets the `created` time of a response."""
    return "created" in (*code.co_names, *code.co_varnames, *code.co_consts)


@lru_cache(maxsize=1024)
def _role(module: str) -> _Role | None:
    while module and module not in _ROLES:
        module = module.rpartition(".")[0]
    return _ROLES.get(module)
