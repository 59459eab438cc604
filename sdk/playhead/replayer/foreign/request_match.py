"""Converts a request and a model span to a dialect-neutral "common form", for comparing them."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from playhead import dialects
from playhead.dialects import parts
from playhead.dialects.fields import Object, as_list, as_object, as_objects, as_text, without_nulls
from playhead.dialects.partial_json import parse
from playhead.replayer.foreign.conventions.messages import SETTINGS
from playhead.replayer.foreign.conventions.span import HIDDEN, non_empty

# These are compared in another form, or say only how the answer travels.
_NOT_PARAMETERS = frozenset(
    {
        *("model", "messages", "input", "prompt", "instructions", "system", "tools", "functions"),
        *("contents", "systemInstruction", "generationConfig", "inferenceConfig", "toolConfig"),
        *("stream", "stream_options", "encoding_format", "anthropic_version"),
        *("max_completion_tokens", "max_output_tokens", "stop_sequences", *SETTINGS),
    }
)
# Clients add and drop these as they fit a schema to a provider.
_COSMETIC_KEYS = ("title", "additionalProperties", "strict", "$schema")
_DATED = re.compile(r"[-@](\d{4}-?\d\d-?\d\d|\d{3,4})")
_MEDIA = {"blob": "content", "uri": "uri", "file": "file_id"}


def of_request(dialect: dialects.Dialect, path: str, body: object) -> Object:
    """Return the common form of a request that the program is making."""
    request = dialects.read_request(dialect, path, body, None)
    prompt = dialects.read_prompt(dialect, body)
    given = {
        "model": request.model,
        "instructions": prompt.system_instructions,
        "messages": prompt.messages,
        "tools": prompt.tool_definitions,
        "parameters": {name: request.attributes.get(key) for name, key in SETTINGS.items()},
        "request": body,
    }
    return of_span(given)


def of_span(given: Object) -> Object:
    """Return the common form of a span's input. It is laid out as an OpenAI chat request is."""
    settings = without_nulls(given.get("parameters"))
    if isinstance(stop := settings.get("stop"), str | tuple):
        settings["stop"] = [stop] if isinstance(stop, str) else list(stop)
    if settings.get("n") == 1:
        del settings["n"]
    request = without_nulls(given.get("request"))
    others = {key: item for key, item in request.items() if key not in _NOT_PARAMETERS}
    if not (as_objects(request.get("input")) or given.get("messages")):
        others |= non_empty(input=request.get("input"))  # Tokens to embed, which make no message.
    tools = {
        as_text(tool.get("name")): non_empty(
            description=tool.get("description"), parameters=_schema(tool.get("parameters"))
        )
        for tool in as_objects(given.get("tools"))
    }
    content = non_empty(model=given.get("model"), messages=_messages(given), tools=tools)
    return as_object(whole_numbers({**content, **settings, **others}))


def comparable(
    recorded: Object, now: Object, keeps: Collection[str] | None, served_model: str
) -> tuple[Object, Object, list[str]]:
    """Return `recorded` and `now` without the parts that the span omits, and those parts' names.

    `keeps` are the request keys that this tracer records whenever they are sent, or None if it
    records all. `served_model` is the model that the recorded reply names.
    """
    if "model" in now and "model" not in recorded and served_model:
        asked = as_text(now["model"])
        model = asked if _is_version(served_model, asked) else served_model
        recorded = {"model": model, **recorded}
    not_kept = [] if keeps is None else [k for k in now if k not in recorded and k not in keeps]
    now = {key: now[key] for key in now if key not in not_kept}
    if _is_same_model(as_text(recorded.get("model")), as_text(now.get("model"))):
        now["model"] = recorded["model"]
    if "tools" in recorded and "tools" in now:
        now["tools"] = tools = dict(now["tools"])
        for name in recorded["tools"].keys() & tools.keys():
            lost = tools[name].keys() - recorded["tools"][name].keys() if keeps is not None else ()
            not_kept += [f"the {key} of tools" for key in sorted(lost)]
            tools[name] = {key: part for key, part in tools[name].items() if key not in lost}
    before, after = list(as_list(recorded.get("messages"))), list(as_list(now.get("messages")))
    for place, (old, new) in enumerate(zip(before, after, strict=False)):
        if isinstance(old, dict) and isinstance(new, dict):
            if "media" in new and "media" not in old and keeps is not None:
                not_kept.append("images and files")
                new = _without(new, "media")
            before[place], after[place] = _common_parts(old, new)
    return recorded | non_empty(messages=before), now | non_empty(messages=after), not_kept


def _is_version(served: str, requested: str) -> bool:
    """Whether the model that answered is a dated version of the one that was requested."""
    return served.startswith(requested) and bool(_DATED.fullmatch(served[len(requested) :]))


def _is_same_model(recorded: str, now: str) -> bool:
    # A framework may put the provider before the name, and Google puts `models/`.
    return bool(recorded and now) and (recorded.endswith(f"/{now}") or now == f"models/{recorded}")


def _common_parts(old: Object, new: Object) -> tuple[Object, Object]:
    """Return two messages without the ids and names that only one has, as some spans omit them."""
    for key in ("tool_call_id", "name") if "role" in old else ("id",):
        if (key in old) != (key in new):
            old, new = _without(old, key), _without(new, key)
    if old.get("role") == "tool" and old.get("content") != new.get("content"):
        # Gemini takes only objects, so frameworks wrap any other result in one.
        wrapper = as_object(new.get("content"))
        if len(wrapper) == 1 and wrapper.keys() <= {"result", "output", "return_value"}:
            new = {**new, "content": _result(*wrapper.values())}
    calls = as_objects(old.get("tool_calls")), as_objects(new.get("tool_calls"))
    if calls[0] and len(calls[0]) == len(calls[1]):
        pairs = [_common_parts(*pair) for pair in zip(*calls, strict=True)]
        old = {**old, "tool_calls": [pair[0] for pair in pairs]}
        new = {**new, "tool_calls": [pair[1] for pair in pairs]}
    return old, new


def _without(data: Object, key: str) -> Object:
    return {name: part for name, part in data.items() if name != key}


def _messages(given: Object) -> list[Object]:
    history = [
        {**each, "role": "system"} if each.get("role") == "developer" else each
        for each in as_objects(given.get("messages"))
    ]
    # Instructions are a message in one dialect, and stand apart in the next.
    lead = next((i for i, each in enumerate(history) if each.get("role") != "system"), len(history))
    history.insert(lead, {"role": "system", "parts": given.get("instructions")})
    found: list[Object] = []
    for message in history:
        for part in as_objects(message.get("parts")):
            if part.get("type") == "tool_call_response":
                call_id = non_empty(tool_call_id=part.get("id"))
                found.append({"role": "tool", **call_id, "content": _result(part.get("response"))})
        content = _content(as_objects(message.get("parts")))
        if not content:
            continue
        role = message.get("role")
        if found and found[-1]["role"] == role and role in ("system", "assistant"):
            for key, part in content.items():
                gap = "\n\n" if key == "content" else []
                found[-1][key] = found[-1][key] + gap + part if key in found[-1] else part
        else:
            found.append({"role": role, **content, **non_empty(name=message.get("name"))})
    return found


def _content(found: list[Object]) -> Object:
    """Return a message's text, tool calls and media. Reasoning is omitted, as few spans keep it."""
    texts = [as_text(part.get("content")) for part in found if part.get("type") == "text"]
    calls = [
        non_empty(id=part.get("id"), name=part.get("name"), arguments=part.get("arguments"))
        for part in found
        if part.get("type") == "tool_call"
    ]
    media = [
        part.get(_MEDIA[kind]) for part in found if (kind := as_text(part.get("type"))) in _MEDIA
    ]
    shown = [each for each in media if each and each != HIDDEN]
    return non_empty(content="\n\n".join(filter(None, texts)), tool_calls=calls, media=shown)


def _result(response: object) -> Any:
    """Normalize a tool's result, so that a request's text equals a span's parsed JSON."""
    if isinstance(response, str) and response.lstrip().startswith("["):
        response = parse(response) or response
    blocks = as_objects(response)
    if blocks and len(blocks) == len(as_list(response)):
        if all(block.keys() == {"json"} for block in blocks) and len(blocks) == 1:
            return blocks[0]["json"]
        if all(_is_text_block(block) for block in blocks):
            response = "".join(as_text(each.get("text") or each.get("content")) for each in blocks)
    if isinstance(response, str) and (parsed := parse(response)) is not None:
        return parsed
    return "" if response is None or response == "null" else response


def _is_text_block(block: Object) -> bool:
    content = parts.text(block.get("text") or block.get("content"))
    is_text = block.get("type") in ("text", "input_text") or block.keys() == {"text"}
    return is_text and bool(content)


def _schema(data: Any) -> Any:
    if isinstance(data, list):
        return [_schema(item) for item in data]
    if not isinstance(data, dict):
        return data
    return {
        key: part.lower() if key == "type" and isinstance(part, str) else _schema(part)
        for key, part in data.items()
        if part is not None and (key not in _COSMETIC_KEYS or isinstance(part, dict))
    }


def whole_numbers(data: Any) -> Any:
    """Return a copy with each whole float as an int, since spans do not keep 1 and 1.0 apart."""
    if isinstance(data, dict):
        return {key: whole_numbers(part) for key, part in data.items()}
    if isinstance(data, list):
        return [whole_numbers(item) for item in data]
    return int(data) if isinstance(data, float) and data.is_integer() else data


def with_exact_fields(common: Object, request: Object) -> Object:
    """Add the full tool definitions and image details of an OpenAI request to its common form."""
    tools = dict(as_object(common.get("tools")))
    for tool in as_objects(request.get("tools")):
        definition = without_nulls(tool.get("function") or tool.get("custom") or tool)
        name = as_text(
            definition.get("name") or definition.get("server_label") or definition.get("type")
        )
        # An MCP server's credentials are no part of what is asked.
        own = {key: definition[key] for key in definition.keys() - {"authorization", "headers"}}
        tools[name] = as_object(tools.get(name)) | whole_numbers(own)
    details = [
        as_object(block.get("image_url")).get("detail") or block.get("detail") or "auto"
        for message in as_objects(request.get("messages") or request.get("input"))
        for block in as_objects(message.get("content"))
        if block.get("type") in ("image_url", "input_image")
    ]
    return common | non_empty(tools=tools, image_detail=details)
