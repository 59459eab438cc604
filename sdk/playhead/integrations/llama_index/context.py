"""What a tool does to its workflow's `Context`: a `state` node that follows the tool's own.

Later prompts and the program's result depend on it, so where the tool did not run it is done again.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from playhead.boundary.patches import Patches
from playhead.boundary.scope import Call, active_node
from playhead.boundary.seam import across
from playhead.boundary.signatures import signature_of
from playhead.envelope.values import canonical, encode
from playhead.integrations.base.subclasses import subclasses
from playhead.integrations.llama_index.forms import full_name, is_machinery, lineage, shown

Path = tuple[Any, ...]
Perform = Callable[[], Awaitable[Any]]

# An agent's own history. It is long, and does not change while tools are at work.
_HISTORY = frozenset({"scratchpad", "current_tool_calls", "current_reasoning"})
_DEEPEST = 8
# The rest of what an agent keeps for itself.
_AGENTS_OWN = frozenset(
    {
        "agents",
        "can_handoff_to",
        "current_agent_name",
        "early_stopping_method",
        "formatted_input_with_state",
        "handoff_output_prompt",
        "max_iterations",
        "memory",
        "next_agent",
        "num_iterations",
        "num_tool_calls",
        "user_msg_str",
    }
)
_SCALARS = (str, int, float, bool, UUID)


@dataclass
class _Journal:
    ctx: Any
    store: Any = None
    performed: bool = False
    edited: bool = False
    calls: list[dict[str, Any]] = field(default_factory=list)
    answers: list[Any] = field(default_factory=list)


_journal: ContextVar[_Journal | None] = ContextVar("playhead.llama_index.journal", default=None)

settings_of_run: ContextVar[list[dict[str, Any]] | None] = ContextVar(
    "playhead.llama_index.settings", default=None
)
"""Set as each workflow begins. It holds what `settings` found, once a tool has asked."""


def install(patches: Patches, module: Any) -> None:
    cls = module.Context

    def noted(method: Any, ctx: Any, args: Any, kwargs: Any) -> _Journal | None:
        journal = _journal.get()
        if journal is None or journal.ctx is not ctx:
            return None
        try:
            given = signature_of(method).bind(ctx, *args, **kwargs).arguments
        except TypeError:
            return None  # The library is about to refuse the same call.
        del given["self"]
        if "event_type" in given:
            given["event_type"] = full_name(given["event_type"])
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


def waiting() -> tuple[type[BaseException], ...]:
    results = sys.modules.get("workflows.runtime.types.results")
    return (results.WaitingForEvent,) if results else ()


def is_of_a_step(ctx: Any) -> bool:
    is_internal = "InternalContext" in lineage(getattr(ctx, "_face", None))
    return is_internal and active_node() is not None


async def settings(patches: Patches, ctx: Any) -> dict[str, Any]:
    """The simple values in the state, as the first tool of this workflow's run found them.

    Later ones would depend on how far each parallel tool has got, which a stub does not repeat.
    """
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
            if path[0] not in _AGENTS_OWN and isinstance(value, _SCALARS)
        }
        known.append(found)
    return known[0]


async def with_effects(
    patches: Patches,
    ctx: Any,
    tool: Call,
    perform: Perform,
    cross: Callable[[Perform], Awaitable[Any]],
) -> Any:
    """`cross` takes the tool across the boundary."""
    journal, before = _Journal(ctx), dict[Path, bytes]()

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
            # The tool's result stands for these answers, and for no others.
            answers = {"events": shown(journal.answers)}
            await across(Call("step", f"{tool.name} answers", answers), lambda: asyncio.sleep(0))

    try:
        result = await cross(watched)
    except Exception:
        await settle()
        raise
    await settle()
    return result


async def _leaves(ctx: Any) -> dict[Path, Any]:
    """The state, by path. A dict is an empty one, followed by its members."""
    members = _members(await ctx.store.get_state())
    return dict(_walk({k: v for k, v in members.items() if k not in _HISTORY}, ()))


def _members(state: Any) -> dict[str, Any]:
    return {**vars(state), **(state._data if "DictLikeModel" in lineage(state) else {})}


def _walk(members: dict[Any, Any], above: Path) -> Iterator[tuple[Path, Any]]:
    for key, value in list(members.items()):
        path = (*above, key)
        if type(value) is dict and len(path) < _DEEPEST:
            yield path, {}
            yield from _walk(value, path)
        elif not is_machinery(value):
            yield path, value


def _fingerprints(leaves: dict[Path, Any]) -> dict[Path, bytes]:
    # Tools often change a value in place, so neither its identity nor a shallow copy would tell.
    return {path: canonical(encode(shown(value))) for path, value in leaves.items()}


async def _change_state(ctx: Any, done: dict[str, Any]) -> None:
    # An edit copies the whole state, and so parts the agent from a memory that the program holds.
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
        free_form = "DictLikeModel" in lineage(state) and path[0] not in vars(state)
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
                pass  # The tool's own node has what it made of that.
    return answers


def _event_class(name: str) -> type:
    """Among those that are loaded: a recording imports nothing. The newest of a name wins."""
    event = sys.modules["workflows.events"].Event
    return {full_name(cls): cls for cls in (event, *subclasses(event))}[name]
