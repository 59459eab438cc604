"""Records each use of the model cache as a `state` node, since a hit replaces a model call."""

from __future__ import annotations

from types import ModuleType

from playhead.boundary.scope import active_node
from playhead.integrations import Call, Patches
from playhead.integrations.base.stores import store_call
from playhead.integrations.base.subclasses import for_each_subclass
from playhead.integrations.langchain import methods
from playhead.integrations.langchain.methods import CallPlan, Invocation


def install(patches: Patches, module: ModuleType) -> None:
    def describe(invocation: Invocation) -> CallPlan | None:
        if active_node() is None:
            return None
        # Compare the prompt here, since after a hit no request would show that it has changed.
        prompt = next(iter(invocation.arguments().values()), None)
        given = {"method": invocation.method.removeprefix("a"), "prompt": prompt}
        return CallPlan(Call("state", "model_cache", given))

    def describe_clear(invocation: Invocation) -> CallPlan | None:
        call = store_call(Call("state", "model_cache", {"method": "clear"}), reads=False)
        return None if call is None else CallPlan(call)

    def visit(cls: type) -> None:
        methods.hook(patches, cls, methods.with_async("clear"), describe_clear)
        methods.hook(patches, cls, methods.with_async("lookup", "update"), describe)

    for_each_subclass(patches, module.BaseCache, visit)
