"""Records a tool's effects on its workflow's `Context`, as a `state` node after the tool's own.

Later prompts and the program's result depend on them, so a replay repeats them for a stubbed tool.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from playhead.boundary.scope import active_node
from playhead.boundary.seam import across
from playhead.boundary.signatures import signature_of
from playhead.envelope.values import canonical, encode
from playhead.integrations import Call, Patches
from playhead.integrations.base.subclasses import subclasses
from playhead.integrations.llama_index import values
from playhead.integrations.llama_index.values import class_names, comparable

Path = tuple[Any, ...]
Perform = Callable[[], Awaitable[Any]]

# An agent's history is skipped: it is long, and does not change while tools run.
_HISTORY = frozenset({"scratchpad", "current_tool_calls", "current_reasoning"})
_MAX_DEPTH = 8
# The other state keys that an agent uses internally.
_INTERNAL_KEYS = frozenset(
    {"agents", "can_handoff_to", "current_agent_name", "handoff_output_prompt", "next_agent"}
    | {"early_stopping_method", "max_iterations", "num_iterations", "num_tool_calls"}
    | {"formatted_input_with_state", "memory", "user_msg_str"}
)
_SCALARS = (str, int, float, bool, UUID)


@dataclass
class _EffectLog:
    """What one running tool has done to its `Context`."""

    ctx: Any
    store: Any = None
    performed: bool = False
    edited: bool = False
    calls: list[dict[str, Any]] = field(default_factory=list)
    answers: list[Any] = field(default_factory=list)


_journal: ContextVar[_EffectLog | None] = ContextVar("playhead.llama_index.journal", default=None)

settings_of_run: ContextVar[list[dict[str, Any]] | None] = ContextVar(
    "playhead.llama_index.settings", default=None
)
"""The current workflow's cache for `settings()`: empty at first, then a list of the one result."""


def install(patches: Patches, module: Any) -> None:
    cls = module.Context

    def noted(method: Any, ctx: Any, args: Any, kwargs: Any) -> _EffectLog | None:
        journal = _journal.get()
        if journal is None or journal.ctx is not ctx:
            return None
        try:
            given = signature_of(method).bind(ctx, *args, **kwargs).arguments
        except TypeError:
            return None  # The library will raise its own error for these arguments.
        del given["self"]
        if "event_type" in given:
            given["event_type"] = values.full_name(given["event_type"])
        journal.calls.append({method.__name__: given})
        return journal

    def send(original: Any, ctx: Any, /, *args: Any, **kwargs: Any) -> Any:
        noted(original, ctx, args, kwargs)
        return original(ctx, *args, **kwargs)

    patches.around(cls, "write_event_to_stream")(send)
    patches.around(cls, "send_event")(send)

    @patches.around(cls, "wait_for_event")
    async def wait(original: Any, ctx: Any, /, *args: Any, **kwargs: Any) -> Any:
        journal = noted(original, ctx, args, kwargs)
        answer = await original(ctx, *args, **kwargs)
        if journal is not None:
            journal.answers.append(answer)
        return answer


def install_for_store(patches: Patches, module: Any) -> None:
    @patches.around(module.StateStoreFacade, "edit_state")
    def edit(original: Any, store: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (journal := _journal.get()) is not None and journal.store is store:
            journal.edited = True
        return original(store, *args, **kwargs)


def control_flow() -> tuple[type[BaseException], ...]:
    results = sys.modules.get("workflows.runtime.types.results")
    return (results.WaitingForEvent,) if results else ()


def belongs_to_step(ctx: Any) -> bool:
    is_internal = "InternalContext" in class_names(getattr(ctx, "_face", None))
    return is_internal and active_node() is not None


async def settings(patches: Patches, ctx: Any) -> dict[str, Any]:
    """Return the user's scalar values in the workflow's state, as of its first tool call."""
    # Later values would depend on the progress of parallel tools, which stubs do not reproduce.
    if (known := settings_of_run.get()) is None:
        return {}
    if not known:
        try:
            leaves = await _leaves(ctx)
        except Exception as error:
            patches.incompatible(error)
            return {}
        found = {
            ".".join(map(str, path)): value
            for path, value in leaves.items()
            if path[0] not in _INTERNAL_KEYS and isinstance(value, _SCALARS)
        }
        known.append(found)
    return known[0]


async def with_effects(
    patches: Patches, ctx: Any, tool: Call, perform: Perform, cross: Callable[[Perform], Any]
) -> Any:
    """Run or stub a tool with `cross(perform)`, then record or repeat its changes to `ctx`."""
    journal, before = _EffectLog(ctx), dict[Path, bytes]()

    async def look() -> tuple[dict[Path, Any], dict[Path, bytes]]:
        try:
            journal.store = ctx.store
            return (leaves := await _leaves(ctx)), _fingerprints(leaves)
        except Exception as error:
            patches.incompatible(error)
            return {}, {}

    async def watched() -> Any:
        journal.performed = True
        before.update((await look())[1])
        _journal.set(journal)
        try:
            return await perform()
        finally:
            _journal.set(None)

    async def effects() -> dict[str, Any]:
        leaves, after = await look()
        return {
            "set": [[[*path], leaves[path]] for path in after if after[path] != before.get(path)],
            "delete": [[*path] for path in before if path not in after],
            "edited": journal.edited,
            "calls": journal.calls,
        }

    async def settle() -> None:
        done = await across(Call("state", f"{tool.name} context", {}), effects)
        if not journal.performed:
            await _change_state(ctx, done)
            journal.answers = await _call_again(ctx, done["calls"])
        if journal.answers:
            # The recorded result holds only for these answers, so compare them too.
            answers = {"events": comparable(journal.answers)}
            await across(Call("step", f"{tool.name} answers", answers), lambda: asyncio.sleep(0))

    try:
        result = await cross(watched)
    except Exception:
        await settle()
        raise
    await settle()
    return result


async def _leaves(ctx: Any) -> dict[Path, Any]:
    """Flatten the workflow's state to `{key path: value}`. A dict's own path maps to `{}`."""
    members = _members(await ctx.store.get_state())
    return dict(_walk({k: v for k, v in members.items() if k not in _HISTORY}, ()))


def _members(state: Any) -> dict[str, Any]:
    return {**vars(state), **(state._data if "DictLikeModel" in class_names(state) else {})}


def _walk(members: dict[Any, Any], above: Path) -> Iterator[tuple[Path, Any]]:
    for key, value in list(members.items()):
        path = (*above, key)
        if type(value) is dict and len(path) < _MAX_DEPTH:
            yield path, {}
            yield from _walk(value, path)
        elif not values.is_infrastructure(value):
            yield path, value


def _fingerprints(leaves: dict[Path, Any]) -> dict[Path, bytes]:
    # Tools often change a value in place, which neither identity nor a shallow copy would reveal.
    return {path: canonical(encode(comparable(value))) for path, value in leaves.items()}


async def _change_state(ctx: Any, done: dict[str, Any]) -> None:
    # Avoid `edit_state`: it copies the state, so the agent stops sharing the program's memory.
    if done["edited"] or any(len(path) == 1 for path in done["delete"]):
        async with ctx.store.edit_state() as state:
            _change(state, done["set"], done["delete"])
        return
    state = await ctx.store.get_state()
    _change(state, done["set"], done["delete"])
    for name in dict.fromkeys(path[0] for path, _ in done["set"]):
        await ctx.store.set(name, _members(state)[name])


def _change(state: Any, assigned: list[Any], deleted: list[Any]) -> None:
    def holder(path: list[Any]) -> Any:
        free_form = "DictLikeModel" in class_names(state) and path[0] not in vars(state)
        found = state._data if free_form else vars(state)
        for key in path[:-1]:
            found = found.get(key) if type(found) is dict else None
        return found if type(found) is dict else {}

    for path in deleted:
        holder(path).pop(path[-1], None)
    for path, value in assigned:
        holder(path)[path[-1]] = value


async def _call_again(ctx: Any, calls: list[dict[str, Any]]) -> list[Any]:
    answers = []
    for call in calls:
        for method in ("write_event_to_stream", "send_event"):
            if method in call:
                getattr(ctx, method)(**call[method])
        if given := call.get("wait_for_event"):
            kind = _event_class(given["event_type"])
            try:
                answers.append(await ctx.wait_for_event(**given | {"event_type": kind}))
            except TimeoutError:
                pass  # The tool's own node records how it handled the timeout.
    return answers


def _event_class(name: str) -> type:
    """Return the last loaded event class of this name. Never import what a recording names."""
    event = sys.modules["workflows.events"].Event
    return {values.full_name(cls): cls for cls in (event, *subclasses(event))}[name]
