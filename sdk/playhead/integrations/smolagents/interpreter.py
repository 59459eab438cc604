"""Hooks the interpreter that runs a `CodeAgent`'s code.

With its default imports, the local interpreter has effects only through tools, so a replay runs it
with the tools stubbed. Any other interpreter can have effects directly, so is recorded as a tool.
"""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Any

from playhead.boundary.seam import cross
from playhead.envelope.values import encode, opaque_types
from playhead.integrations import Call, Patches
from playhead.integrations.base.subclasses import Family, describe_outermost
from playhead.integrations.smolagents import tools

_PRINTS = "_print_outputs"


def install(patches: Patches, module: Any) -> None:
    local, harmless = module.LocalPythonExecutor, frozenset(module.BASE_BUILTIN_MODULES)

    def describe(executor: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        if type(executor) is local and _is_confined(executor, harmless):
            return None
        code = next(iter((*args, *kwargs.values())), None)
        return Call(
            "tool",
            "python_interpreter",
            {"code": code},
            store=_stored,
            rebuild=_rebuilt,
            from_plain=lambda value: module.CodeOutput(value, "", is_final_answer=False),
        )

    Family(patches, module.PythonExecutor, ("__call__", "run_code_raise_errors"), describe)

    @patches.around(local, "__call__")
    def call(original: Any, executor: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(executor, *args, **kwargs)
        except Exception:
            # The agent shows the model what the code had printed before it failed.
            if describe_outermost(patches, executor, describe, executor, args, kwargs):
                prints = executor.state.setdefault(_PRINTS, module.PrintContainer())
                prints.value = cross(Call("state", "printed", {}), partial(str, prints))
            raise


def _is_confined(executor: Any, harmless: frozenset[str]) -> bool:
    return not executor.additional_functions and harmless.issuperset(executor.authorized_imports)


def _stored(result: Any) -> Any:
    output = tools.to_stored(result.output)
    if not result.is_final_answer and opaque_types(encode(output)):
        output = str(output)  # Such as a data frame. The model is shown no more than this.
    return dataclasses.replace(result, output=output)


def _rebuilt(result: Any) -> Any:
    return dataclasses.replace(result, output=tools.from_stored(result.output))
