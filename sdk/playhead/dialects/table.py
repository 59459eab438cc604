"""The list of all dialects, and the functions that look one up."""

from playhead.dialects.dialect import Dialect
from playhead.dialects.fields import as_object
from playhead.dialects.readers import (
    anthropic_messages,
    bedrock_converse,
    bedrock_embeddings,
    bedrock_invoke,
    gemini_embeddings,
    gemini_generate,
    openai_chat,
    openai_completions,
    openai_embeddings,
    openai_responses,
    openai_shapes,
)

# `recognise` returns the first that matches.
DIALECTS: tuple[Dialect, ...] = (
    openai_chat.DIALECT,
    openai_responses.DIALECT,
    openai_embeddings.DIALECT,
    openai_completions.DIALECT,
    anthropic_messages.DIALECT,
    gemini_generate.DIALECT,
    gemini_embeddings.DIALECT,
    bedrock_converse.DIALECT,
    bedrock_embeddings.DIALECT,
    bedrock_invoke.DIALECT,
)

_BY_NAME = {dialect.name: dialect for dialect in DIALECTS}


def recognise(method: str, path: str, body: object) -> Dialect | None:
    """Return the dialect of a model call, or None for any other request.

    The path is percent-decoded and has no query. The body is parsed JSON, if it was JSON.
    """
    if method.upper() != "POST":
        return None
    path, fields = path.rstrip("/"), as_object(body)
    return next((dialect for dialect in DIALECTS if dialect.matches(path, fields)), None)


def strip_base_path(dialect: Dialect, path: str, body: object) -> str:
    """Strip the base URL from a path: return the shortest suffix recognised as the same call."""
    path, fields = path.rstrip("/"), as_object(body)

    def meaning(end: str) -> tuple[object, ...]:
        # Azure goes by the deployment, whichever model the body names.
        deployment = openai_shapes.deployment(end)
        return recognise("POST", end, fields), dialect.settings(end, fields), deployment

    ends = (path[start:] for start in reversed(range(len(path))) if path[start] == "/")
    wanted = meaning(path)
    return next((end for end in ends if meaning(end) == wanted), path)


def by_name(name: str) -> Dialect | None:
    """Return the dialect that a span names, or None if this version does not know it."""
    return _BY_NAME.get(name)
