"""Reads the prompt and reply of a model call that is a Python function, such as one under `@llm`.

No URL identifies the dialect of such a call, so it is guessed from the shape of the values.
"""

from playhead.dialects import parts
from playhead.dialects.dialect import Dialect, Prompt
from playhead.dialects.fields import Object, as_list, as_object, as_objects, as_text, at, first
from playhead.dialects.readers import (
    anthropic_messages,
    bedrock_converse,
    gemini_content,
    gemini_generate,
    openai_chat,
    openai_responses,
)

_CHAT, _ANTHROPIC = openai_chat.DIALECT, anthropic_messages.DIALECT
_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}
_ITEM_TYPES = ("function_call", "function_call_output", "custom_tool_call", "reasoning")
_TOOL_LISTS = ("tools", "functions", "tool_definitions", "tool_schemas")
_NAMES = ("name", "tool", "tool_name")
_ARGUMENTS = ("arguments", "args", "input", "parameters", "tool_input")


def guess_prompt(arguments: object) -> Prompt:
    """Return the messages and tools in a function's arguments. Other text is a user message."""
    messages: list[Object] = []
    tools: list[Object] = []
    for name, value in as_object(arguments).items():
        if name in _TOOL_LISTS:
            listed = list(value) if isinstance(value, dict) else as_list(value)
            tools += [found for tool in listed for found in _tool_definition(tool)]
        elif isinstance(value, dict) and "messages" in value:
            inner = guess_prompt(value)
            messages += inner.messages
            tools += inner.tool_definitions
        elif name != "model":
            for item in value if isinstance(value, list) else [value]:
                messages += _message(item, "user")
    return Prompt(messages, tool_definitions=tools)


def guess_reply(value: object) -> list[Object]:
    """Return the messages in a function's result: text, a message, or any provider's reply."""
    body = as_object(value)
    if dialect := _reply_dialect(body):
        return dialect.answer(body).messages
    items = value if isinstance(value, list) else [as_object(body.get("message")) or value]
    found = [part for item in items for each in _message(item) for part in each["parts"]]
    return [parts.message("assistant", found)] if found else []


def guess_stream(items: list[object]) -> list[Object]:
    """Return the messages in what a generator yielded: text chunks, or any provider's events."""
    if all(isinstance(item, str) for item in items):
        return guess_reply("".join(map(as_text, items)))
    events = as_objects(items)
    for dialect in (_CHAT, _ANTHROPIC, openai_responses.DIALECT, gemini_generate.DIALECT):
        if messages := dialect.answer(dialect.assemble(events).body).messages:
            return messages
    return guess_reply(items)


def _reply_dialect(body: Object) -> Dialect | None:
    if "choices" in body:
        return _CHAT
    if "candidates" in body:
        return gemini_generate.DIALECT
    if at(body, "output", "message"):
        return bedrock_converse.DIALECT
    return openai_responses.DIALECT if as_objects(body.get("output")) else None


def _tool_definition(tool: object) -> list[Object]:
    details = as_object(at(tool, "function") or at(tool, "toolSpec") or tool)
    # A function that was passed as a tool is stored as `<its type>`.
    name = as_text(details.get("name")) or (as_text(tool) if "<" not in as_text(tool) else "")
    schema = first(details.get("parameters"), details.get("input_schema"))
    return parts.tool_definition(None, name, details.get("description"), schema)


def _message(value: object, role: str = "assistant") -> list[Object]:
    if isinstance(value, str):
        return [parts.message(role, parts.text(value))] if value else []
    message = as_object(value)
    kind = as_text(message.get("type"))
    if kind in _ITEM_TYPES:
        return openai_responses.DIALECT.prompt({"input": [message]}).messages
    if "parts" in message:
        return [gemini_content.message(message)]
    if "role" not in message and role == "assistant" and (call := _tool_call(message)):
        return [parts.message(role, call)]
    if not message.keys() & {"role", "content", "tool_calls"}:
        text = parts.text(message.get("text"))
        return [parts.message(role, text)] if text else []
    sender = message.get("role") or _LANGCHAIN_ROLES.get(kind, role)
    blocks = as_objects(message.get("content"))
    kinds = {as_text(block.get("type")) for block in blocks}
    dialect = _CHAT
    if kinds & {"tool_use", "tool_result", "thinking"} and not message.get("tool_calls"):
        dialect = _ANTHROPIC
    elif kinds == {""}:
        dialect = bedrock_converse.DIALECT
    [read] = dialect.prompt({"messages": [{**message, "role": sender, "tool_calls": []}]}).messages
    for each in as_objects(message.get("tool_calls")):
        read["parts"] += _tool_call(each)
    return [read]


def _tool_call(call: Object) -> list[Object]:
    details = as_object(call.get("function")) or call
    if not (given := [key for key in _ARGUMENTS if key in details]):
        return []
    name = as_text(first(*map(details.get, _NAMES)))
    return parts.tool_call(call.get("id"), name, details[given[0]]) if name else []
