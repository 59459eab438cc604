"""Reads Gemini's generateContent, at the Gemini API and on Vertex AI."""

import re
from typing import Any

import playhead_semconv as semconv
from playhead.dialects import fields, parts
from playhead.dialects.deltas import DeltaBuffer
from playhead.dialects.dialect import Assembled, Dialect, Prompt, RawAttributes, RawReply
from playhead.dialects.fields import Object, as_count, as_object, as_objects, as_text, at
from playhead.dialects.readers import gemini_content
from playhead.dialects.readers.gemini_content import camel_cased, repeated

_FILTERED = (
    *("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
)
_FAILED = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL")
FINISH_REASONS = {
    "MAX_TOKENS": "length",
    **dict.fromkeys(_FILTERED, "content_filter"),
    **dict.fromkeys(_FAILED, "error"),
}

_PATH_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})\]|\[['"]([^\]]*)['"]\]""")
_MAX_ARGUMENT_DEPTH = 64


def _settings(path: str, body: Object) -> RawAttributes:
    model, _, method = path.rpartition("/")[2].rpartition(":")
    config = camel_cased(camel_cased(body).get("generationConfig"))
    return {
        semconv.GEN_AI_REQUEST_MODEL: model,
        semconv.GEN_AI_REQUEST_TEMPERATURE: config.get("temperature"),
        semconv.GEN_AI_REQUEST_TOP_P: config.get("topP"),
        semconv.GEN_AI_REQUEST_TOP_K: config.get("topK"),
        semconv.GEN_AI_REQUEST_MAX_TOKENS: config.get("maxOutputTokens"),
        semconv.GEN_AI_REQUEST_SEED: config.get("seed"),
        semconv.GEN_AI_REQUEST_FREQUENCY_PENALTY: config.get("frequencyPenalty"),
        semconv.GEN_AI_REQUEST_PRESENCE_PENALTY: config.get("presencePenalty"),
        semconv.GEN_AI_REQUEST_STOP_SEQUENCES: config.get("stopSequences"),
        semconv.GEN_AI_REQUEST_CHOICE_COUNT: config.get("candidateCount"),
        semconv.GEN_AI_REQUEST_STREAM: method.startswith("stream"),
    }


def _prompt(body: Object) -> Prompt:
    body = camel_cased(body)
    return Prompt(
        [gemini_content.message(content) for content in repeated(body.get("contents"))],
        gemini_content.read(body.get("systemInstruction")),
        [found for tool in repeated(body.get("tools")) for found in _definitions(tool)],
    )


def _definitions(tool: Object) -> list[Object]:
    found = []
    for function in repeated(tool.get("functionDeclarations")):
        name, description = function.get("name"), function.get("description")
        schema = function.get("parametersJsonSchema") or function.get("parameters")
        found += parts.tool_definition(None, name, description, schema)
    # Every other key switches on one of Google's own tools.
    for key in fields.without_nulls(tool):
        if key != "functionDeclarations":
            found += parts.tool_definition(key)
    return found


def _answer(body: Object) -> RawReply:
    candidates = as_objects(body.get("candidates"))
    reasons = [candidate.get("finishReason") for candidate in candidates]
    messages = []
    for candidate, reason in zip(candidates, reasons, strict=True):
        found = gemini_content.read(candidate.get("content"))
        messages += parts.output(found, reason, FINISH_REASONS)
    if not candidates and (blocked := _block_reason(body)):
        reasons, messages = [blocked], parts.output([], "content_filter", {})
    usage = as_object(body.get("usageMetadata"))
    raw: RawAttributes = {
        semconv.GEN_AI_RESPONSE_ID: body.get("responseId"),
        semconv.GEN_AI_RESPONSE_MODEL: body.get("modelVersion"),
        semconv.GEN_AI_RESPONSE_FINISH_REASONS: reasons,
        # Gemini counts four disjoint kinds of token, which the conventions group into two.
        semconv.GEN_AI_USAGE_INPUT_TOKENS: fields.total(
            usage.get("promptTokenCount"), usage.get("toolUsePromptTokenCount")
        ),
        semconv.GEN_AI_USAGE_OUTPUT_TOKENS: fields.total(
            usage.get("candidatesTokenCount"), usage.get("thoughtsTokenCount")
        ),
        semconv.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: usage.get("cachedContentTokenCount"),
        semconv.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS: usage.get("thoughtsTokenCount"),
    }
    return RawReply(raw, messages)


def _block_reason(body: Object) -> str:
    return as_text(at(body, "promptFeedback", "blockReason"))


def _assemble(events: list[Object]) -> Assembled:
    body: Object = {}
    usage: Object = {}
    pieces = DeltaBuffer()
    candidates: dict[int, Object] = {}
    for event in events:
        body |= fields.without_nulls(event)
        # Each report replaces the last one whole: counts merged from two overshoot the total.
        report = as_object(event.get("usageMetadata"))
        if any(key.endswith("TokenCount") for key in report):
            usage = report
        for delta in as_objects(event.get("candidates")):
            index = as_count(delta.get("index")) or 0
            candidate = candidates.setdefault(index, {"content": {"parts": []}})
            if reason := as_text(delta.get("finishReason")):
                candidate["finishReason"] = reason
            for part in as_objects(at(delta, "content", "parts")):
                _add_part(candidate["content"]["parts"], part, pieces)
    pieces.join()
    body |= {"usageMetadata": usage, "candidates": [candidates[i] for i in sorted(candidates)]}
    finished = bool(candidates) and all("finishReason" in c for c in candidates.values())
    return Assembled(body, finished or bool(_block_reason(body)))


def _add_part(so_far: list[Object], part: Object, pieces: DeltaBuffer) -> None:
    last = so_far[-1] if so_far else {}
    call, open_call = as_object(part.get("functionCall")), as_object(last.get("functionCall"))
    if "text" in part and "text" in last and bool(part.get("thought")) == bool(last.get("thought")):
        pieces.add(last, "text", part["text"])
    elif "functionCall" in part and open_call.get("willContinue") and not call.get("name"):
        open_call["willContinue"] = call.get("willContinue")
        _add_arguments(open_call, call)
    else:
        so_far.append(part)
        _add_arguments(call, call)


def _add_arguments(call: Object, delta: Object) -> None:
    """Merge into a tool call the argument values that Vertex AI streams by JSON path."""
    for piece in as_objects(delta.get("partialArgs")):
        matches = _PATH_STEP.findall(as_text(piece.get("jsonPath")))
        steps = [int(index) if index else name or quoted for name, index, quoted in matches]
        value = fields.first(*map(piece.get, ("stringValue", "numberValue", "boolValue")))
        if 0 < len(steps) <= _MAX_ARGUMENT_DEPTH and (value is not None or "nullValue" in piece):
            call["args"] = _set_at_path(call.get("args"), steps, value)


def _set_at_path(node: object, steps: list[Any], value: object) -> object:
    if not steps:
        return node + value if isinstance(node, str) and isinstance(value, str) else value
    step, *rest = steps
    if isinstance(step, str):
        members = as_object(node)
        members[step] = _set_at_path(members.get(step), rest, value)
        return members
    items = node if isinstance(node, list) else []
    if step < len(items):
        items[step] = _set_at_path(items[step], rest, value)
    else:
        items.append(_set_at_path(None, rest, value))
    return items


DIALECT = Dialect(
    name="gemini.generate",
    operation="generate_content",
    provider="gcp.gemini",
    matches=lambda path, body: path.endswith((":generateContent", ":streamGenerateContent")),
    settings=_settings,
    answer=_answer,
    assemble=_assemble,
    prompt=_prompt,
)
