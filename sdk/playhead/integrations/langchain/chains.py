"""Records a top-level chain as an `agent` node, so that it forms one run. Also hooks callbacks."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from playhead.boundary.propagation import identity_in
from playhead.boundary.scope import TagSource, active_node
from playhead.boundary.system.crash_reports import has_diverged
from playhead.integrations import Call, Patches
from playhead.integrations.langchain import methods
from playhead.integrations.langchain.ids import Uncounted
from playhead.integrations.langchain.methods import CallPlan, Invocation
from playhead.integrations.langchain.tools import control_flow


def install(patches: Patches, module: ModuleType) -> None:
    enclosing_config = module.ensure_config.__globals__["var_child_runnable_config"]

    def describe(invocation: Invocation) -> CallPlan | None:
        if enclosing_config.get() is not None:
            return None
        given = invocation.arguments()
        call = Call(
            "agent",
            invocation.owner.get_name(),
            {name: given[name] for name in ("input", "inputs") if name in given},
            store=Uncounted if invocation.method.endswith("stream") else None,
            control_flow=control_flow(),
            automatic_tags=identity_of(given.get("config")),
        )
        return CallPlan(call)

    names = methods.with_async("invoke", "stream", "batch")
    methods.hook(patches, module.RunnableSequence, names, describe)


def identity_of(config: Any, context: object = None) -> dict[str, Any]:
    """Return the user and session that a config names. A batch has a list of configs."""
    found = [
        identity_in(each.get("configurable"), each.get("metadata"), context)
        for each in (config if isinstance(config, list) else [config or {}])
        if isinstance(each, dict)
    ]
    return {name: [each.get(name) for each in found] for name in set[str]().union(*found)}


def install_for_models(patches: Patches, module: ModuleType) -> None:
    """Tag the current run from the config of a chat model that is called outside any chain."""
    real = module.ensure_config

    def ensure_config(*args: Any, **kwargs: Any) -> Any:
        config = real(*args, **kwargs)
        if (node := active_node()) is not None and (tags := identity_of(config)):
            node.tag(tags, TagSource.FRAMEWORK)
        return config

    patches.replace(module, "ensure_config", ensure_config)


def install_for_callbacks(patches: Patches, module: ModuleType) -> None:
    """Hide a replay's divergence from the error callbacks: it is not the program's error."""

    def handle(original: Any, handlers: Any, event_name: str, /, *args: Any, **kwargs: Any) -> Any:
        if event_name.endswith("_error") and has_diverged():
            handlers = []
        return original(handlers, event_name, *args, **kwargs)

    for name in ("handle_event", "ahandle_event"):
        patches.around(module, name)(handle)
