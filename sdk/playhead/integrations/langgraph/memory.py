"""Records uses of LangGraph's store and result cache as `state` nodes, as both outlive a run."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from playhead.boundary.scope import NULL_SCOPE, MutedScope, active_node, active_scope, inside
from playhead.integrations import Call, Patches
from playhead.integrations.base.stores import note_real_read
from playhead.integrations.base.subclasses import for_each_subclass
from playhead.integrations.langchain import methods
from playhead.integrations.langchain.methods import CallPlan, Invocation

_STORE = methods.with_async("get", "search", "put", "delete", "list_namespaces", "batch")


def install_for_stores(patches: Patches, module: ModuleType) -> None:
    def describe(invocation: Invocation) -> CallPlan | None:
        method = invocation.method.removeprefix("a")
        call = Call("state", "store", {"method": method, **invocation.arguments()})
        if active_node() is not None:
            return CallPlan(call)
        if method not in ("put", "delete", "batch"):  # `put` and `delete` call `batch`.
            note_real_read(call)
        return None

    def visit(cls: type) -> None:
        # A batching store calls `abatch` from a task of its own, for calls that are nodes already.
        is_batching = any(each.__name__ == "AsyncBatchedBaseStore" for each in cls.__mro__)
        names = [name for name in _STORE if not (is_batching and name == "abatch")]
        methods.hook(patches, cls, names, describe)

    for_each_subclass(patches, module.BaseStore, visit)


def install_for_batches(patches: Patches, module: ModuleType) -> None:
    """Mute a batching store's task. It outlives runs, and sends the queries of many at once."""

    @patches.around(module.AsyncBatchedBaseStore, "_ensure_task")
    def _ensure_task(original: Any, self: Any) -> None:
        with inside(MutedScope(active_scope() or NULL_SCOPE)):
            original(self)


def install_for_caches(patches: Patches, module: ModuleType) -> None:
    def describe(invocation: Invocation) -> CallPlan | None:
        if active_node() is None:
            return None
        method = invocation.method.removeprefix("a")
        # A key ends in the hash of a pickle, which need not be the same twice.
        keys = list(next(iter(invocation.arguments().values()), None) or ())
        if method != "get":
            return CallPlan(Call("state", "cache", {"method": method}))

        def by_place(found: dict[Any, Any]) -> dict[int, Any]:
            return {place: list(found[key]) for place, key in enumerate(keys) if key in found}

        def by_key(stored: dict[int, Any]) -> dict[Any, Any]:
            return {keys[place]: writes for place, writes in stored.items()}

        given = {"method": method, "steps": [namespace[-1] for namespace, _ in keys]}
        return CallPlan(Call("state", "cache", given, store=by_place, rebuild=by_key))

    def visit(cls: type) -> None:
        methods.hook(patches, cls, methods.with_async("get", "clear"), describe)
        for name in methods.with_async("set"):
            methods.wrap(patches, cls, name, _set, _aset)

    for_each_subclass(patches, module.BaseCache, visit)


def _set(invocation: Invocation) -> Any:
    """Write to LangGraph's cache, except in a replay. This is background work, so not a node."""
    return None if (active_scope() or NULL_SCOPE).offline else invocation.perform()


async def _aset(invocation: Invocation) -> Any:
    return None if (active_scope() or NULL_SCOPE).offline else await invocation.perform()
