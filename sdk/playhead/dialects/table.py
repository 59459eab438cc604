"""Every dialect, and how a call finds its own."""

from playhead.dialects import (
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
)
from playhead.dialects.dialect import Dialect
from playhead.dialects.fields import as_object

# The first that matches is taken.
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


def by_name(name: str) -> Dialect | None:
    """Return the dialect that a span names, or None if this version does not know it."""
    return _BY_NAME.get(name)
