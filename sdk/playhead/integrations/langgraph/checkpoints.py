"""Hooks checkpointers, so that a replay neither depends on their contents nor changes them.

Reads are `state` nodes. Writes are not nodes: they happen in the background, in no fixed order, and
add nothing to what the steps record. In a replay they go to a `ShadowSaver` instead.
"""

from __future__ import annotations

import dataclasses
import inspect
import re
from collections.abc import AsyncIterator, Iterator
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import playhead_semconv as semconv
from playhead.boundary.scope import NULL_SCOPE, MutedScope, Scope, active_node, active_scope, inside
from playhead.integrations import UUID, Call, Patches
from playhead.integrations.base.compatibility import require_parameters
from playhead.integrations.base.subclasses import for_each_subclass
from playhead.integrations.langchain import methods
from playhead.integrations.langchain.ids import Uncounted
from playhead.integrations.langchain.methods import CallPlan, Invocation
from playhead.integrations.langgraph.shadow_saver import ShadowSaver

_RUN_KEY = "playhead_run"
"""The key added to a checkpoint's metadata for the id of the run that wrote it. Reads strip it."""

_READS = methods.with_async("get_tuple", "list", "get_transcript", "get_delta_channel_history")
_WRITES = methods.with_async(
    "put", "put_writes", "delete_thread", "delete_for_runs", "copy_thread", "prune"
)


def install_for_savers(patches: Patches, module: ModuleType) -> None:
    base = module.BaseCheckpointSaver
    require_parameters(base.put, "config", "checkpoint", "metadata")

    def visit(cls: type) -> None:
        for name in methods.overridden(cls, base, _READS):
            methods.wrap(patches, cls, name, _read, _aread)
        for name in methods.overridden(cls, base, _WRITES):
            methods.wrap(patches, cls, name, _write, _awrite)

    for_each_subclass(patches, base, visit)


def install_for_loops(patches: Patches, module: ModuleType) -> None:
    """Make parallel tasks' checkpoint writes, done in future callbacks, use the graph's scope."""
    scopes: WeakKeyDictionary[Any, Scope | None] = WeakKeyDictionary()

    @patches.around(module.SyncPregelLoop, "__init__")
    def __init__(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        scopes[self] = active_scope()

    @patches.around(module.SyncPregelLoop, "put_writes")
    def put_writes(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
        with inside(scopes.get(self) or active_scope()):
            return original(self, *args, **kwargs)


def install_for_graphs(patches: Patches, module: ModuleType) -> None:
    """Record `update_state` as a `step` node, since it runs the user's reducers and routers."""

    def describe(invocation: Invocation) -> CallPlan | None:
        if active_node() is None:
            return None
        given = invocation.arguments()
        given = {"thread": _thread(given.pop("config", None)), **given}
        return CallPlan(Call("step", "update_state", given, store=Uncounted))

    methods.hook(patches, module.Pregel, methods.with_async("bulk_update_state"), describe)


# Reading.


def _read(invocation: Invocation) -> Any:
    if methods.enclosing_plan(invocation):
        return invocation.perform()
    if (answer := _after_the_run(invocation)) is not None:
        return answer[0]
    plan, read = _plan(invocation), _without_run_id(invocation)
    return read.perform() if plan is None else plan.cross(read)


async def _aread(invocation: Invocation) -> Any:
    if methods.enclosing_plan(invocation):
        return await invocation.perform()
    if (answer := _after_the_run(invocation)) is not None:
        return answer[0]
    plan, read = _plan(invocation), _without_run_id(invocation)
    return await (read.perform() if plan is None else plan.across(read))


def _after_the_run(invocation: Invocation) -> tuple[Any] | None:
    """Serve a checkpoint read made after the replayed run: `(result,)`, or None if it cannot."""
    scope = active_scope() or NULL_SCOPE
    if not scope.offline or scope.node is not None:
        return None
    thread = _configurable(invocation).get("thread_id")
    return ShadowSaver.of(scope, invocation.owner).answer(thread, invocation)


def _plan(invocation: Invocation) -> CallPlan | None:
    scope = active_scope() or NULL_SCOPE
    if scope.node is None and not scope.offline:
        return None
    method, given = invocation.method.removeprefix("a"), invocation.arguments()
    asked = {name: given[name] for name in ("filter", "limit", "channels") if given.get(name)}
    if "channels" in asked:
        asked["channels"] = sorted(asked["channels"])
    configurable = _configurable(invocation)

    def rebuild(stored: Any) -> Any:
        if isinstance(stored, Uncounted):
            return stored.value
        if stored is None:
            ShadowSaver.of(scope, invocation.owner).note_read(configurable.get("thread_id"), None)
            return None
        saved = stored["saved"].value
        checkpoint = saved.checkpoint
        checkpoint["channel_values"] = {**checkpoint["channel_values"], **stored["values"]}
        for config in (saved.config, saved.parent_config):
            if config and "thread_id" in configurable:
                config["configurable"]["thread_id"] = configurable["thread_id"]
        ShadowSaver.of(scope, invocation.owner).note_read(configurable.get("thread_id"), saved)
        return saved

    graph = re.sub(rf":{UUID}|\|\d+", "", configurable.get("checkpoint_ns") or "")
    where = {"thread": _thread({"configurable": configurable}), "graph": graph}
    given = {"method": method, **where, **asked}
    return CallPlan(Call("state", "checkpoint", given, store=_stored, rebuild=rebuild))


def _stored(saved: Any) -> Any:
    if not hasattr(saved, "checkpoint"):
        return None if saved is None else Uncounted(saved)
    values = dict(saved.checkpoint["channel_values"])
    # `__start__` is the raw input, which has generated message ids. The agent's node compares it.
    start = {"__start__": values.pop("__start__")} if "__start__" in values else {}
    rest = saved._replace(checkpoint={**saved.checkpoint, "channel_values": start})
    return {"values": values, "saved": Uncounted(rest)}


def _configurable(invocation: Invocation) -> dict[str, Any]:
    config = invocation.args[0] if invocation.args else invocation.kwargs.get("config")
    return dict(config.get("configurable") or {}) if isinstance(config, dict) else {}


def _thread(config: Any) -> Any:
    """Return the config's `thread_id`. A UUID, usually new on each run, becomes `Uncounted`."""
    thread = ((config or {}).get("configurable") or {}).get("thread_id")
    return Uncounted(thread) if re.fullmatch(UUID, str(thread)) else thread


def _without_run_id(invocation: Invocation) -> Invocation:
    """Wrap a checkpoint read to strip `_RUN_KEY`, the id of the run that wrote the checkpoint.

    If a graph starts from another run's checkpoint, record that this run resumes that one.
    """
    function, node = invocation.function, active_node()
    # Only the read that a graph starts from means that this run resumes an earlier one.
    starts_a_graph = node is not None and methods.is_running(node, "agent")

    def clean(result: Any) -> Any:
        metadata = getattr(result, "metadata", None)
        if not isinstance(metadata, dict) or _RUN_KEY not in metadata:
            return result
        metadata = dict(metadata)
        earlier = metadata.pop(_RUN_KEY)
        if node is not None and starts_a_graph and earlier != node.run_id:
            node.set_run_attributes({semconv.RUN_RESUMES: str(earlier)})
        return result._replace(metadata=metadata)

    def each(items: Iterator[Any]) -> Iterator[Any]:
        try:
            for item in items:
                yield clean(item)
        finally:
            getattr(items, "close", lambda: None)()

    async def aeach(items: Any) -> AsyncIterator[Any]:
        try:
            async for item in items:
                yield clean(item)
        finally:
            if hasattr(items, "aclose"):
                await items.aclose()

    async def awaited(result: Any) -> Any:
        return clean(await result)

    def read(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if inspect.isawaitable(result):
            return awaited(result)
        if isinstance(result, AsyncIterator):
            return aeach(result)
        return each(result) if isinstance(result, Iterator) else clean(result)

    return dataclasses.replace(invocation, function=read)


# Writing.


def _write(invocation: Invocation) -> Any:
    if methods.enclosing_plan(invocation):  # A saver may fill its own cache as it reads.
        return invocation.perform()
    scope = active_scope() or NULL_SCOPE
    if scope.offline:
        return ShadowSaver.of(scope, invocation.owner).note_write(invocation)
    # Mute the saver's own requests: they would be nodes that no replay makes.
    with inside(MutedScope(scope)):
        return _with_run_id(invocation, scope).perform()


async def _awrite(invocation: Invocation) -> Any:
    if methods.enclosing_plan(invocation):
        return await invocation.perform()
    scope = active_scope() or NULL_SCOPE
    if scope.offline:
        return ShadowSaver.of(scope, invocation.owner).note_write(invocation)
    with inside(MutedScope(scope)):
        return await _with_run_id(invocation, scope).perform()


def _with_run_id(invocation: Invocation, scope: Scope) -> Invocation:
    node, args = scope.node, invocation.args
    if node is None or invocation.method not in ("put", "aput") or len(args) < 3:
        return invocation
    metadata = {**args[2], _RUN_KEY: node.run_id}
    return dataclasses.replace(invocation, args=(*args[:2], metadata, *args[3:]))
