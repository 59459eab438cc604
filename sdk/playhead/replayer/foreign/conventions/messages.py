"""Normalizes the many shapes of messages, tools and parameters to the GenAI conventions' form."""

from __future__ import annotations

import ast
from typing import Any

import playhead_semconv as semconv
from playhead import dialects
from playhead.dialects import parts
from playhead.dialects.fields import Object, as_list, as_object, as_objects, as_text, at, first
from playhead.dialects.readers import gemini_content, openai_shapes
from playhead.replayer.foreign.conventions.span import Span, parse_if_json, parse_if_number

SETTINGS = {
    "temperature": semconv.GEN_AI_REQUEST_TEMPERATURE,
    "top_p": semconv.GEN_AI_REQUEST_TOP_P,
    "top_k": semconv.GEN_AI_REQUEST_TOP_K,
    "max_tokens": semconv.GEN_AI_REQUEST_MAX_TOKENS,
    "seed": semconv.GEN_AI_REQUEST_SEED,
    "frequency_penalty": semconv.GEN_AI_REQUEST_FREQUENCY_PENALTY,
    "presence_penalty": semconv.GEN_AI_REQUEST_PRESENCE_PENALTY,
    "stop": semconv.GEN_AI_REQUEST_STOP_SEQUENCES,
    "n": semconv.GEN_AI_REQUEST_CHOICE_COUNT,
}
"""The request parameters that mean the same in every dialect, with their GenAI attributes."""
SAMPLING = ("temperature", "top_p")
PENALTIES = ("frequency_penalty", "presence_penalty")
DEFAULTS = {**dict.fromkeys(SAMPLING, 1), **dict.fromkeys(PENALTIES, 0)}

_MAX_LITERAL_LENGTH = 100_000
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
_REASONS = {
    **openai_shapes.FINISH_REASONS,
    "tool_use": "tool_call",
    "end_turn": "stop",
    "completed": "stop",
    "max_tokens": "length",
    "max_output_tokens": "length",
}
_SPELLINGS = {
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "maxtokens": "max_tokens",
    "maxoutputtokens": "max_tokens",
    "topp": "top_p",
    "topk": "top_k",
    "stop_sequences": "stop",
    "stopsequences": "stop",
    "candidate_count": "n",
}
_TEXT_TYPES = ("text", "input_text", "output_text")
_BLOCK_TYPES = {*_TEXT_TYPES, "image", "image_url", "tool_use", "tool_result"}


def messages(data: object, role: str = "user") -> list[Object]:
    """Normalize one message or a list of them. `role` is the default role."""
    items = data if isinstance(data, list) else [data]
    return [found for item in items for found in _message(item, role)]


def answers(data: object, reasons: object = None) -> list[Object]:
    """Normalize a model's output messages, adding finish reasons from `reasons` where missing."""
    stated = as_list(parse_if_json(reasons)) or [reasons]
    found = []
    for place, each in enumerate(messages(data, "assistant")):
        reason = as_text(each.get("finish_reason")) or as_text(stated[min(place, len(stated) - 1)])
        reason = reason.lower().removeprefix("finishreason.") or "stop"
        found += parts.output(each["parts"], reason, _REASONS)
    return found


def instructions(data: object) -> list[Object]:
    items = data if isinstance(data, list) else [data]
    if any("role" in item for item in as_objects(items)):
        return [part for each in messages(items) for part in each["parts"]]
    return [part for item in items for part in _part(item)]


def blocks_or_text(content: object) -> object:
    """Parse `content` if it is a JSON list of content blocks. Otherwise return it unchanged."""
    blocks = as_list(parse_if_json(content))
    typed = blocks and all(as_text(at(block, "type")) in _BLOCK_TYPES for block in blocks)
    return blocks if typed else content


def tools(data: object) -> list[Object]:
    found = []
    for tool in map(as_object, map(parse_if_json, as_list(data))):
        if declared := tool.get("function_declarations") or tool.get("functionDeclarations"):
            found += tools(declared)
            continue
        details = as_object(tool.get("function") or tool.get("toolSpec")) or tool
        schema = first(
            *map(details.get, ("parameters", "input_schema", "parameters_json_schema")),
            at(details, "inputSchema", "json"),
        )
        name = details.get("name") or details.get("server_label")
        kind = None if name and tool.get("type") == "custom" else tool.get("type")
        found += parts.tool_definition(
            kind, name, details.get("description"), parse_if_json(schema)
        )
    return found


def settings(data: object) -> Object:
    """Extract the request parameters in `SETTINGS` from a client's keyword arguments."""
    given = as_object(data)
    nested = (as_object(given.get(key)) for key in ("config", "inferenceConfig"))
    found = {}
    for source in (given, *nested):
        for key, stated in source.items():
            name = _SPELLINGS.get(key.lower(), key)
            if name not in SETTINGS:
                continue
            stated = parse_if_json(stated) if name == "stop" else parse_if_number(stated)
            # Spans record a client's "not given" sentinel as text, which must be skipped.
            if isinstance(stated, int | float) or (name == "stop" and _is_stop(stated)):
                found[name] = stated
    return found


def settings_in_attributes(span: Span) -> Object:
    """Extract the request parameters in `SETTINGS` from a span's GenAI attributes."""
    return settings({name: span.get(key) for name, key in SETTINGS.items()})


def _is_stop(stated: Any) -> bool:
    return bool(stated) and stated != "NOT_GIVEN" and "Omit object" not in str(stated)


def _message(item: object, role: str) -> list[Object]:
    if isinstance(item, str):
        return [parts.message(role, parts.text(item))]
    if not (message := as_object(item)):
        return []
    stated = as_text(message.get("role")).lower()
    role = _ROLES.get(stated, stated) or role
    if "parts" in message:
        found = [part for each in as_list(message["parts"]) for part in _part(each)]
        read = [parts.message(role, found, message.get("name"))]
    else:
        shaped = message if "type" in message and not stated else {**message, "role": role}
        read = dialects.guess_prompt({"given": [shaped]}).messages
    reason = message.get("finish_reason")
    return [{**each, "finish_reason": reason} if reason else each for each in read]


def _part(item: object) -> list[Object]:
    if isinstance(item, str):
        return parts.text(item)
    part = as_object(item)
    match as_text(part.get("type")):
        case "":
            return gemini_content.read({"parts": [part]})
        case "text" | "refusal":
            return parts.text(part.get("content") or part.get("text"))
        case "reasoning" | "thinking":
            return parts.reasoning(part.get("content"))
        case "tool_call" | "server_tool_call" as kind:
            server = kind != "tool_call" or bool(part.get("builtin") or part.get("server"))
            arguments = part.get("arguments")
            return parts.tool_call(part.get("id"), part.get("name"), arguments, server=server)
        case "tool_call_response":
            if not part.keys() & {"response", "result"}:
                return []
            return parts.tool_response(part.get("id"), part.get("response", part.get("result")))
        case "image-url" | "audio-url" | "video-url" | "document-url" as kind:
            return parts.uri(part.get("url"), modality=kind.removesuffix("-url"))
        case "binary":
            return parts.blob(part.get("content"), part.get("media_type"))
    return [part]


def documents(data: object) -> list[Object]:
    """Normalize search results to dicts of `content`, and perhaps `id`, `score` and `metadata`."""
    found = []
    for item in as_list(at(data, "documents") if isinstance(data, dict) else data):
        hit = dict(item) if isinstance(item, dict) else {"content": item}
        if "page_content" in hit:
            hit["content"] = hit.pop("page_content")
        if "metadata" in hit:
            hit["metadata"] = parse_if_json(hit["metadata"])
        found.append(hit)
    return found


def tool_arguments(given: Any) -> Any:
    """Parse tool arguments recorded as JSON or as a dict's `repr`. Return other values as given."""
    given = parse_if_json(given)
    if not isinstance(given, str) or not given.startswith("{'") or len(given) > _MAX_LITERAL_LENGTH:
        return given
    try:
        return ast.literal_eval(given)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return given


def tool_result(data: Any) -> Any:
    """Return a tool's result without the wrapper that LangChain or LlamaIndex puts around it."""
    if as_object(data).keys() >= {"tool_name", "raw_input", "raw_output"}:
        return data["raw_output"]
    if at(data, "type") == "constructor" and as_list(at(data, "id"))[-1:] == ["ToolMessage"]:
        data = {**as_object(data.get("kwargs")), "type": "tool"}
    elif at(data, "type") == "tool" and at(data, "data", "tool_call_id"):
        data = {**data["data"], "type": "tool"}
    if at(data, "type") == "tool" and "tool_call_id" in data:
        return data.get("content")
    return data
