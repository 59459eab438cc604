"""Reads a model call's request and reply: the steps that are the same for every dialect."""

import re

import playhead_semconv as semconv
from playhead.dialects import attributes, body_parser
from playhead.dialects.dialect import Dialect, Prompt, Reply, RequestSettings
from playhead.dialects.fields import Object, as_count, as_object, as_text

_VECTOR = re.compile(rb"\[\s*+-?\d[^\]]*+\]?")
_FIRST_ERROR_STATUS = 400
_PROVIDER_BY_DOMAIN = {
    "openai.com": "openai",
    "openai.azure.com": "azure.ai.openai",
    "cognitiveservices.azure.com": "azure.ai.openai",
    "ai.azure.com": "azure.ai.inference",
    "anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "cohere.ai": "cohere",
    "cohere.com": "cohere",
    "deepseek.com": "deepseek",
    "groq.com": "groq",
    "mistral.ai": "mistral_ai",
    "moonshot.ai": "moonshot_ai",
    "perplexity.ai": "perplexity",
    "x.ai": "x_ai",
}


def read_request(dialect: Dialect, path: str, body: object, host: str | None) -> RequestSettings:
    """Read the model and settings of a parsed request body. `host` only identifies the provider."""
    raw = {
        semconv.GEN_AI_OPERATION_NAME: dialect.operation,
        semconv.GEN_AI_PROVIDER_NAME: _provider_at(host or "", path) or dialect.provider,
    }
    found = attributes.well_typed(raw | dialect.settings(path.rstrip("/"), as_object(body)))
    model = as_text(found.get(semconv.GEN_AI_REQUEST_MODEL)) or None
    return RequestSettings(dialect.operation, model, found)


def read_prompt(dialect: Dialect, body: object) -> Prompt:
    """Read the messages, instructions and tools of a parsed request body."""
    return dialect.prompt(as_object(body))


def read_reply(dialect: Dialect, status: int, content_type: str | None, body: bytes) -> Reply:
    """Read a reply from its decompressed body, which may be only the start of a stream."""
    failed = status >= _FIRST_ERROR_STATUS
    if dialect.operation == "embeddings" and not failed:
        # Drop the vectors: they take nearly all the parsing time, and no attribute needs them.
        body = _VECTOR.sub(b"[]", body)
    objects, streamed, complete = body_parser.parse_body(content_type or "", body)
    if streamed:
        whole, reached_end = dialect.assemble(objects)
        complete = complete or reached_end
    else:
        whole = objects[0] if objects else {}
    raw, messages = dialect.answer(whole)
    if error := _error_type([*objects, whole], str(status) if failed else None):
        raw[semconv.ERROR_TYPE] = error
        for message in messages:
            message.setdefault("finish_reason", "error")
    # Google wraps some errors in an array, which is no stream.
    return Reply(attributes.well_typed(raw), messages, streamed and not failed, complete)


def _error_type(objects: list[Object], failed_status: str | None) -> str | None:
    """Return the provider's most specific name for a failure, else its status code."""
    for candidate in objects:
        if failed_status or candidate.get("error") or candidate.get("type") == "error":
            error = as_object(candidate.get("error")) or candidate
            for key in ("code", "status", "type", "__type"):
                name = as_text(error.get(key))
                if name and name != "error" and not name.isdigit():
                    # AWS puts a namespace before the name.
                    return name.rpartition("#")[2] or name
            code = as_count(error.get("code")) or as_text(error.get("code"))
            return failed_status or str(code or "_OTHER")
    return None


def _provider_at(host: str, path: str) -> str | None:
    """Return the provider's name in the GenAI conventions, or None if the address shows none."""
    labels = host.lower().partition(":")[0].rstrip(".").split(".")
    for size in (3, 2):
        if provider := _PROVIDER_BY_DOMAIN.get(".".join(labels[-size:])):
            return provider
    if labels[0].endswith("aiplatform") or "/publishers/" in path:
        return "gcp.vertex_ai"
    if labels[0].startswith("bedrock") or "/model/" in path:
        return "aws.bedrock"
    if "/openai/deployments/" in path:
        return "azure.ai.openai"
    return None
