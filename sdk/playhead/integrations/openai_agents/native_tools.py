"""Hooks the Responses API tools that run locally: shell, patch, computer and custom tools."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Awaitable, Callable
from types import ModuleType
from typing import Any

from playhead.boundary.seam import across, is_listening
from playhead.integrations import Call, Patches, intercept
from playhead.integrations.base.compatibility import require_use
from playhead.integrations.base.user_code import user_function
from playhead.integrations.openai_agents.function_tools import run_context

_EDITS = ("create_file", "update_file", "delete_file")


def install(patches: Patches, agents: ModuleType) -> None:
    actions = agents.run_internal.tool_actions

    def hook_attribute(owner: Any, action: Any, name: str, make: Callable[[str, Any], Any]) -> None:
        """Make the SDK's `action` see the tool's handler `name` as wrapped by `make`.

        The SDK calls the handler between its approval checks and hooks, which must still run. It
        checks the identity of tool and handler, so neither can be copied or replaced.
        """
        require_use(action.execute, name)
        read = owner.__getattribute__

        def __getattribute__(self: Any, wanted: str) -> Any:
            value = read(self, wanted)
            if wanted != name or value is None or not (patches.active and is_listening()):
                return value
            return make(self.name, value) if sys._getframe(1).f_globals is vars(actions) else value

        patches.replace(owner, "__getattribute__", __getattribute__)

    hook_attribute(agents.ShellTool, actions.ShellAction, "executor", _shell)
    hook_attribute(agents.LocalShellTool, actions.LocalShellAction, "executor", _shell)
    hook_attribute(agents.tool.CustomTool, actions.CustomToolAction, "on_invoke_tool", _custom)
    hook_attribute(agents.ApplyPatchTool, actions.ApplyPatchAction, "editor", _Editor)
    require_use(actions.ApplyPatchAction.execute, *_EDITS)
    require_use(actions.ComputerAction.execute, "_execute_action_and_capture")

    @intercept(patches, actions.ComputerAction, "_execute_action_and_capture")
    def computer(tool_call: Any) -> Call:
        return Call("tool", "computer", {"actions": tool_call.actions or [tool_call.action]})


def _shell(name: str, executor: Any) -> Callable[[Any], Awaitable[Any]]:
    return lambda request: _call(
        name, {"action": request.data.action}, request.ctx_wrapper, executor, request
    )


def _custom(name: str, invoke: Any) -> Callable[[Any, str], Awaitable[Any]]:
    return lambda context, text: _call(name, {"input": text}, context, invoke, context, text)


class _Editor:
    def __init__(self, name: str, editor: Any) -> None:
        self._name, self._editor = name, editor

    def __getattr__(self, method: str) -> Any:
        found = getattr(self._editor, method)
        if method not in _EDITS:
            return found

        def edit(operation: Any) -> Awaitable[Any]:
            given = {key: getattr(operation, key) for key in ("type", "path", "diff", "move_to")}
            return _call(self._name, given, operation.ctx_wrapper, found, operation)

        return edit


async def _call(
    name: str, given: dict[str, Any], wrapper: Any, handler: Any, *arguments: Any
) -> Any:
    async def perform() -> Any:
        result = handler(*arguments)
        return await result if inspect.isawaitable(result) else result

    call = Call("tool", name, given, body=user_function(handler), context=run_context(wrapper))
    return await across(call, perform)
