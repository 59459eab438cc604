"""Records the program's direct calls to a session as `state` nodes."""

from __future__ import annotations

import inspect
from collections import OrderedDict
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import wrapt

from playhead.boundary.scope import NULL_SCOPE, active_node, active_scope
from playhead.boundary.seam import across, cross
from playhead.integrations import Call, Patches
from playhead.integrations.base.compatibility import try_describe
from playhead.integrations.base.stores import arguments_by_name, store_call
from playhead.integrations.base.subclasses import for_each_subclass

_WRITES = ("add_items", "clear_session", "run_compaction", "store_run_usage")
_CLOSING = ("close", "aclose")
_CONVERSATION = "_session_id"
_MAX_RUNS = 4096


class SessionMethods:
    """Hooks the public methods of each session class.

    A session need not inherit from anything, so some classes are discovered only when the runner
    gets one. Which calls are nodes must not depend on earlier runs. So until the runner has used a
    class in the current run, only the async methods of the SDK's own subclasses are nodes.
    """

    def __init__(self, patches: Patches, agents: ModuleType) -> None:
        self._patches, self._agents = patches, agents
        self._bases = agents.memory.SessionABC, agents.memory.Session
        self._used: OrderedDict[tuple[str, type], None] = OrderedDict()
        for base in self._bases:
            for_each_subclass(patches, base, self._hook)

    def used_by_runner(self, session: Any) -> None:
        if (node := active_node()) is None:
            return
        if (key := (node.run_id, type(session))) not in self._used:
            self._hook(type(session))
            self._used[key] = None
            if len(self._used) > _MAX_RUNS:
                self._used.popitem(last=False)

    def is_in_memory(self, session: Any) -> bool:
        """Return whether the session is in memory only, so that a replay can safely write to it."""
        return type(session) is self._agents.SQLiteSession and bool(session._is_memory_db)

    def _hook(self, cls: type) -> None:
        if getattr(cls, "_is_protocol", False):
            return
        for name in dir(cls):
            method = inspect.getattr_static(cls, name, None)
            if name.startswith("_") or name in _CLOSING or not inspect.isfunction(method):
                continue
            if not (isinstance(method, _Hooked) or method.__module__.startswith("pydantic.")):
                call = self._call_async if inspect.iscoroutinefunction(method) else self._call
                # A proxy, because the SDK compares `get_items` with the function that it defined.
                self._patches.replace(cls, name, _Hooked(method, partial(call, name)))

    def _call(self, name: str, method: Any, session: Any, args: Any, kwargs: Any) -> Any:
        call = try_describe(self._patches, self._describe, name, method, session, args, kwargs)
        perform = partial(method, *args, **kwargs)
        return perform() if call is None else cross(call, perform)

    async def _call_async(
        self, name: str, method: Any, session: Any, args: Any, kwargs: Any
    ) -> Any:
        call = try_describe(self._patches, self._describe, name, method, session, args, kwargs)
        perform = partial(method, *args, **kwargs)
        return await (perform() if call is None else across(call, perform))

    def _describe(
        self, name: str, method: Any, session: Any, args: Any, kwargs: Any
    ) -> Call | None:
        if not self._is_a_node(name, method, session):
            return None
        given = arguments_by_name(method, args, kwargs)
        given.pop("wrapper", None)
        if name == "store_run_usage":
            given = {"usage": given["result"].context_wrapper.usage}
        call = on_session(session, Call("state", f"session.{name}", given))
        return store_call(call, reads=name not in _WRITES)

    def _is_a_node(self, name: str, method: Any, session: Any) -> bool:
        node = active_node()
        if self.is_in_memory(session):
            # A stubbed tool may have written to it.
            return name == "get_items" and node is not None and node.format > 1
        inherits = any(base in type(session).__mro__ for base in self._bases)
        if node is None or (inherits and inspect.iscoroutinefunction(method)):
            return True
        return (node.run_id, type(session)) in self._used


class _Hooked(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    pass


def on_session(session: Any, call: Call) -> Call:
    """Return `call` with the session's id in its `context`, so that a replay compares the id."""
    fields = getattr(session, "__dict__", {})
    call = replace(call, context={"session_id": fields.get("session_id")})
    is_hosted = type(session).__name__ == "OpenAIConversationsSession"
    if not is_hosted or (active_scope() or NULL_SCOPE).format == 1:
        return call

    # A hosted conversation gets its id at its first call, and the program may then read it.
    def store(result: Any) -> dict[str, Any]:
        kept = call.store(result) if call.store else result
        return {"result": kept, "conversation": fields[_CONVERSATION]}

    def rebuild(kept: dict[str, Any]) -> Any:
        fields[_CONVERSATION] = kept["conversation"]
        return call.rebuild(kept["result"]) if call.rebuild else kept["result"]

    return replace(call, store=store, rebuild=rebuild)
