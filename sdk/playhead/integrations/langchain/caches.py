"""The model cache decides whether a model is called at all, so each use is a `state` node."""

from __future__ import annotations

from types import ModuleType

from playhead.boundary.patches import Patches
from playhead.boundary.scope import Call, active_node
from playhead.integrations.base.stores import own_call
from playhead.integrations.base.subclasses import for_each_subclass
from playhead.integrations.langchain import methods
from playhead.integrations.langchain.methods import Invocation, Plan


def install(patches: Patches, module: ModuleType) -> None:
    def describe(invocation: Invocation) -> Plan | None:
        if active_node() is None:
            return None
        # The prompt counts, since after a hit no request would show that it has changed.
        prompt = next(iter(invocation.arguments().values()), None)
        given = {"method": invocation.method.removeprefix("a"), "prompt": prompt}
        return Plan(Call("state", "model_cache", given))

    def describe_clear(invocation: Invocation) -> Plan | None:
        call = own_call(Call("state", "model_cache", {"method": "clear"}), reads=False)
        return None if call is None else Plan(call)

    def visit(cls: type) -> None:
        methods.hook(patches, cls, methods.with_async("clear"), describe_clear)
        methods.hook(patches, cls, methods.with_async("lookup", "update"), describe)

    for_each_subclass(patches, module.BaseCache, visit)
