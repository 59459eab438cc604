"""Records each agent or sub-agent as an `agent` node, with its action and planning `step` nodes."""

from __future__ import annotations

from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from playhead.boundary import seam
from playhead.boundary.scope import inside
from playhead.boundary.signatures import signature_of
from playhead.boundary.waits import end
from playhead.integrations import UUID, Call, Patches, incidental_member, incidental_text
from playhead.integrations.base.compatibility import try_describe
from playhead.integrations.base.library_uuids import UuidProxy
from playhead.integrations.smolagents.tools import to_stored

Items = Generator[Any, None, None]


def install(patches: Patches, module: Any) -> None:
    base = module.MultiStepAgent
    signature = signature_of(base.run)
    if not {"task", "stream", "images", "additional_args"} <= signature.parameters.keys():
        raise TypeError(f"run now takes {signature}")

    # A full result repeats its steps as plain dicts, with their timings.
    for name in ("timing", "steps"):
        patches.on_undo(incidental_member(name, module="smolagents"))

    @patches.around(base, "run")
    def run(original: Any, agent: Any, /, *args: Any, **kwargs: Any) -> Any:
        perform = partial(original, agent, *args, **kwargs)
        try:
            given = signature.bind(agent, *args, **kwargs).arguments
        except TypeError:
            return perform()

        def describe() -> Call:
            asked = {name: given.get(name) for name in ("task", "images", "additional_args")}
            name = agent.name or type(agent).__name__
            return Call("agent", name, {k: v for k, v in asked.items() if v}, store=_answer)

        if (call := try_describe(patches, describe)) is None:
            return perform()
        return _as_node(call, perform()) if given.get("stream") else seam.cross(call, perform)

    def step(describe: Callable[..., Call], original: Any, /, *args: Any, **kwargs: Any) -> Any:
        items = original(*args, **kwargs)
        call = try_describe(patches, partial(describe, *args, **kwargs))
        return items if call is None else _as_node(call, items)

    for cls in (module.ToolCallingAgent, module.CodeAgent):
        patches.around(cls, "_step_stream")(partial(step, _action))
    patches.around(base, "_generate_planning_step")(partial(step, _planning))


def install_for_ids(patches: Patches, module: Any) -> None:
    """Record and replay the ids of tool calls parsed from text, as later prompts quote them."""
    patches.replace(module, "uuid", UuidProxy(module.uuid, lambda: module.__name__))
    for prefix in ("Calling tools:\n[{'id': '", "Call id: "):
        patches.on_undo(incidental_text(prefix, UUID))


def _action(agent: Any, memory_step: Any) -> Call:
    def outcome(last: Any) -> dict[str, Any]:
        calls = memory_step.tool_calls or ()
        return {
            "tool_calls": [{"name": call.name, "arguments": call.arguments} for call in calls],
            "observations": memory_step.observations,
            "output": to_stored(last.output),
            "is_final_answer": last.is_final_answer,
        }

    return Call("step", "action", {"step_number": memory_step.step_number}, store=outcome)


def _planning(agent: Any, task: str, is_first_step: bool, step: int) -> Call:
    return Call("step", "planning", {"step_number": step}, store=lambda last: {"plan": last.plan})


def _answer(result: Any) -> Any:
    is_wrapped = type(result).__name__ in ("FinalAnswerStep", "RunResult")
    return to_stored(result.output if is_wrapped else result)


def _as_node(call: Call, items: Items) -> Items:
    """Yield `items` inside a node that lasts until they end, and whose result is the last item."""
    # The items are not recorded: parallel tools report in any order, and have their own nodes.
    if (call_scope := seam.enter(call)) is None:
        yield from items
        return
    seam.start(call_scope)
    item: Any = None
    thrown: BaseException | None = None
    while True:
        try:
            with inside(call_scope):
                item = next(items) if thrown is None else items.throw(thrown)
        except StopIteration:
            break
        except BaseException as error:
            end(call_scope, error=error)
            raise
        try:
            thrown = None
            yield item
        except GeneratorExit:
            try:
                with inside(call_scope):
                    items.close()
            finally:
                call_scope.closed()
            raise
        except BaseException as error:
            thrown = error
    end(call_scope, item)
