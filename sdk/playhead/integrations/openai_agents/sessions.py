"""Records the runner's reads and writes of a session as `state` nodes.

A replay then gets the history as it was, and adds nothing to a store that others use.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

from playhead.boundary.seam import is_listening
from playhead.integrations import Call, Patches, intercept
from playhead.integrations.base.compatibility import require_parameters, require_use
from playhead.integrations.openai_agents.function_tools import effects_on
from playhead.integrations.openai_agents.session_methods import SessionMethods, on_session


def install(patches: Patches, agents: ModuleType) -> None:
    persistence = agents.run_internal.session_persistence
    require_use(persistence.prepare_input_with_session, "_session_get_items")

    methods = SessionMethods(patches, agents)

    def read(session: Any, limit: Any, history_window: Any) -> Call:
        methods.used_by_runner(session)

        def store(items: Any) -> dict[str, Any]:
            # The session reports here that it cut the history short, which changes the prompt.
            return {"items": items, "cut_to": history_window and history_window.limit}

        def rebuild(kept: dict[str, Any]) -> Any:
            if history_window is not None:
                history_window.limit = kept["cut_to"]
            return kept["items"]

        given = {"limit": limit if isinstance(limit, int) else None}
        call = Call("state", "session.get_items", given, store=store, rebuild=rebuild)
        return on_session(session, call)

    for module in (persistence, agents.run, agents.run_internal.run_loop):
        intercept(patches, module, "_session_get_items")(read)

    @intercept(patches, persistence, "_session_add_items")
    def add(session: Any, items: Any) -> Call | None:
        methods.used_by_runner(session)
        if methods.is_in_memory(session):
            return None
        return on_session(session, Call("state", "session.add_items", {"items": items}))

    @intercept(patches, persistence, "_session_pop_item")
    def pop(session: Any) -> Call | None:
        if methods.is_in_memory(session):
            return None
        return Call("state", "session.pop_item", {})

    require_parameters(persistence._call_session_method, "method", "wrapper")

    @patches.around(persistence, "_call_session_method")
    def compact(original: Any, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        name = getattr(method, "__name__", None)
        if name not in ("run_compaction", "_defer_compaction") or not is_listening():
            return original(method, *args, **kwargs)
        # Compaction calls a model, which adds to the run's token usage.
        call = Call("state", f"session.{name.lstrip('_')}", {})
        effects = effects_on(kwargs.get("wrapper"))
        return effects.across(call, lambda: original(method, *args, **kwargs))
